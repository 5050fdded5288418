"""Real datasets and the generated quirks, against answers from outside annot."""

import shutil
from pathlib import Path

import pytest
from lxml import etree

import annot
from tests.support import SHARED, boxes, cli_json, codes, load

QUIRKS = (
    sorted(file.stem for file in (SHARED / "quirks/expected").glob("*.json"))
    if SHARED
    else ["none"]
)


@pytest.mark.parametrize("name", QUIRKS)
def test_quirk(shared, name):
    expected = load(shared / f"quirks/expected/{name}.json")
    source = shared / "quirks/cases" / name / expected["path"]
    report = cli_json("convert", "auto", "coco", source)
    files = {
        file.stem.removeprefix("instances_"): load(file)
        for file in sorted(Path("coco/annotations").iterdir())
    }
    images = []
    for split, document in files.items():
        names = {each["id"]: each["name"] for each in document["categories"]}
        for image in document["images"]:
            assert Path("coco/images", split, image["file_name"]).is_file()
            own = [a for a in document["annotations"] if a["image_id"] == image["id"]]
            held = [[names[a["category_id"]], *(round(v, 2) for v in a["bbox"])] for a in own]
            images.append(
                (Path(image["file_name"]).name, image["width"], image["height"], sorted(held))
            )
    assert sorted(images) == sorted(
        (i["file"], i["width"], i["height"], sorted(i["boxes"])) for i in expected["images"]
    )
    assert report["boxes_in"] == report["boxes_out"]

    document, keep = files.get("train") or files["default"], expected.get("keep")
    written = document["annotations"]
    if keep == "flags":
        assert (written[0]["ignore"], written[0]["attributes"]) == (
            1,
            {"difficult": True, "truncated": True},
        )
    elif keep == "scores":
        assert all(0 < each["score"] < 1 for each in written)
    elif keep:
        original = load(source)
        assert document["categories"] == original["categories"]
        assert document["images"] == original["images"]
        assert [
            {key: a[key] for key in b} for a, b in zip(written, original["annotations"])
        ] == original["annotations"]


@pytest.mark.parametrize(
    ("path", "format", "counts"),
    [
        ("bccd", "voc", (364, 4888, 3)),
        ("bccd/test.csv", "csv", (364, 4888, 3)),
        ("coco-val2017-50", "coco", (50, 382, 80)),
        ("coco-val2014-results/gts", "coco", (100, 830, 80)),
        ("coco-val2014-results/dets", "coco", (100, 734, 80)),
        ("coco-val2014-results/cocoapi_results.json", "coco-results", (100, 734, 80)),
        ("voc100-multiformat/dets", "coco", (98, 452, 20)),
        ("voc100-multiformat/gts/labelme_format", "labelme", (5, 12, 5)),
        ("voc2012-original", "voc", (7, 17, 4)),
        ("voc2012-actions", "voc", (2, 3, 3)),
        ("roboflow-yolo-cones", "yolo", (36, 78, 2)),
        ("roboflow-coco-pens", "coco", (7, 7, 1)),
        ("roboflow-voc-cells", "voc", (20, 42, 1)),
        ("roboflow-obb-pens", "yolo", (31, 33, 1)),
        ("darknet-yolomark", "yolo", (8, 19, 2)),
        ("labelimg-yolo-qr", "voc", (14, 22, 1)),
        ("labelstudio-json/data.json", "labelstudio", (2, 4, 2)),
        ("labelstudio-json/data_obb.json", "labelstudio", (3, 25, 2)),
        ("labelstudio-json/data_polygons.json", "labelstudio", (1, 1, 1)),
        ("labelme-circuits", "labelme", (6, 139, 16)),
        ("raccoon-csv", "voc", (40, 44, 1)),
        ("raccoon-csv/data/test_labels.csv", "csv", (40, 44, 1)),
        ("yolo-coco8-seg", "yolo", (8, 30, 80)),
        ("yolo-coco8-pose", "yolo", (8, 21, 1)),
    ],
)
def test_counts(shared, path, format, counts):
    dataset = annot.read(shared / "data" / path)
    assert (dataset.format, len(dataset), len(dataset.annotations), len(dataset.categories)) == (
        format,
        *counts,
    )
    if not path.startswith(("coco-val2014", "labelstudio", "voc100-multiformat/dets")):
        assert all(sample.file for sample in dataset)


