"""A dataset among everything else that a project's folder holds."""

import random
import shutil
from pathlib import Path

import pytest

import annot
from annot.files.marker import MARKER_FILE
from tests.support import FORMATS, boxes, coco_json, codes, picture, put, voc_object, voc_xml

ROW = "0 0.25 0.5 0.3 0.4\n"
FOX = ("a.jpg", "fox", 20, 30, 80, 70)
CLUTTER = {
    "README.md": "# Foxes\n\nTrained for 100 epochs on a.jpg and others.\n",
    "requirements.txt": "numpy==2.6\ntorch\n",
    "notes.txt": "epoch 1 0.5 0.4 0.3 0.2\n",
    "train.ipynb": {"cells": [], "metadata": {}},
    "package.json": {"name": "demo", "version": "1.0.0"},
    "results.csv": "epoch,loss,mAP\n1,0.5,0.4\n",
    "model/anchors.txt": "10,13, 16,30, 33,23, 30,61, 62,45, 59,119\n",
    "output/detections.csv": "image,xmin,ymin,xmax,ymax,label,confidence\nz.jpg,1,2,30,40,fox,0.8\n",
    "output/results.json": [{"image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4], "score": 0.5}],
    "runs/detect/train/args.yaml": "task: detect\ndata: data.yaml\n",
    "runs/detect/predict/labels/a.txt": "1 0.5 0.5 0.1 0.1\n",
    "runs/detect/predict/a.jpg": None,
    "docs/demo.jpg": None,
}


@pytest.mark.parametrize(
    "format", [name for name in FORMATS if name not in ("annot", "coco-results")]
)
def test_clutter_changes_no_label(small, format):
    annot.write(small, "project", format)
    Path("project", MARKER_FILE).unlink()  # as a stranger's folder has none

    def labels():
        dataset = annot.read("project")
        return boxes(dataset), {(each.path, each.split) for each in dataset if each.labelled}

    clean, names = labels(), list(CLUTTER)
    random.Random(format).shuffle(names)
    for some in (names[:5], names[5:]):
        for name in some:
            put(f"project/{name}", CLUTTER[name]) if CLUTTER[name] else picture(f"project/{name}")
        assert labels() == clean


def test_runs_are_read_if_nothing_else_is_there():
    put("in/runs/train/a.xml", voc_xml(voc_object()))
    assert boxes(annot.read("in"))[0][1:] == FOX[1:]


def test_a_folder_of_scored_rows_is_not_merged_and_makes_no_background():
    for name in "ab":
        picture(f"in/images/{name}.jpg")
    put("in/classes.txt", "fox\n")
    put("in/labels/a.txt", ROW)
    for name in "ab":
        put(f"in/found/{name}.txt", "0 0.5 0.5 0.2 0.2 0.8\n")
    dataset = annot.read("in")
    assert (boxes(dataset), dataset.labelled.tolist()) == ([FOX], [True, False])
    assert codes(dataset)["detections-passed-over"] == 2


def test_the_config_names_the_dataset_but_a_split_that_it_forgets_stays():
    put("in/data.yaml", "train: split/train/images\nnames:\n0: fox\n")
    for folder in ("split/train", "split/test", "originals", "old/train"):
        picture(f"in/{folder}/images/a.jpg")
        put(f"in/{folder}/labels/a.txt", ROW)
    dataset = annot.read("in")
    assert (dataset.splits, boxes(dataset)) == (["train", "test"], [FOX, FOX])
    assert codes(dataset)["outside-the-config"] == 2


@pytest.mark.parametrize("outer", ["data.yaml", "classes.txt"])
def test_class_lists_must_agree_on_the_indices_in_use(outer):
    put(f"in/{outer}", "names: [fox, owl]\n" if outer == "data.yaml" else "fox\nowl\n")
    put("in/labels/classes.txt", "Fox\nelk\n")
    picture("in/images/a.jpg")
    put("in/labels/a.txt", ROW)
    assert len(annot.read("in").annotations) == 1
    put("in/labels/a.txt", "1" + ROW[1:])
    with pytest.raises(
        annot.DataError, match=f"(?=.*in/{outer})(?=.*labels/classes.txt).*--classes"
    ):
        annot.read("in")
    assert annot.read("in", classes=f"in/{outer}")[0].annotations[0].label == "owl"


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("b.xml", voc_xml(voc_object(), name="b.jpg")),
        ("boxes.odgt", '{"ID": "b.jpg", "box": [1, 2, 3, 4]}'),
    ],
)
def test_an_image_that_an_unread_file_labels_is_no_background(file, content):
    for name in "abc":
        picture(f"in/{name}.jpg")
    put("in/a.txt", ROW)
    put("in/all.txt", "a.jpg\nb.jpg\nc.jpg\n")
    put(f"in/{file}", content)
    dataset = annot.read("in", "yolo")
    assert dataset.labelled.tolist() == [True, False, True]
    assert any(file in str(each) for each in dataset.findings)


