import pytest

import annot
from annot import Annotation, Box
from tests.support import (
    boxes,
    codes,
    errors_of,
    one_image,
    picture,
    put,
    text,
    voc_object,
    voc_xml,
)

ORIGINAL = "<source><database>The VOC2007 Database</database></source>"
ROBOFLOW = "<folder></folder><path>a.jpg</path><source><database>roboflow.ai</database></source>"
SUPERVISION = "<folder>VOC</folder><source><database>roboflow.ai</database></source>"
LABELIMG = "<source><database>Unknown</database></source>"


@pytest.mark.parametrize(
    ("header", "option", "xyxy"),
    [
        (ORIGINAL, None, (184, 61, 279, 199)),
        (SUPERVISION, None, (184, 61, 279, 199)),
        (ROBOFLOW, None, (184, 61, 278, 198)),
        (LABELIMG, None, (185, 62, 279, 199)),
        (ORIGINAL, "plain", (185, 62, 279, 199)),
        (LABELIMG, "devkit", (184, 61, 279, 199)),
    ],
)
def test_the_producer_decides_the_pixel_convention(header, option, xyxy):
    put("voc/a.xml", voc_xml(voc_object(box=(185, 62, 279, 199)), size=(500, 375), header=header))
    dataset = annot.read("voc", voc_pixels=option)
    assert dataset[0].annotations[0].box.xyxy == xyxy
    annot.write(dataset, "out", "voc")
    assert "<xmin>185</xmin>" in text("out/Annotations/a.xml")
    assert boxes(annot.read("out")) == boxes(dataset)


def test_devkit_output_states_its_convention():
    dataset = one_image(Annotation("fox", Box(0, 0, 200, 100)), Annotation("dot", Box(5, 5, 5, 9)))
    report = annot.write(dataset, "out", "voc", voc_pixels="devkit")
    assert "<xmin>1</xmin>" in text("out/Annotations/a.xml")
    assert [box[2:] for box in boxes(annot.read("out"))] == [(5, 5, 6, 9), (0, 0, 200, 100)]
    assert codes(report)["boxes-widened"] == 1


def test_fields_are_read_by_name_and_parts_are_not_objects():
    put(
        "voc/a.xml",
        "<Annotation><object><part><name>hand</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax>"
        "<ymax>2</ymax></bndbox></part><BndBox><YMAX> 70 </YMAX><xmax>80,5</xmax><ymin>30</ymin>"
        "<xmin>48.5</xmin></BndBox><Name>\n person\n</Name></object></Annotation>",
    )
    picture("voc/a.JPG")
    (sample,) = annot.read("voc")
    assert [(a.label, a.box.xyxy, a.difficult) for a in sample.annotations] == [
        ("person", (48.5, 30, 80.5, 70), False)
    ]


@pytest.mark.parametrize(
    ("encoding", "name"), [("ISO-8859-1", "café"), ("GB2312", "猫"), ("UTF-16", "猫")]
)
def test_a_declared_encoding_is_honoured(encoding, name):
    put(
        "voc/a.xml",
        (f'<?xml version="1.0" encoding="{encoding}"?>' + voc_xml(voc_object(name))).encode(
            encoding
        ),
    )
    assert annot.read("voc").class_names == (name,)


def test_repairs_are_reported():
    put(
        "voc/a.xml",
        voc_xml(voc_object(box=(80, 30, 20, 70)), name="C:\\old\\IMG_1.jpg", size=(0, 0)),
    )
    picture("voc/a.jpg")
    dataset = annot.read("voc")
    assert boxes(dataset) == [("a.jpg", "fox", 20, 30, 80, 70)]
    assert codes(dataset) == {"swapped-corners": 1, "stale-filename": 1, "size-filled": 1}


def test_split_lists():
    for name in "abcd":
        put(f"voc/Annotations/{name}.xml", voc_xml(voc_object(), name=f"{name}.jpg"))
    for name, lines in {
        "train": "a\nb",
        "Valid": "B.jpg\nc\nz",
        "trainval": "a\nb\nc",
        "fox_train": "a 1\nd -1",
    }.items():
        put(f"voc/ImageSets/Main/{name}.txt", lines)
    dataset = annot.read("voc")
    assert [sample.split for sample in dataset] == ["train", "train", "val", None]
    assert codes(dataset).items() >= {"image-in-two-splits": 1, "listed-not-found": 1}.items()


def test_an_image_without_xml_is_unlabelled_and_never_background():
    put("voc/a.xml", voc_xml(voc_object()))
    for name in ("a.jpg", "b.jpg", "SegmentationClass/a.png"):
        picture(f"voc/{name}")
    assert [(s.path, s.labelled) for s in annot.read("voc")] == [("a.jpg", True), ("b.jpg", False)]
    report = annot.convert("voc", "yolo", "yolo")
    assert (report.images, codes(report)["unlabelled-left-out"]) == (1, 1)


def test_an_image_of_the_same_name_in_another_split_is_not_taken():
    put("voc/train/a.xml", voc_xml(voc_object()))
    put("voc/test/a.xml", voc_xml(voc_object("owl"), size=(90, 90)))
    picture("voc/train/a.jpg")
    assert {s.split: (s.file is None, s.width) for s in annot.read("voc")} == {
        "train": (False, 200),
        "test": (True, 90),
    }


def test_every_bad_record_is_listed_with_its_line():
    bad = (
        voc_object(box=(1, 2, "x", 4)),
        "<object><name>fox</name></object>",
        voc_object(""),
        voc_object(box=("1,234", 2, 3, 4)),
    )
    put("voc/a.xml", voc_xml(voc_object(), *bad))
    put("voc/b.xml", "<annotation>\n<object>")
    errors = errors_of("voc")
    assert [each[:2] for each in errors] == [
        *(("a.xml", line) for line in (4, 5, 6, 7)),
        ("b.xml", 2),
    ]
    assert "'x'" in errors[0][2]
    assert "thousands or decimals" in errors[3][2]
    report = annot.convert("voc", "out", "coco", skip_invalid=True)
    assert (report.boxes_in, report.boxes_out) == (5, 1)


def test_entities_are_never_resolved():
    secret = put("secret.txt", "hunter2").resolve()
    put(
        "voc/a.xml",
        f'<!DOCTYPE annotation [<!ENTITY x SYSTEM "{secret.as_uri()}">]>'
        + voc_xml(voc_object("a&x;")),
    )
    assert errors_of("voc") == [
        ("a.xml", 1, "the XML declares entities, which annot does not resolve")
    ]


def test_a_stale_name_does_not_take_another_files_image():
    put("voc/a.xml", voc_xml(voc_object()))
    put("voc/b.xml", voc_xml(voc_object("owl")))
    picture("voc/a.jpg")
    assert [(s.annotations[0].label, s.file is None) for s in annot.read("voc")] == [
        ("fox", False),
        ("owl", True),
    ]
