import json
from pathlib import Path

import pytest

import annot
from tests.faults import FAULTS, FOX, OWL
from tests.support import boxes, cli, cli_json, codes, put, text


def test_each_kind_of_fault_is_found_with_its_fix(faulty_labels):
    right, faulty, found = faulty_labels
    suspects = annot.audit(faulty, found).to_dict()["suspects"]
    assert {each["image"]: each["fault"] for each in suspects} == {
        path: kind for path, (kind, _) in FAULTS.items()
    }
    owl = {"label": "owl", "xyxy": list(OWL.box.xyxy)}
    assert [each["fix"] for each in sorted(suspects, key=lambda each: each["image"])] == [
        owl,
        owl,
        owl,
        None,
    ]
    assert annot.audit(right, found).suspects == []


def test_the_queue_goes_out_and_its_answers_come_back(faulty_labels):
    right, faulty, found = faulty_labels
    annot.write(faulty, "data", "coco")
    annot.write(found, "found", "yolo")
    assert (
        cli_json("audit", "data", "found", "-o", "queue", "--to", "prodigy")["queue"]["images"] == 4
    )
    tasks = [json.loads(line) for line in text("queue/default.jsonl").splitlines()]
    assert "add owl at 100,10,150,90" in [task["meta"]["audit"] for task in tasks]
    spans = [{"label": a.label, "points": [a.box.xyxy[:2], a.box.xyxy[2:]]} for a in (FOX, OWL)]
    put(
        "queue/default.jsonl",
        "\n".join(json.dumps(task | {"spans": spans, "answer": "accept"}) for task in tasks),
    )
    cli("merge", "data", "queue", "--update", "-o", "fixed")
    fixed = annot.read("fixed")
    assert boxes(fixed) == boxes(right)
    assert all(sample.annotations[0].occluded for sample in fixed)


def test_the_train_split_is_left_out_unless_there_is_no_other(faulty_labels):
    _, faulty, found = faulty_labels
    half = annot.audit(faulty.with_images(split=["train", "val"] * 15), found).paired
    assert (half.truth.splits, codes(half)) == (["val"], {"training-left-out": 15})
    whole = annot.audit(faulty.with_images(split=["train"] * 30), found).paired
    assert (len(whole.truth), codes(whole)) == (30, {"trained-on": 30})


def test_the_images_that_a_run_trained_on_are_left_out_in_any_format(run, blocks):
    for sample in blocks.select_split("val"):  # else they are the very files that it trained on
        put(f"data/{sample.path}", sample.file.read_bytes() + b"another")
    files = [Path("data", s.path).absolute() if s.split == "val" else s.file for s in blocks]
    annot.write(blocks.with_images(split=None, file=list(map(str, files))), "coco", "coco")
    cli("predict", run.path, "coco", "-o", "found", "--to", "yolo")
    assert cli_json("audit", "coco", "found")["images"] == 4
    assert cli_json("audit", "coco", "found", "--include-training")["images"] == 8
    with pytest.raises(annot.DataError, match="trained on all of these images"):
        annot.audit(blocks, annot.predict(run, blocks, split="train"))
    assert codes(annot.audit(run).paired) == {}


def test_a_weak_model_is_called_that(faulty_labels):
    _, faulty, found = faulty_labels
    astray = found.with_boxes(found.boxes("xyxy") / 4, "xyxy")
    assert "weak-model" in codes(annot.audit(faulty, astray).paired)


def test_folds_predict_each_image_with_a_model_that_never_saw_it(blocks, tiny_detr, monkeypatch):
    from annot.trainers.training import cross_validation

    seen, train, predict = [], cross_validation.train, cross_validation.predict
    monkeypatch.setattr(
        cross_validation,
        "train",
        lambda d, *a, **k: (seen.append({s.path for s in d}), train(d, *a, **k))[1],
    )
    monkeypatch.setattr(
        cross_validation,
        "predict",
        lambda r, d, **k: (seen.append({s.path for s in d}), predict(r, d, **k))[1],
    )
    annot.write(blocks, "data", "coco")
    result = cli_json(
        "audit",
        "data",
        "--folds",
        2,
        "--model",
        tiny_detr,
        "--epochs",
        1,
        "--save-predictions",
        "found",
    )
    assert (result["images"], Path("found/annot.json").exists()) == (8, True)
    assert {each["code"] for each in result["findings"]} <= {"weak-model"}
    assert (seen[0], seen[2]) == (seen[3], seen[1])
    assert seen[0].isdisjoint(seen[1])