@pytest.mark.parametrize(
    ("rival", "said"),
    [
        (
            {"bbox": [25, 30, 60, 40]},
            r"coco has 1 box \(fox 25 30 85 70\) and voc has 1 box \(fox 20 30 80 70\)",
        ),
        ({"category_id": 2}, "not their classes: owl against fox"),
    ],
)
def test_formats_that_disagree_are_shown_to(rival, said):
    put("in/a.xml", voc_xml(voc_object()))
    categories = [{"id": 1, "name": "fox"}, {"id": 2, "name": "owl"}]
    put("in/coco.json", coco_json(rival, categories=categories))
    with pytest.raises(annot.DataError, match=said):
        annot.read("in")


def test_a_format_without_names_agrees_with_one_that_has_them():
    picture("in/a.jpg")
    put("in/a.txt", ROW)
    put("in/labels.csv", "filename,class,xmin,ymin,xmax,ymax\na.jpg,fox,20,30,80,70\n")
    assert boxes(annot.read("in")) == [FOX]


@pytest.mark.parametrize(
    ("file", "content", "said"),
    [
        ("x.json", {"assets": {}, "tags": []}, "x.json has the keys assets, tags"),
        ("x.xml", "<sequence/>", "root <sequence>"),
        ("x.csv", "id,where\n1,here\n", "'id,where', and has no header"),
        ("gt.txt", "1,1,100,100,50,120,1,1,1.0\n", "MOT's rows"),
        ("x.jsonl", '{"image": "a.jpg", "suffix": "<loc0042> fox"}\n', "x.jsonl begins"),
        ("train.zip", "", "read only when it is named: in/train.zip"),
    ],
)
def test_where_nothing_is_found_the_message_says_what_did_not_fit(file, content, said):
    put(f"in/{file}", content)
    with pytest.raises(annot.DataError, match=said):
        annot.read("in")


@pytest.mark.parametrize(
    ("row", "advice"),
    [("0 150 60 190 90", "xyxy"), ("0 150 60 40 30", "cxcywh or xywh"), ("0 150 60 400 30", None)],
)
def test_advice_on_pixels_names_only_what_fits_the_image(row, advice):
    picture("in/a.jpg")
    put("in/a.txt", row)
    with pytest.raises(annot.DataError) as caught:
        annot.read("in")
    message = str(caught.value)
    assert f"--box-format {advice})" in message if advice else "--box-format" not in message
    assert "--skip-invalid" not in message  # which would leave no box


def test_odd_yolo_columns_are_told_or_refused():
    picture("in/a.jpg")
    put("in/classes.txt", "fox\n")
    for last, said in (("0.78", "a score"), ("45", "a track id")):
        put("in/a.txt", f"{ROW.strip()} {last}\n")
        assert any(
            said in each.message and "angle" in each.message for each in annot.read("in").findings
        )
    put("in/a.txt", f"{ROW.strip()} 0.1 0.3 0.4 0.3 0.25 0.7\n")
    (fox,) = annot.read("in")[0].annotations
    assert (fox.box.xyxy, fox.polygons) == (FOX[2:], ((20, 30, 80, 30, 50, 70),))
    put("in/a.txt", "0 0.95 0.5 0.5 0.2 0.2\n0 0.9 0.3 0.3 0.1 0.1\n")
    with pytest.raises(annot.DataError, match=r"a\.txt:1: the columns seem to be class, a score"):
        annot.read("in", skip_invalid=True)


def test_configs_of_a_hub_dataset_are_not_mixed(small):
    for config in ("full", "mini"):
        annot.write(small, "written", "hf", force=True)
        shutil.copytree("written/data", f"in/{config}")
    with pytest.raises(annot.DataError, match="in/full, in/mini"):
        annot.read("in")
    assert boxes(annot.read("in/mini")) == boxes(small)
