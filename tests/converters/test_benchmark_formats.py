"""DOTA, and the formats that annot only reads."""

import json
import random

import pytest

import annot
from tests.support import boxes, cli, codes, errors_of, picture, put, text

FOX = ("a.jpg", "fox", 20, 30, 80, 70)
VIA_REGION = {
    "shape_attributes": {"name": "rect", "x": 20, "y": 30, "width": 60, "height": 40},
    "region_attributes": {"Class": {"fox": True, "owl": False}, "age": "3"},
}
VIA_IMAGE = {"filename": "a.jpg", "size": 1, "regions": [VIA_REGION], "file_attributes": {}}
NDJSON = [
    {"type": "dataset", "task": "detect", "class_names": {"0": "fox"}},
    {
        "type": "image",
        "file": "a.jpg",
        "split": "val",
        "annotations": {"boxes": [[0, 0.25, 0.5, 0.3, 0.4]]},
    },
]
BDD = [
    {
        "name": "a.jpg",
        "labels": [{"category": "fox", "box2d": {"x1": 20, "y1": 30, "x2": 80, "y2": 70}}],
    }
]
# The format, its file, what that holds, and the class of its one box.
SAMPLES = [
    ("dota", "labelTxt/a.txt", "gsd:0.1\n20 30 80 30 80 70 20 70 fox 0\n", "fox"),
    ("visdrone", "annotations/a.txt", "20,30,60,40,1,4,0,0\n", "car"),
    ("text", "ground-truth/a.txt", "red fox 20 30 80 70\n", "red fox"),
    ("keras", "train.txt", "images/a.jpg 20,30,80,70,0\n", "class_0"),
    ("widerface", "wider_face_val_bbx_gt.txt", "a.jpg\n1\n20 30 60 40 0 0 0 0 0 0 \n", "face"),
    ("bdd100k", "det_val.json", json.dumps(BDD), "fox"),
    ("ultralytics-ndjson", "set.ndjson", "\n".join(map(json.dumps, NDJSON)), "fox"),
    ("via", "export.json", json.dumps({"a.jpg1": VIA_IMAGE}), "fox"),
    (
        "via",
        "project.json",
        json.dumps(
            {
                "_via_settings": {},
                "_via_img_metadata": {"1": VIA_IMAGE | {"regions": {"0": VIA_REGION}}},
            }
        ),
        "fox",
    ),
    (
        "via",
        "export.csv",
        "#filename,file_attributes,region_shape_attributes,region_attributes\n"
        'a.jpg,"{}","{""name"":""rect"",""x"":20,""y"":30,""width"":60,""height"":40}","{""kind"":""fox""}"\n',
        "fox",
    ),
]
EACH_SAMPLE = pytest.mark.parametrize(
    ("format", "file", "content", "label"), SAMPLES, ids=[each[1] for each in SAMPLES]
)


@EACH_SAMPLE
def test_it_is_detected_and_read_however_it_was_saved(format, file, content, label):
    picture("in/images/a.jpg")
    put("in/README.txt", "Foxes, 2024.\n")
    for saved in (
        content.encode(),
        content.replace("\n", "\r\n").encode("utf-8-sig"),
        content.encode("utf-16"),
    ):
        put(f"in/{file}", saved)
        dataset = annot.read("in")
        assert (dataset.format, boxes(dataset)) == (format, [("a.jpg", label, *FOX[2:])])
        assert dataset.has_pixels.all()


@EACH_SAMPLE
def test_a_damaged_file_is_read_or_refused_and_never_crashes(format, file, content, label):
    picture("in/images/a.jpg")
    rng, refused = random.Random(0), 0
    for _ in range(25):
        at = rng.randrange(len(content))
        put(
            f"in/{file}",
            content[:at]
            + rng.choice(["", "x", "-", " ", ",", '"', "9e99", "[]"])
            + content[at + rng.randrange(1, 3) :],
        )
        try:
            annot.read("in", format)
        except annot.DataError:
            refused += 1
    assert refused


