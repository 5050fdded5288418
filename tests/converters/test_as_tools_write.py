"""Files as other programs really save them."""

import io
import json
import math
import sys
import tarfile
from pathlib import Path

import pytest
from PIL import Image

import annot
from tests.support import boxes, coco_json, codes, load, picture, put, text, voc_object, voc_xml

FOX = ("a.jpg", "fox", 20, 30, 80, 70)


@pytest.mark.parametrize(
    "format", ["coco", "voc", "yolo", "darknet", "csv", "labelme", "prodigy", "cvat"]
)
def test_utf_16_needs_no_flag_and_a_code_page_needs_the_one_that_is_named(small, format):
    named = annot.remap(small, rename={"fox": "狐"})
    for encoding in ("utf-16", "gbk"):
        annot.write(named, encoding, format)
        for file in Path(encoding).rglob("[!.]*.*"):
            if file.suffix != ".jpg":
                file.write_bytes(text(file).encode(encoding))
    assert boxes(annot.read("utf-16")) == boxes(annot.read("gbk", encoding="gbk")) == boxes(named)
    with pytest.raises(annot.DataError, match="--encoding"):
        annot.read("gbk")


def test_an_encoding_that_does_not_exist_is_a_wrong_call():
    with pytest.raises(annot.UsageError, match="no encoding"):
        annot.read(".", encoding="chinese-ish")


def test_a_tar_is_read_and_cannot_leave_its_folder(small):
    annot.write(small, "voc", "voc")
    with tarfile.open("voc.tar.gz", "w:gz") as packed:
        packed.add("voc")
    assert boxes(annot.read("voc.tar.gz")) == boxes(small)
    with tarfile.open("bad.tgz", "w:gz") as packed:
        packed.addfile(tarfile.TarInfo("../outside.txt"), io.BytesIO())
    put("cut.tar.gz", Path("voc.tar.gz").read_bytes()[:300])
    for name in ("bad.tgz", "cut.tar.gz"):
        with pytest.raises(annot.DataError, match="cannot be unpacked"):
            annot.read(name)


def test_a_workbook_is_read_sheet_by_sheet():
    from openpyxl import Workbook

    workbook = Workbook()
    workbook.active.append(["notes"])
    for split, name in (("train", "a.jpg"), ("val", "b.jpg")):
        sheet = workbook.create_sheet(split)
        for row in (
            ["My labels"],
            [],
            ["File", "Class", "X0", "Y0", "X1", "Y1"],
            [name, "fox", 20, 30.0, 80, 70],
            ["c.jpg"],
        ):
            sheet.append(row)
    workbook.save("labels.xlsx")
    dataset = annot.read("labels.xlsx")
    assert (boxes(dataset), dataset.splits, len(dataset)) == (
        [FOX, ("b.jpg", *FOX[1:])],
        ["train", "val"],
        4,
    )
    with pytest.raises(annot.DataError, match="no readable Excel workbook"):
        annot.read(put("broken.xlsx", "text"), "csv")


def test_heic_is_measured_upright_or_names_its_extra(monkeypatch):
    pillow_heif = pytest.importorskip("pillow_heif")
    exif = Image.Exif()
    exif[274] = 6
    pillow_heif.from_pillow(Image.new("RGB", (100, 200))).save("a.heic", exif=exif.tobytes())
    put("a.txt", "0 0.25 0.5 0.3 0.4\n")
    (sample,) = annot.read(".")
    assert (sample.image.size, sample.annotations[0].box.xyxy) == ((200, 100), FOX[2:])
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(annot.DataError, match=r"annot-toolkit\[heic\]"):
        annot.read(".")


@pytest.mark.parametrize(
    "table",
    [
        "filename,class,x0,y0,x1,y1,width,height\na.jpg,fox,20,30,80,70,200,100\n",
        "a.jpg,20,30,80,70,fox,200,100\n",
        "image_id,class_name,x_min,y_min,x_max,y_max\nb.jpg,No finding,,,,\na.jpg,fox,20,30,80,70\n",
        "fname,class,bbox\na.jpg,fox,\"[{'xmin': 20, 'ymin': 30, 'xmax': 80, 'ymax': 70}]\"\n",
    ],
)
def test_usual_tables(table):
    assert boxes(annot.read(put("labels.csv", table))) == [FOX]


