import pytest
from lxml import etree

import annot
from tests.support import boxes, codes, load, picture, put, text


def region(label="fox", size=(200, 100), **value):
    value = {"x": 10, "y": 30, "width": 30, "height": 40, "rectanglelabels": [label], **value}
    return {
        "type": "rectanglelabels",
        "original_width": size[0],
        "original_height": size[1],
        "value": value,
    }


def task(*answers, image="/data/upload/1/0a1b2c3d-a.jpg", **fields):
    return {"id": 1, "data": {"image": image}, "annotations": list(answers), **fields}


def test_a_box_turned_about_its_corner():
    put(
        "a.json",
        [
            task(
                {"result": [region(size=(1000, 500), x=20, y=20, width=30, height=20, rotation=90)]}
            )
        ],
    )
    annot.convert("a.json", "yolo", "yolo")
    assert text("yolo/labels/default/0a1b2c3d-a.txt") == "0 0.15 0.5 0.1 0.6\n"


@pytest.mark.parametrize("file", ["a.jpg", "0a1b2c3d-a.jpg", "0a1b2c3d__a.jpg"])
def test_the_upload_prefix_is_dropped_where_that_finds_the_image(file):
    picture(f"data/images/{file}")
    put("data/export.json", [task({"result": [region()]})])
    assert boxes(annot.read("data")) == [(file, "fox", 20, 30, 80, 70)]


def test_two_uploads_of_one_name_are_not_taken_for_one_image():
    picture("data/a.jpg")
    put(
        "data/export.json",
        [task({"result": [region(n)]}, image=f"/data/upload/1/{n * 8}-a.jpg") for n in "ab"],
    )
    assert [(s.path, s.file) for s in annot.read("data")] == [
        ("aaaaaaaa-a.jpg", None),
        ("bbbbbbbb-a.jpg", None),
    ]


def test_cancelled_and_unanswered_tasks_are_unlabelled():
    cancelled = {"result": [region()], "was_cancelled": True}
    put(
        "a.json",
        [task(cancelled, image="a.jpg"), task(image="b.jpg"), task({"result": []}, image="c.jpg")],
    )
    assert [s.labelled for s in annot.read("a.json")] == [False, False, True]


def test_the_latest_answer_wins_in_both_exports():
    answers = [(1, "2024-02-01", "late"), (2, "2024-01-01", "early")]
    put(
        "full.json",
        [
            task(
                *(
                    {"completed_by": by, "updated_at": at, "result": [region(n)]}
                    for by, at, n in answers
                )
            )
        ],
    )
    sized = {"original_width": 200, "original_height": 100}
    put(
        "min.json",
        [
            {
                "id": 1,
                "image": "a.jpg",
                "annotator": by,
                "annotation_id": by,
                "updated_at": at,
                "label": [region(n)["value"] | sized],
            }
            for by, at, n in answers
        ],
    )
    for file in ("full.json", "min.json"):
        dataset = annot.read(file)
        assert (dataset.labels.to_pylist(), codes(dataset)["annotators-disagree"]) == (["late"], 1)
        assert annot.read(file, annotator="2").labels.to_pylist() == ["early"]


def test_a_region_in_several_results_is_one_box():
    shape = region() | {"id": "r", "type": "rectangle"}
    del shape["value"]["rectanglelabels"]
    named = shape | {"type": "labels", "value": shape["value"] | {"labels": ["fox"]}}
    put(
        "a.json",
        [
            task(
                {"result": [shape, named, {"type": "choices", "value": {"choices": ["day"]}}]},
                image="a.jpg",
            )
        ],
    )
    assert boxes(annot.read("a.json")) == [("a.jpg", "fox", 20, 30, 80, 70)]


def test_two_polygons_under_one_id_are_two_objects():
    def triangle(label, x):
        value = {"points": [[x, 10], [x + 20, 10], [x, 50]], "polygonlabels": [label]}
        return region() | {"id": "r", "type": "polygonlabels", "value": value}

    put("a.json", [task({"result": [triangle("fox", 10), triangle("owl", 50)]}, image="a.jpg")])
    assert boxes(annot.read("a.json")) == [
        ("a.jpg", "fox", 20, 10, 60, 50),
        ("a.jpg", "owl", 100, 10, 140, 50),
    ]


def test_predictions_are_written_as_such_and_match_the_config(small):
    annot.write(small.with_annotations(score=[0.9, 0.8, 0.7]), "out", "labelstudio")
    first = load("out/train.json")[0]
    config, result = etree.parse("out/label_config.xml"), first["predictions"][0]["result"][0]
    control = config.find("RectangleLabels")
    assert (result["from_name"], result["to_name"]) == (control.get("name"), control.get("toName"))
    assert config.find("Image").get("value") == "$" + next(iter(first["data"]))
    assert [label.get("value") for label in control] == ["fox", "owl"]
    assert (result["value"], result["score"]) == (region(rotation=0)["value"], 0.9)
