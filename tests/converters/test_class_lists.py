"""Where labels are indices, each line of a class list keeps its own."""

import json

import pytest
import yaml

import annot
from annot import Annotation, Box, Category, Dataset
from tests.support import coco_json, codes, load, one_image, picture, put, text


def labelimg(listed, indices):
    put("data/a.txt", "".join(f"{index} 0.5 0.5 0.2 0.2\n" for index in indices))
    put("data/classes.txt", listed)
    return {}


def darknet(listed, indices):
    labelimg("", indices)
    put("data/obj.names", listed)
    put("data/obj.data", "classes = 3\nnames = obj.names\n")
    return {}


def given(listed, indices):
    labelimg("other\n", indices)
    return {"classes": put("names.txt", listed)}


def imagefolder(listed, indices):
    objects = {"bbox": [[0, 0, 9, 9]] * len(indices), "category": indices}
    put("data/metadata.jsonl", json.dumps({"file_name": "a.jpg", "objects": objects}))
    put("data/classes.txt", listed)
    return {}


def imagefolder_given(listed, indices):
    imagefolder("other\n", indices)
    return {"classes": put("names.txt", listed)}


@pytest.mark.parametrize("source", [labelimg, darknet, given, imagefolder, imagefolder_given])
@pytest.mark.parametrize(
    ("listed", "indices", "classes"),
    [
        ("_background_\nfox\nowl\n", [1, 2], "_background_ fox owl"),
        ("__ignore__\n_background_\nfox\n", [2], "__ignore__ _background_ fox"),
        ("fox\n\nowl\n", [0, 2], "fox class_1 owl"),
        ("fox\n \nowl\nelk\n", [1, 2], "fox class_1 owl elk"),
        ("\nfox\nowl\n", [1, 2], "class_0 fox owl"),
        ("fox\n\nowl\n\nelk\n", [0, 4], "fox class_1 owl class_3 elk"),
        # Here the blank lines are only spacing.
        ("fox\nowl\n\n\n", [0, 1], "fox owl"),
        ("\nfox\nowl\n", [0, 1], "fox owl"),
        ("fox\n\nowl\n\n", [0, 1], "fox owl"),
        ("fox\r\n\r\nowl\r\n\r\nelk\r\n\r\n", [0, 2], "fox owl elk"),
    ],
)
def test_each_line_keeps_its_index(source, listed, indices, classes):
    picture("data/a.jpg")
    dataset = annot.read("data", **source(listed, indices))
    assert (dataset.class_names, dataset.category_ids.tolist()) == (tuple(classes.split()), indices)
    assert codes(dataset).get("class-unnamed", 0) == classes.count("class_")


def test_indices_past_the_list_keep_their_places():
    picture("data/a.jpg")
    imagefolder("fox\n", [2, 10])
    assert annot.read("data").category_ids.tolist() == [2, 10]


@pytest.mark.parametrize("format", ["darknet", "imagefolder", "voc", "labelme", "csv", "kitti"])
def test_own_output_keeps_a_background_class_in_its_place(format):
    classes = ("__ignore__", "_background_", "fox")
    dataset = Dataset.from_samples(one_image(Annotation("fox", Box(20, 30, 80, 70))), classes)
    annot.write(dataset, "out", format)
    again = annot.read("out")
    assert (again.class_names, again.labels.to_pylist()) == (classes, ["fox"])


def test_labelmes_placeholders_are_no_classes_where_labels_are_names():
    shape = {"label": "fox", "shape_type": "rectangle", "points": [[1, 1], [9, 9]]}
    put("data/a.json", {"shapes": [shape]})
    put("data/labels.txt", "__ignore__\n_background_\nowl\n\nfox\n")
    for options in ({}, {"classes": "data/labels.txt"}):
        dataset = annot.read("data", **options)
        assert (dataset.class_names, codes(dataset)["class-placeholder"]) == (("owl", "fox"), 2)
    names = put("names.txt", "_background_\nfox\n")
    assert annot.read("data", classes=names).class_names == ("_background_", "fox")


ROBOFLOW = [
    {"id": 0, "name": "animals", "supercategory": "none"},
    {"id": 1, "name": "fox", "supercategory": "animals"},
    {"id": 2, "name": "owl", "supercategory": "animals"},
]


@pytest.mark.parametrize(
    "step",
    [
        lambda dataset: dataset,
        lambda dataset: annot.remap(dataset, first_id=1),
        lambda dataset: annot.read(annot.write(dataset, "native", "annot").path),
    ],
)
def test_class_names_are_the_indices_of_a_yolo_export(step):
    dataset = step(annot.read(put("a.json", coco_json({"category_id": 2}, categories=ROBOFLOW))))
    annot.write(dataset, "yolo", "yolo")
    assert yaml.safe_load(text("yolo/data.yaml"))["names"] == {0: "fox", 1: "owl"}
    assert (dataset.class_names, text("yolo/labels/default/a.txt")[0]) == (("fox", "owl"), "1")
    annot.write(dataset, "coco", "coco")
    assert load("coco/annotations/instances_default.json")["categories"] == ROBOFLOW


def test_a_parent_that_is_labelled_or_predicted_is_a_class():
    put("used.json", coco_json({"category_id": 0}, categories=ROBOFLOW))
    assert annot.read("used.json").class_names == ("animals", "fox", "owl")
    put("truth.json", coco_json({}, categories=ROBOFLOW))
    put("predictions.json", [{"image_id": 1, "category_id": 0, "bbox": [1, 1, 9, 9], "score": 0.1}])
    assert annot.read("predictions.json", reference="truth.json").labels.to_pylist() == ["animals"]


def test_dropping_a_parent_that_python_shows_is_a_warning():
    classes = [
        Category(c["name"], source_id=str(c["id"]), supercategory=c["supercategory"])
        for c in ROBOFLOW
    ]
    report = annot.write(Dataset.from_samples(one_image(), classes), "out", "yolo")
    assert [f.severity for f in report.findings if f.code == "parent-class-dropped"] == ["warning"]