def test_a_label_map_orders_the_classes():
    put(
        "in/labels.csv",
        "filename,class,xmin,ymin,xmax,ymax\na.jpg,ant,1,2,3,4\na.jpg,zebra,1,2,3,4\n",
    )
    put("in/label_map.pbtxt", "item { name: 'ant'\n id: 2 }\nitem {\n id: 1\n name: \"zebra\"\n}\n")
    assert annot.read("in").class_names == ("zebra", "ant")


TURNED = "<attributes><attribute><name>rotation</name><value>30.0</value></attribute></attributes>"
ROBNDBOX = f"<robndbox><cx>50</cx><cy>50</cy><w>60</w><h>40</h><angle>{math.radians(30)}</angle></robndbox>"


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("a.json", coco_json({"attributes": {"rotation": 30.0}})),
        ("a.xml", voc_xml(voc_object(more=TURNED))),
        ("a.xml", voc_xml(f"<object><name>fox</name>{ROBNDBOX}</object>")),
    ],
)
def test_a_turned_box_is_turned_once(file, content):
    dataset = annot.read(put(f"in/{file}", content))
    (fox,) = dataset[0].annotations
    assert (fox.rotation.width, fox.rotation.height, fox.rotation.degrees) == pytest.approx(
        (60, 40, 30)
    )
    assert fox.box.xyxy == pytest.approx((14.02, 17.68, 85.98, 82.32), abs=0.01)
    annot.write(dataset, "out", dataset.format)
    assert boxes(annot.read("out")) == boxes(dataset)


def test_coco_boxes_of_other_forms():
    named = coco_json({"bbox": {"x": 20, "y": 30, "width": 60, "height": 40}})
    assert boxes(annot.read(put("labels.txt", named), "coco")) == [FOX]
    with pytest.raises(annot.DataError, match="rotated COCO"):
        annot.read(put("five.json", coco_json({"bbox": [1, 2, 3, 4, 0.5]})))


def test_the_videos_of_a_cvat_project_stay_apart():
    size = "<original_size><width>200</width><height>100</height></original_size>"
    attribute = '<attribute name="score">high</attribute>'
    box = f'<box frame="0" outside="0" xtl="20" ytl="30" xbr="80" ybr="70">{attribute}</box>'
    parts = list(enumerate((("Train", "fox"), ("Validation", "owl"))))
    tasks = "".join(f"<task><id>{key}</id>{size}</task>" for key, _ in parts)
    tracks = "".join(
        f'<track id="{key}" label="{label}" task_id="{key}" subset="{subset}">{box}</track>'
        for key, (subset, label) in parts
    )
    put(
        "in/annotations.xml",
        f"<annotations><meta><project><tasks>{tasks}</tasks></project></meta>{tracks}</annotations>",
    )
    read = [
        (each.split, each.width, [a.label for a in each.annotations]) for each in annot.read("in")
    ]
    assert read == [("train", 200, ["fox"]), ("val", 200, ["owl"])]
    picture("in/images/holiday.jpg")
    with pytest.raises(annot.DataError, match="CVAT for images"):
        annot.read("in")


def test_x_anylabeling_gets_its_own_rotated_boxes_back():
    points = [[100, 100], [180, 160], [165, 180], [85, 120]]
    shape = {"label": "pen", "shape_type": "rotation", "direction": 0.6435, "points": points}
    put(
        "in/a.json",
        {"shapes": [shape], "imagePath": "a.jpg", "imageWidth": 640, "imageHeight": 480},
    )
    annot.convert("in", "out", "labelme")
    (written,) = load("out/default/a.json")["shapes"]
    assert (written["shape_type"], written["direction"]) == (
        "rotation",
        pytest.approx(0.6435, abs=1e-4),
    )
    assert written["points"] == [pytest.approx(point, abs=1e-3) for point in points]


