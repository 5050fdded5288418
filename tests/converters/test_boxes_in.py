"""Every box of the source is in "boxes in", also those that a reader passes over."""

import json

import pytest

import annot
from tests.converters.test_labelstudio import region, task
from tests.converters.test_prodigy import RECT, export
from tests.support import coco_json, picture, put, voc_object, voc_xml


def box_counts(source, **options):
    report = annot.convert(source, "out", "annot", force=True, **options)
    dropped = {each.code: each.boxes_dropped for each in report.findings if each.boxes_dropped}
    return report.boxes_in, report.boxes_out, dropped


# Annotator, whether accepted, and number of boxes, from the earliest answer to the latest.
ANSWERS = [("one", True, 1), ("two", True, 2), ("one", True, 4), ("two", False, 8)]


def prodigy():
    dot = {"points": [[1, 1]]}
    return export(
        *(
            {"image": "a.jpg", "_annotator_id": who, "spans": [*[RECT] * count, dot]}
            | {"answer": "accept" if accepted else "reject"}
            for who, accepted, count in ANSWERS
        )
    )


def labelstudio():
    choice = {"type": "choices", "value": {"choices": ["day"]}}
    answers = (
        {
            "completed_by": who,
            "was_cancelled": not accepted,
            "result": [*[region()] * count, choice],
        }
        for who, accepted, count in ANSWERS
    )
    return put("a.json", [task(*answers)])


@pytest.mark.parametrize("source", [prodigy, labelstudio])
def test_answers_that_do_not_count_are_counted(source):
    dropped = {"boxes-superseded": 1, "boxes-overruled": 2, "boxes-not-accepted": 8}
    assert box_counts(source()) == (15, 4, dropped)
    with pytest.raises(annot.LossError, match="--annotator"):
        box_counts(source(), strict=True)
    dropped = {"boxes-of-others": 5, "boxes-not-accepted": 8}
    assert box_counts(source(), annotator="two", strict=True) == (15, 2, dropped)


@pytest.mark.parametrize(("answer", "kept"), [("accept", 1), ("reject", 0)])
def test_an_answer_beats_the_task_that_it_answers(answer, kept):
    suggested = {"image": "a.jpg", "spans": [RECT, RECT]}
    export({"image": "a.jpg", "spans": [RECT], "answer": answer}, suggested)
    assert box_counts("data")[:2] == (3, kept)


def test_predictions_and_drafts_beside_annotations():
    one, two = {"result": [region()]}, {"result": [region()] * 2}
    put("a.json", [task(one, predictions=[two, one], drafts=[two])])
    assert box_counts("a.json") == (6, 1, {"predictions-not-read": 3, "drafts-not-read": 2})


def test_boxes_of_another_coco_file_that_join_nothing():
    put("data/instances_val.json", coco_json({}))
    put("data/person_keypoints_val.json", coco_json({"id": 7}, {"id": 8}))
    assert box_counts("data") == (3, 1, {"annotations-not-joined": 2})


SHAPE = {"label": "fox", "shape_type": "rectangle", "points": [[1, 1], [9, 9]]}
CREATEML_OBJECT = {"label": "fox", "coordinates": {"x": 9, "y": 9, "width": 2, "height": 2}}
ONE_IMAGE = {
    "voc": lambda n: (f"{n}.xml", voc_xml(voc_object(), voc_object(), name=n)),
    "yolo": lambda n: (f"{n}.txt", "0 0.5 0.5 0.2 0.2\n" * 2),
    "kitti": lambda n: (f"{n}.txt", "fox 0 0 0 1 1 9 9 0 0 0 0 0 0 0\n" * 2),
    "labelme": lambda n: (f"{n}.json", {"shapes": [SHAPE] * 2}),
    "gemini": lambda n: (f"{n}.json", [{"box_2d": [1, 1, 9, 9], "label": "fox"}] * 2),
    "createml": lambda n: (f"{n}.json", [{"image": n, "annotations": [CREATEML_OBJECT] * 2}]),
    "labelstudio": lambda n: (f"{n}.json", [task({"result": [region()] * 2}, image=n)]),
    "prodigy": lambda n: (f"{n}.jsonl", json.dumps({"image": n, "spans": [RECT] * 2})),
    "imagefolder": lambda n: (
        f"{n}.jsonl",
        json.dumps({"file_name": n, "objects": [{"bbox": [0, 0, 9, 9], "label": "fox"}] * 2}),
    ),
    "cvat": lambda n: (
        f"{n}.xml",
        f'<annotations><image name="{n}">'
        + '<box label="fox" xtl="1" ytl="1" xbr="9" ybr="9"/>' * 2
        + "</image></annotations>",
    ),
}


@pytest.mark.parametrize("format", ONE_IMAGE)
def test_a_skipped_image_takes_its_boxes_into_the_count(format):
    for image in ("a.jpg", "b.jpg", "b.png"):  # the name `b` fits two files
        picture(f"data/{image}")
    for name, content in map(ONE_IMAGE[format], "ab"):
        put(f"data/{name}", content)
    report = annot.convert("data", "out", "annot", format=format, skip_invalid=True)
    assert (report.boxes_in, report.boxes_out) == (4, 2)