def test_bccd_converts_with_no_flags(shared):
    shutil.copytree(shared / "data/bccd", "voc", copy_function=shutil.copyfile)
    report = cli_json("convert", "voc", "coco")
    assert (report["boxes_in"], report["boxes_out"]) == (4888, 4888)
    assert report["splits"] == {"train": 205, "val": 87, "test": 72}


def test_darknet_names_the_images_of_its_list_that_are_missing(shared):
    assert codes(annot.read(shared / "data/darknet-yolomark"))["listed-not-found"] == 3


@pytest.mark.parametrize("copy", ["coco_format_v1", "coco_format_v2", "cvat_format", "yolo_format"])
def test_the_copies_of_voc100_agree(shared, copy):
    root = shared / "data/voc100-multiformat"
    original = annot.read(
        root / "gts/pascalvoc_format", image_dir=root / "images", voc_pixels="plain"
    )
    assert boxes(annot.read(root / "gts" / copy, image_dir=root / "images"), 0) == boxes(
        original, 0
    )


def convert_to_itself(source, format, through_native, **reading):
    if through_native:
        annot.convert(source, "native", "annot", **reading)
    given = "native" if through_native else source
    return annot.convert(given, "out", format, strict=True, **reading)


@pytest.mark.parametrize("through_native", [False, True])
def test_coco_comes_back_equal(shared, through_native):
    source = shared / "data/coco-val2017-50"
    convert_to_itself(source, "coco", through_native)
    for kind in ("instances", "person_keypoints"):
        old, new = (
            load(source / f"annotations/{kind}_val2017.json"),
            load(f"out/annotations/{kind}_val.json"),
        )
        for document in (old, new):
            for key in ("images", "annotations", "categories"):
                document[key].sort(key=lambda each: each["id"])
            for each in document["annotations"]:  # the source's two files differ by float noise
                each["area"] = round(each["area"], 6)
        assert new == old


def content(element):
    return element.tag, (element.text or "").strip(), sorted(map(content, element))


@pytest.mark.parametrize("through_native", [False, True])
def test_voc_comes_back_equal(shared, through_native):
    source = shared / "data/voc2012-original"
    convert_to_itself(source, "voc", through_native)
    for file in (source / "Annotations").iterdir():
        assert content(etree.parse(f"out/Annotations/{file.name}").getroot()) == content(
            etree.parse(file).getroot()
        )


@pytest.mark.parametrize("through_native", [False, True])
@pytest.mark.parametrize(
    "path",
    [
        *(
            "labelme-circuits",
            "labelstudio-json/data_obb.json",
            "labelstudio-json/data.json",
            "voc2012-actions",
        ),
        *(
            "voc100-multiformat/gts/cvat_format",
            "yolo-coco8-pose",
            "yolo-coco8-seg",
            "roboflow-coco-pens",
        ),
    ],
)
def test_other_formats_keep_their_own_fields(shared, path, through_native):
    reading = {"annotator": "1"} if path == "labelstudio-json/data.json" else {}  # it has two
    old = annot.read(shared / "data" / path, **reading)
    convert_to_itself(shared / "data" / path, old.format, through_native, **reading)
    new = annot.read("out")
    assert boxes(new, 1) == boxes(old, 1)
    assert (new.classes, new.manifest.extras) == (old.classes, old.manifest.extras)
    for before, after in zip(
        *(sorted(each, key=lambda s: s.path) for each in (old, new)), strict=True
    ):
        assert (after.source_id, after.split) == (before.source_id, before.split)
        assert after.extras == before.extras
        assert [each.extras for each in after.annotations] == [
            each.extras for each in before.annotations
        ]