PLACE = {"x": 10, "y": 30, "width": 30, "height": 40}
SIZE = {"original_width": 200, "original_height": 100}


def region(label="fox", **more):
    return {
        "type": "rectanglelabels",
        "value": PLACE | {"rectanglelabels": [label]},
        **SIZE,
        **more,
    }


def tasks(data, *results, **more):
    return put(
        "in/export.json",
        [{"id": 1, "data": data, "annotations": [{"result": list(results)}], **more}],
    )


def local(name):
    return f"/data/local-files/?d={name}"


def test_label_studio_tasks_of_several_images():
    both = [FOX, ("b.jpg", "owl", *FOX[2:])]
    pages = {"pages": [local("a.jpg"), local("b.jpg")]}
    assert (
        boxes(annot.read(tasks(pages, region(item_index=0), region("owl", item_index=1)))) == both
    )
    two = {"left": local("a.jpg"), "right": local("b.jpg")}
    assert (
        boxes(annot.read(tasks(two, region(to_name="left"), region("owl", to_name="right"))))
        == both
    )
    for unclear in ((two, region(to_name="l"), region(to_name="r")), (pages, region())):
        with pytest.raises(annot.DataError, match="does not say which"):
            annot.read(tasks(*unclear))


def test_label_studio_templates():
    image = {"image": local("images/val/a.jpg")}
    vertices = [{"x": x, "y": y} for x, y in ((10, 30), (40, 30), (20, 70))]
    vector = {
        "type": "vectorlabels",
        "value": {"closed": True, "vertices": vertices, "vectorlabels": ["fox"]},
        **SIZE,
    }
    dataset = annot.read(tasks(image, vector, region(score=59), predictions=[7]))
    assert (boxes(dataset), dataset.splits) == ([FOX, FOX], ["val"])
    assert codes(dataset).keys() >= {"score-not-read", "prediction-ids"}
    ocr = {
        "ocr": "a.jpg",
        "annotation_id": 1,
        "bbox": [PLACE | SIZE],
        "label": [PLACE | SIZE | {"labels": ["fox"]}],
    }
    assert boxes(annot.read(put("ocr.json", [ocr]))) == [FOX]
    with pytest.raises(annot.DataError, match="a video"):
        annot.read(tasks({"video": "a.mp4"}, {"type": "videorectangle", "value": {"sequence": []}}))
    with pytest.raises(annot.DataError, match="only the ids"):
        annot.read(tasks(image, annotations=[], predictions=[7]))


def test_choices_about_a_region_go_back_as_results_with_a_control():
    choice = {
        "id": "r",
        "type": "choices",
        "from_name": "state",
        "value": PLACE | {"choices": ["asleep"]},
    }
    annot.convert(
        tasks({"image": "a.jpg"}, region(id="r"), choice, predictions=[7]), "out", "labelstudio"
    )
    (task,) = load("out/default.json")
    box, about = task["annotations"][0]["result"]
    assert (about["id"], about["from_name"], about["value"]["choices"]) == (
        box["id"],
        "state",
        ["asleep"],
    )
    assert ("choices" in box["value"], task["predictions"]) == (False, [])
    assert '<Choices name="state" toName="image" perRegion="true">' in text("out/label_config.xml")


def test_hub_rows_with_other_columns_or_centres():
    def read(row, **options):
        put("in/metadata.jsonl", json.dumps({"file_name": "a.jpg", **row}))
        return boxes(annot.read("in", **options))

    picture("in/a.jpg")
    assert read({"faces": {"bbox": [[150, 30, 40, 40]]}}) == [("a.jpg", "object", 150, 30, 190, 70)]
    centred = {"objects": {"bbox": [[170, 80, 40, 30]], "area": [1200], "classes": ["fox"]}}
    with pytest.raises(annot.DataError, match="--box-format cxcywh"):
        read(centred)
    assert read(centred, box_format="cxcywh") == [("a.jpg", "fox", 150, 65, 190, 95)]
