import base64
import json
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

import annot
from tests.support import boxes, cli, codes, errors_of, picture, put, text

RECT = {"label": "fox", "points": [[20, 30], [20, 70], [80, 70], [80, 30]]}


def export(*tasks):
    return put("data/export.jsonl", "\n".join(map(json.dumps, tasks)))


def embedded(color):
    return (
        "data:image/jpeg;base64,"
        + base64.b64encode(picture("x.jpg", color=color).read_bytes()).decode()
    )


def test_embedded_images_that_share_a_name_stay_apart():
    export(
        *(
            {"image": embedded(c), "meta": {"file": "a.jpg"}, "spans": [RECT]}
            for c in ("red", "blue")
        ),
        {"image": embedded("green"), "spans": []},
    )
    report = annot.convert("data", "out", "coco")
    assert (report.images, report.boxes_out, codes(report)["image-renamed"]) == (3, 2, 1)
    assert len({file.read_bytes() for file in Path("out").rglob("*.jpg")}) == 3


def test_kinds_of_span():
    picture("data/a.jpg")
    spans = [
        {"label": "drag", "x": 80, "y": 70, "width": -60, "height": -40},
        {"label": "shape", "type": "polygon", "points": [[1, 2], [9, 3], [5, 8]]},
        {"points": [[1, 1], [2, 2]]},
    ]
    dataset = annot.read(export({"image": "a.jpg", "spans": spans}))
    assert boxes(dataset) == [("a.jpg", "drag", 20, 30, 80, 70), ("a.jpg", "shape", 1, 2, 9, 8)]
    assert codes(annot.write(dataset, "out", "coco"))["shapes-dropped"] == 1


def test_answers():
    export(
        {"image": "yes.jpg", "answer": "accept", "spans": [RECT]},
        {"image": "empty.jpg", "answer": "accept"},
        {"image": "no.jpg", "answer": "reject", "spans": [RECT]},
        {"image": "skip.jpg", "answer": "ignore"},
        {"image": "input.jpg", "spans": [RECT]},
        {"image": "new.jpg"},
    )
    states = [(s.labelled, len(s.annotations)) for s in annot.read("data")]
    assert states == [(True, 1), (True, 0), (False, 0), (False, 0), (True, 1), (False, 0)]


def test_the_latest_accepted_answer_wins_unless_an_annotator_is_named():
    answers = [
        ("one", 30, "accept", "late"),
        ("two", 10, "accept", "early"),
        ("two", 50, "reject", "bad"),
    ]
    export(
        *(
            {
                "image": "a.jpg",
                "_annotator_id": f"set-{who}",
                "_timestamp": time,
                "answer": answer,
                "spans": [RECT | {"label": label}],
            }
            for who, time, answer, label in answers
        )
    )
    dataset = annot.read("data")
    assert (dataset.labels.to_pylist(), codes(dataset)["annotators-disagree"]) == (["late"], 1)
    assert annot.read("data", annotator="two").labels.to_pylist() == ["early"]
    with pytest.raises(annot.UsageError, match="set-one, set-two"):
        annot.read("data", annotator="three")


def test_urls_are_fetched_only_on_request_and_their_secrets_stay_out():
    picture("site/a.jpg")
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory="site")) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        export(
            {"image": f"http://127.0.0.1:{server.server_port}/a.jpg?token=hunter2", "spans": [RECT]}
        )
        refusal = cli("convert", "prodigy", "coco", "data", status=1).stderr
        assert ("--download" in refusal, requests) == (True, [])
        printed = cli("convert", "prodigy", "coco", "data", "--download").output
        server.shutdown()
    assert boxes(annot.read("coco")) == [("a.jpg", "fox", 20, 30, 80, 70)]
    assert "hunter2" not in refusal + printed + text("coco/annotations/instances_default.json")


def test_written_tasks_are_pre_annotated_and_unanswered():
    picture("data/a.jpg")
    export(
        {
            "image": "a.jpg",
            "spans": [RECT],
            "answer": "accept",
            "_input_hash": 1,
            "_task_hash": 2,
            "meta": {"shop": 4},
        }
    )
    annot.convert("data", "out", "prodigy")
    assert json.loads(text("out/default.jsonl")) == {
        "image": "images/default/a.jpg",
        "meta": {"file": "a.jpg", "shop": 4},
        "width": 200,
        "height": 100,
        "spans": [
            RECT | {"type": "rect", "x": 20, "y": 30, "width": 60, "height": 40, "center": [50, 50]}
        ],
    }


def test_bad_lines_are_listed():
    put("a.jsonl", '{"image": "a.jpg", "spans": []}\n\n{"image": \n{"spans": []}\n')
    assert [line for _, line, _ in errors_of("a.jsonl")] == [3, 4]


def test_an_empty_split_is_reported_and_a_list_is_named_as_one():
    export({"image": "a.jpg", "spans": [RECT]})
    put("data/val.jsonl", "")
    assert codes(annot.read("data"))["file-not-read"] == 1
    put("data/val.jsonl", [{"image": "b.jpg", "spans": []}])
    assert "name it .json" in errors_of("data")[0][2]
