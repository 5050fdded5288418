import hashlib
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import datasets
import pytest
from datasets import ClassLabel, Features, Image, List, Value

import annot
from tests.support import boxes, load, picture, process, put

FOX = [("a.jpg", "fox", 120, 30, 180, 70)]
FIELDS = {"bbox": List(Value("float32"), 4), "category_id": ClassLabel(names=["owl", "fox"])}


def made_by_datasets(column="objects", as_lists=True, bbox=(120, 30, 60, 40)):
    one = {"bbox": bbox, "category_id": 1}
    objects = {key: [value] for key, value in one.items()} if as_lists else [one]
    kinds = {key: List(kind) for key, kind in FIELDS.items()} if as_lists else List(FIELDS)
    image = {"bytes": picture("x.jpg").read_bytes(), "path": "a.jpg"}
    features = Features({"image": Image(), column: kinds, "label_source": Value("string")})
    return datasets.Dataset.from_dict(
        {"image": [image], column: [objects], "label_source": ["model"]}, features
    )


@pytest.mark.parametrize("column", ["objects", "annotations"])
@pytest.mark.parametrize("as_lists", [True, False])
def test_every_stored_form(column, as_lists):
    rows = made_by_datasets(column, as_lists)
    rows.to_parquet("hub/data/validation-00000-of-00001.parquet")
    datasets.DatasetDict({"validation": rows}).save_to_disk("disk")
    for dataset in (
        annot.read("hub"),
        annot.read("disk"),
        annot.from_hf(datasets.DatasetDict({"validation": rows})),
    ):
        assert (boxes(dataset), dataset.splits, dataset.class_names) == (
            FOX,
            ["val"],
            ("owl", "fox"),
        )
        assert annot.to_hf(dataset)["validation"][0]["label_source"] == "model"


def test_the_box_format_is_inferred_from_the_bounds_or_asked_for():
    assert boxes(annot.from_hf(made_by_datasets(bbox=(120, 30, 180, 70)))) == FOX
    with pytest.raises(annot.AmbiguityError, match="--box-format"):
        annot.from_hf(made_by_datasets(bbox=(10, 10, 40, 40)))


def test_an_imagefolder_with_bare_indices():
    picture("data/train/a.jpg")
    put(
        "data/train/metadata.jsonl",
        json.dumps(
            {"file_name": "a.jpg", "objects": {"bbox": [[120, 30, 60, 40]], "categories": [1]}}
        ),
    )
    assert annot.read("data").class_names == ("class_1",)
    assert boxes(annot.read("data", classes=put("names.txt", "owl\nfox"))) == FOX


def test_to_hf_and_back(small):
    converted = annot.to_hf(small)
    row = converted["train"][0]
    assert (row["image"].size, row["objects"]["bbox"][0]) == ((200, 100), [20, 30, 60, 40])
    assert converted["train"].features["objects"]["category"].feature.names == ["fox", "owl"]
    assert boxes(annot.from_hf(converted)) == boxes(small)


def test_the_hub_through_a_stand_in_on_loopback(tmp_path):
    name = "data/train-00000-of-00001.parquet"
    made_by_datasets().to_parquet(f"repo/{name}")
    content, commit = Path("repo", name).read_bytes(), "a" * 40

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            if "/resolve/" in self.path:
                body = content
            elif "/tree/" in self.path:
                body = json.dumps(
                    [{"type": "file", "path": name, "size": len(content), "oid": "b" * 40}]
                ).encode()
            else:
                body = json.dumps(
                    {"id": "owner/foxes", "sha": commit, "siblings": [{"rfilename": name}]}
                ).encode()
            self.send_response(200 if "owner/foxes" in self.path else 404)
            for key, value in {
                "Content-Length": len(body),
                "X-Repo-Commit": commit,
                "ETag": hashlib.sha256(body).hexdigest(),
            }.items():
                self.send_header(key, value)
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        env = {
            **os.environ,
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path / "home"),
        }
        present, absent = (
            process("convert", "auto", "coco", f"hf://owner/{n}", "-o", n, env=env)
            for n in ("foxes", "none")
        )
        server.shutdown()
    assert present.returncode == 0, present.stderr
    assert load("foxes/annotations/instances_train.json")["annotations"][0]["bbox"] == [
        120,
        30,
        60,
        40,
    ]
    assert (absent.returncode, "could not be fetched" in absent.stderr) == (1, True)
