import json

import pytest

import annot
from tests.support import boxes, cli, coco_json, codes, errors_of, load, picture, put, text


def test_sparse_ids_become_indices_in_yolo_and_stay_in_coco():
    categories = [{"id": 7, "name": "owl"}, {"id": 1, "name": "fox"}, {"id": 3, "name": "elk"}]
    put("a.json", coco_json({"category_id": 7}, {"category_id": 3}, categories=categories))
    annot.convert("a.json", "yolo", "yolo")
    assert [line[0] for line in text("yolo/labels/default/a.txt").splitlines()] == ["2", "1"]
    assert "0: fox\n  1: elk\n  2: owl" in text("yolo/data.yaml")
    annot.convert("a.json", "coco", "coco")
    assert [
        each["category_id"]
        for each in load("coco/annotations/instances_default.json")["annotations"]
    ] == [7, 3]


@pytest.mark.parametrize("parent", ["objects", "pen"])
def test_the_unused_parent_category_is_no_class(parent):
    categories = [
        {"id": 0, "name": parent, "supercategory": "none"},
        {"id": 1, "name": "pen", "supercategory": parent},
    ]
    put("a.json", coco_json({}, categories=categories))
    annot.convert("a.json", "yolo", "yolo")
    assert annot.read("yolo", skip_invalid=True).class_names == ("pen",)
    annot.convert("a.json", "coco", "coco")
    assert load("coco/annotations/instances_default.json")["annotations"][0]["category_id"] == 1


def test_geometry_worked_out_by_hand():
    image = {"id": 1, "file_name": "a.jpg", "width": 640, "height": 376}
    put("a.json", coco_json({"bbox": [268.69, 130.97, 92.1, 151.24]}, images=[image]))
    annot.convert("a.json", "yolo", "yolo")
    assert text("yolo/labels/default/a.txt") == "0 0.491781 0.549441 0.143906 0.402234\n"
    annot.convert("a.json", "coco", "coco")
    assert "[268.69,130.97,92.1,151.24]" in text("coco/annotations/instances_default.json")


@pytest.mark.parametrize(
    ("ids", "written", "replaced"),
    [((5, 5), [5, 6], 1), ((0, 1), [2, 1], 1), (("a", "b"), [1, 2], 2), ((None, 70), [71, 70], 0)],
)
def test_only_ids_that_pycocotools_trips_on_are_replaced(ids, written, replaced):
    put("a.json", coco_json(*({"id": key} for key in ids)))
    report = annot.convert("a.json", "out", "coco")
    annotations = load("out/annotations/instances_default.json")["annotations"]
    assert [each["id"] for each in annotations] == written
    assert codes(report).get("ids-renumbered", 0) == replaced


def test_ignore_is_difficult_and_follows_an_edit():
    put("a.json", coco_json({"ignore": 1}, {"attributes": {"occluded": True, "colour": "red"}}))
    dataset = annot.read("a.json")
    assert [(a.difficult, a.occluded) for a in dataset[0].annotations] == [
        (True, False),
        (False, True),
    ]
    annot.write(dataset.with_annotations(difficult=None), "out", "coco")
    first, second = load("out/annotations/instances_default.json")["annotations"]
    assert (first["ignore"], second["attributes"]) == (0, {"occluded": True, "colour": "red"})


def test_a_crowd_never_becomes_an_ordinary_box_and_strict_refuses():
    put("a.json", coco_json({}, {"iscrowd": 1}))
    assert "crowd" in cli("convert", "coco", "yolo", "a.json", "--strict", status=1).stderr
    report = annot.convert("a.json", "yolo", "yolo")
    assert (report.boxes_in, report.boxes_out, codes(report)["crowd-dropped"]) == (2, 1, 1)