def test_a_format_that_is_only_read_is_not_written():
    picture("in/images/a.jpg")
    put("in/annotations/a.txt", "20,30,60,40,1,4,0,0\n")
    assert "does not write" in cli("convert", "auto", "visdrone", "in", status=2).stderr
    cli("filter", "in", "--min-size", 1, "-o", "out")
    assert annot.read("out").format == "coco"
    assert "VisDrone-DET (read only)" in cli("formats").stdout


def test_dota_keeps_rectangles_other_corners_and_the_flag():
    rows = [
        "imagesource:made",
        "100 10 140 40 125 60 85 30 small-vehicle 1",
        "10 10 60 12 50 70 12 40 pond 0",
    ]
    picture("in/train/images/a.png")
    put("in/train/labelTxt/a.txt", "\n".join(rows))
    turned, other = annot.read("in")[0].annotations
    assert (turned.rotation.width, turned.rotation.height, turned.difficult) == pytest.approx(
        (50, 25, True)
    )
    assert other.polygons == ((10, 10, 60, 12, 50, 70, 12, 40),)
    annot.convert("in", "out", "dota", strict=True)
    assert text("out/train/labelTxt/a.txt").splitlines() == rows


def test_visdrone_flags_and_results():
    picture("in/images/a.jpg")
    put("in/annotations/a.txt", "1,2,3,4,0,0,0,0\n5,6,7,8,1,1,1,2,\n")
    region, walker = annot.read("in")[0].annotations
    assert (region.crowd, walker.label, walker.truncated, walker.occluded, walker.score) == (
        True,
        "pedestrian",
        True,
        True,
        None,
    )
    put("in/annotations/a.txt", "5,6,7,8,0.4,1,-1,-1\n")
    assert annot.read("in").scores.tolist() == [0.4]
    put("in/annotations/a.txt", "20.0;30.0;60.0;40.0;1.0;4.0;0.0;0.0\n")
    assert boxes(annot.read("in")) == [("a.jpg", "car", 20, 30, 80, 70)]


def test_wider_face_has_empty_images_and_checks_its_counts():
    zeros = "0 " * 10
    put(
        "gt.txt", f"x/a.jpg\n1\n20 30 60 40 2 0 0 1 1 0\nx/b.jpg\n0\n{zeros}\nx/c.jpg\n2\n{zeros}\n"
    )
    assert [each[:2] for each in errors_of("gt.txt")] == [("gt.txt", 7)]
    first, empty = annot.read("gt.txt", skip_invalid=True)
    assert (first.annotations[0].difficult, first.annotations[0].occluded, empty.annotations) == (
        True,
        True,
        (),
    )


def test_named_rows_ask_for_their_box_format_and_serve_as_predictions(small):
    picture("in/a.jpg")
    put("in/a.txt", "fox 20 30 60 40\n")
    with pytest.raises(annot.DataError, match="--box-format xywh"):
        annot.read("in")
    assert boxes(annot.read("in", box_format="xywh")) == [FOX]
    put("detection-results/c.txt", "owl 0.9 100 10 150 90\n")
    assert annot.evaluate(small, "detection-results").metrics["AP"] == pytest.approx(1)


def test_a_keras_list_has_names_empty_images_and_spaces_in_paths():
    put("in/train/_classes.txt", "owl\nfox\n")
    put("in/train/_annotations.txt", "my a.jpg 20,30,80,70,1 1,2,3,4,0\nb.jpg\n")
    dataset = annot.read("in")
    assert (boxes(dataset)[0], dataset.class_names) == (("my a.jpg", *FOX[1:]), ("owl", "fox"))
    assert (dataset.splits, dataset.labelled.tolist()) == (["train"], [True, True])


def test_via_says_which_attribute_it_took_for_the_class():
    circle = {
        "shape_attributes": {"name": "circle", "cx": 50, "cy": 50, "r": 10},
        "region_attributes": {"animal": "fox", "age": "3"},
    }
    put(
        "in/via.json",
        {
            "a": VIA_IMAGE | {"regions": [circle]},
            "b": VIA_IMAGE | {"filename": "b.jpg", "regions": []},
        },
    )
    dataset = annot.read("in")
    assert (boxes(dataset), dataset.labelled.tolist()) == (
        [("a.jpg", "fox", 40, 40, 60, 60)],
        [True, False],
    )
    assert "column-guessed" in codes(dataset)
