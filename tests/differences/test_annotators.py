import json

import pytest

import annot
from tests.support import cli, cli_json, picture, put

# Who drew a box how far from the left, on which image.
DRAWN = [
    ("ann", "a", 20),
    ("ann", "b", 20),
    ("ann", "c", 20),
    ("bob", "a", 20),
    ("bob", "b", 120),
    ("cyd", "c", 20),
]


def prodigy():
    tasks = (
        {
            "image": f"{image}.jpg",
            "answer": "accept",
            "_annotator_id": who,
            "spans": [{"label": "fox", "x": x, "y": 10, "width": 40, "height": 50}],
        }
        for who, image, x in DRAWN
    )
    return put("export/answers.jsonl", "\n".join(map(json.dumps, tasks)))


def label_studio():
    def answer(who, x):
        value = {"x": x / 2, "y": 10, "width": 20, "height": 50, "rectanglelabels": ["fox"]}
        return {"completed_by": who, "result": [{"type": "rectanglelabels", "value": value}]}

    tasks = [
        {
            "data": {"image": f"{name}.jpg"},
            "annotations": [answer(who, x) for who, image, x in DRAWN if image == name],
        }
        for name in "abc"
    ]
    return put("export/tasks.json", tasks)


@pytest.fixture(params=[prodigy, label_studio])
def export(request):
    for name in "abc":
        picture(f"export/{name}.jpg")
    return request.param()


def test_an_image_that_one_annotator_never_saw_is_no_disagreement(export):
    difference = annot.diff(*(annot.read(export, annotator=who) for who in ("ann", "cyd")))
    assert (difference.agreement, difference.changes) == (1, [])
    assert (difference.images_compared, difference.labelled_only_in_first) == (
        1,
        ["a.jpg", "b.jpg"],
    )


def test_one_command_compares_all_annotators(export):
    result = cli_json("diff", export)
    assert [(each["name"], each["images"], each["classes"]) for each in result["annotators"]] == [
        ("ann", 3, {"fox": 3}),
        ("bob", 2, {"fox": 2}),
        ("cyd", 1, {"fox": 1}),
    ]
    assert [tuple(each.values()) for each in result["pairs"]] == [
        ("ann", "bob", 2, 0.5, 1),
        ("ann", "cyd", 1, 1, 1),
        ("bob", "cyd", 0, None, None),
    ]
    assert "ann and bob" in cli("diff", export).stdout
    assert annot.agreement(export).to_dict() == result


def test_a_dataset_without_annotators_needs_a_second(small):
    annot.write(small, "voc", "voc")
    assert "names no annotators" in cli("diff", "voc", status=2).stderr