def test_bad_records_are_listed_with_their_lines():
    records = [
        {},
        {"bbox": [1, 2, 3]},
        {"image_id": 9},
        {"category_id": 9},
        {"score": 7},
        {"bbox": [float("nan"), 1, 1, 1]},
        {"segmentation": [[1, 2, 3, 4, 5]]},
    ]
    document = coco_json(*records)
    lines = ",\n".join(map(json.dumps, document.pop("annotations")))
    put("a.json", json.dumps(document)[:-1] + f', "annotations": [\n{lines}]}}')
    errors = errors_of("a.json")
    assert [line for _, line, _ in errors] == [3, 4, 5, 6, 7, 8]
    assert errors[3][2] == "score must be a number from 0 to 1; got 7"
    assert len(annot.read("a.json", skip_invalid=True).annotations) == 1


def test_a_cut_off_file_beside_a_good_one_is_not_passed_over():
    put("data/train.json", coco_json({}))
    put("data/val.json", '{"images": [\n{"id": 1,')
    assert errors_of("data") == [("val.json", 2, "the JSON is cut off")]


def test_an_image_listed_in_two_splits_goes_to_train():
    picture("data/images/a.jpg")
    put("data/val.json", coco_json({}, {"bbox": [1, 1, 5, 5]}))
    put("data/train.json", coco_json({}))
    dataset = annot.read("data")
    assert ([s.split for s in dataset], len(dataset.annotations)) == (["train"], 2)
    assert codes(dataset)["image-in-two-splits"] == 1


def test_two_files_for_the_same_images_are_refused():
    put("data/first.json", coco_json({}))
    put("data/second.json", coco_json({"bbox": [1, 1, 5, 5]}))
    with pytest.raises(annot.AmbiguityError, match="Give the file"):
        annot.read("data")


def test_a_results_list_needs_one_split_that_fits():
    for split in ("val", "test"):
        image = {"id": 1, "file_name": f"{split}.jpg", "width": 200, "height": 100}
        put(f"truth/instances_{split}.json", coco_json({}, images=[image]))
    put(
        "model/predictions.json",
        [{"image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4], "score": 0.5}],
    )
    assert "--reference" in errors_of("model/predictions.json")[0][2]
    with pytest.raises(annot.AmbiguityError, match="--split"):
        annot.read("model/predictions.json", reference="truth")
    assert boxes(annot.read("model/predictions.json", reference="truth", split="test")) == [
        ("test.jpg", "fox", 1, 2, 4, 6)
    ]


def test_predictions_take_the_ids_of_their_reference():
    image = {"id": 42, "file_name": "a.jpg", "width": 200, "height": 100}
    put("truth.json", coco_json(images=[image], categories=[{"id": 10, "name": "fox"}]))
    put("predictions/a.txt", "0 0.25 0.5 0.3 0.4 0.9\n")
    annot.convert("predictions", "out", "coco-results", reference="truth.json")
    assert load("out/results_default.json") == [
        {"image_id": 42, "category_id": 10, "bbox": [20, 30, 60, 40], "score": 0.9}
    ]


def test_two_names_that_fit_one_file_are_not_merged():
    picture("data/images/f.jpg")
    images = [{"id": i, "file_name": f"cam{i}/f.jpg", "width": 200, "height": 100} for i in (1, 2)]
    put("data/a.json", coco_json({}, {"image_id": 2}, images=images))
    assert [(s.path, s.file, len(s.annotations)) for s in annot.read("data")] == [
        ("cam1/f.jpg", None, 1),
        ("cam2/f.jpg", None, 1),
    ]


def test_download_fetches_no_local_file():
    url = picture("private/a.jpg").resolve().as_uri()
    put("data/a.json", coco_json(images=[{"id": 1, "file_name": "a.jpg", "coco_url": url}]))
    assert "only http and https" in errors_of("data", download=True)[0][2]


def test_a_dead_link_is_a_missing_image(tmp_path):
    put("data/a.json", coco_json({}))
    (tmp_path / "data/a.jpg").symlink_to("gone.jpg")
    assert codes(annot.convert("data", "out", "coco"))["missing-image"] == 1


def test_an_image_that_the_file_does_not_name_is_reported():
    put("data/a.json", coco_json({}))
    for name in ("a.jpg", "b.jpg", "docs/logo.png"):
        picture(f"data/{name}")
    assert codes(annot.read("data")) == {"unlisted-image": 1}
    assert annot.check("data", select="unlisted-image").findings[0].file == "data/b.jpg"
