import json
from pathlib import Path

import pytest

import annot
from annot import errors
from annot.differences.changes import format_instruction
from tests.faults import FAULTS, FOX, OWL
from tests.support import boxes, cli, cli_json, codes, put, text


def as_json(document):
    return json.loads(json.dumps(document))


def lines(path):
    return text(path).splitlines()


def test_each_kind_of_fault_is_found_with_its_fix(faulty_labels):
    right, faulty, predictions = faulty_labels
    suspects = annot.audit(faulty, predictions).to_dict()["suspects"]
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
    assert annot.audit(right, predictions).suspects == []


def test_the_queue_goes_out_and_its_answers_come_back(faulty_labels):
    right, faulty, predictions = faulty_labels
    annot.write(faulty, "data", "coco")
    annot.write(predictions, "predictions", "yolo")
    assert (
        cli_json("audit", "data", "predictions", "-o", "queue", "--to", "prodigy")["queue"][
            "images"
        ]
        == 4
    )
    tasks = [json.loads(line) for line in lines("queue/default.jsonl")]
    assert "add owl 100,10,150,90" in [task["meta"]["audit"] for task in tasks]
    spans = [{"label": a.label, "points": [a.box.xyxy[:2], a.box.xyxy[2:]]} for a in (FOX, OWL)]
    put(
        "queue/default.jsonl",
        "\n".join(json.dumps(task | {"spans": spans, "answer": "accept"}) for task in tasks),
    )
    cli("merge", "data", "queue", "--update", "-o", "fixed")
    fixed = annot.read("fixed")
    assert boxes(fixed) == boxes(right)
    assert all(sample.annotations[0].occluded for sample in fixed)


def test_a_label_studio_queue_is_still_to_do_and_shows_its_doubts(faulty_labels):
    _, faulty, predictions = faulty_labels
    annot.audit(faulty, predictions, out="queue", to="labelstudio")
    tasks = json.loads(text("queue/default.json"))
    assert [(task.get("annotations"), len(task["predictions"])) for task in tasks] == [
        (None, 1)
    ] * 4
    assert 'value="$audit"' in text("queue/label_config.xml")
    assert boxes(annot.merge(faulty, "queue", update=True)) == boxes(faulty)


def test_the_train_split_is_left_out_unless_there_is_no_other(faulty_labels):
    _, faulty, predictions = faulty_labels
    half = annot.audit(faulty.with_images(split=["train", "val"] * 15), predictions).aligned
    assert (half.truth.splits, codes(half)) == (["val"], {"training-left-out": 15})
    whole = annot.audit(faulty.with_images(split=["train"] * 30), predictions).aligned
    assert (len(whole.truth), codes(whole)) == (30, {"trained-on": 30})


def test_the_images_that_a_run_trained_on_are_left_out_in_any_format(run, blocks):
    for sample in blocks.select_split("val"):  # else they are the very files that it trained on
        put(f"data/{sample.path}", sample.file.read_bytes() + b"another")
    files = [Path("data", s.path).absolute() if s.split == "val" else s.file for s in blocks]
    annot.write(blocks.with_images(split=None, file=list(map(str, files))), "coco", "coco")
    cli("predict", run.path, "coco", "-o", "predictions", "--to", "yolo")
    assert cli_json("audit", "coco", "predictions")["images"] == 4
    assert cli_json("audit", "coco", "predictions", "--include-training")["images"] == 8
    with pytest.raises(annot.DataError, match="trained on all of these images"):
        annot.audit(blocks, annot.predict(run, blocks, split="train"))
    assert codes(annot.audit(run).aligned) == {}


def test_a_weak_model_is_called_that(faulty_labels):
    _, faulty, predictions = faulty_labels
    misplaced = predictions.with_boxes(predictions.boxes("xyxy") / 4, "xyxy")
    assert "weak-model" in codes(annot.audit(faulty, misplaced).aligned)


def test_folds_predict_each_image_with_a_model_that_never_saw_it(blocks, tiny_detr, monkeypatch):
    from annot.trainers.training import cross_validation

    trained_on, predicted_on = [], []
    train, predict = cross_validation.train, cross_validation.predict

    def recording_train(data, *arguments, **options):
        trained_on.append({sample.path for sample in data})
        return train(data, *arguments, **options)

    def recording_predict(model, data, **options):
        predicted_on.append({sample.path for sample in data})
        return predict(model, data, **options)

    monkeypatch.setattr(cross_validation, "train", recording_train)
    monkeypatch.setattr(cross_validation, "predict", recording_predict)
    annot.write(blocks, "data", "coco")
    flags = ["--folds", 2, "--model", tiny_detr, "--epochs", 1, "--save-predictions", "saved"]
    result = cli_json("audit", "data", *flags)
    assert (result["images"], Path("saved/annot.json").exists()) == (8, True)
    assert {each["code"] for each in result["findings"]} <= {"weak-model"}
    assert trained_on == predicted_on[::-1]
    assert trained_on[0].isdisjoint(predicted_on[0])

    audit = annot.audit("data", folds=2, model=tiny_detr, epochs=1, save_predictions="again")
    assert as_json(audit.to_dict()) == result
    assert boxes(audit.fold_predictions) == boxes(annot.read("again"))
    assert len(audit.fold_predictions) == 8


def test_the_command_and_the_function_give_the_same_document(faulty_labels):
    _, faulty, predictions = faulty_labels
    annot.write(faulty, "data", "coco")
    annot.write(predictions, "predictions", "yolo")
    flags = ["--min-score", 0.5, "-o", "queue", "--to", "voc", "--images", "none"]
    printed = cli_json("audit", "data", "predictions", *flags)
    options = {"min_score": 0.5, "out": "queue", "to": "voc", "images": "none"}
    audit = annot.audit("data", "predictions", **options, force=True)
    assert as_json(audit.to_dict()) == printed
    assert printed["queue"]["images"] == len(annot.read("queue")) == len(audit.suspects) > 0
    assert audit.next_score < 0.5 <= audit.suspects[-1].score


def test_fixes_are_the_changes_that_diff_finds_once_they_are_made(faulty_labels):
    right, faulty, predictions = faulty_labels
    fixes = sorted(annot.audit(faulty, predictions).fixes, key=lambda each: each["image"])
    assert [each["action"] for each in fixes] == ["added", "relabelled", "moved", "removed"]
    # To diff, a box that moved this far is one removed and one added.
    changes = [each for each in annot.diff(faulty, right).changes if each["image"] != "2.jpg"]
    assert changes == [each for each in fixes if each["image"] != "2.jpg"]
    assert list(map(format_instruction, fixes)) == [
        "add owl 100,10,150,90",
        "relabel fox 100,10,150,90 as owl",
        "move owl 125,10,175,90 to 100,10,150,90",
        "remove owl 155,20,195,80",
    ]


def test_a_queue_in_the_format_of_the_data_also_says_what_is_in_doubt(faulty_labels):
    _, faulty, predictions = faulty_labels
    annot.write(faulty, "data", "prodigy")
    answers = [json.loads(line) | {"answer": "accept"} for line in lines("data/default.jsonl")]
    put("data/default.jsonl", "\n".join(map(json.dumps, answers)))
    annot.audit("data", predictions, out="queue")
    assert ["audit" in json.loads(line)["meta"] for line in lines("queue/default.jsonl")] == [
        True
    ] * 4


def test_a_loss_in_the_queue_is_printed_once(faulty_labels):
    right, faulty, predictions = faulty_labels
    for name, dataset in (("right", right), ("data", faulty), ("predictions", predictions)):
        annot.write(dataset, name, "annot")
    printed = cli("audit", "data", "predictions", "-o", "queue", "--to", "yolo").output
    assert (printed.count("occluded"), "Wrote yolo to queue: 4 images" in printed) == (1, True)
    assert "no queue was written" in cli("audit", "right", "predictions", "-o", "none").stdout


def test_a_run_serves_as_the_predictions(run, blocks):
    expected = annot.audit(run, min_score=0).to_dict()["suspects"]
    for given in (run, run.path):
        audit = annot.audit(blocks, given, min_score=0)
        assert audit.aligned.truth.splits == ["val"]
        assert [each.score for each in audit.suspects] == pytest.approx(
            [each["score"] for each in expected], abs=1e-4
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"predictions": "data", "folds": 2}, "either predictions, or --folds"),
        ({"predictions": "data", "epochs": 2}, "either predictions, or --folds"),
        ({"predictions": "data", "save_predictions": "saved"}, "either predictions, or --folds"),
        ({"folds": 2, "save_predictions": "out/saved", "out": "out"}, "separate folders"),
        ({"folds": 2, "out": "out", "to": "nonsense"}, "nonsense"),
        ({"predictions": "data", "min_score": 20}, "from 0 to 1"),
        ({"folds": 0}, "folds must be from 2"),
    ],
)
def test_a_wrong_call_is_refused(small, options, message):
    annot.write(small, "data", "coco")
    with pytest.raises(annot.UsageError, match=message):
        annot.audit("data", **options)


def test_an_unsafe_folder_is_refused_before_any_training(small, monkeypatch):
    from annot.trainers.training import cross_validation

    monkeypatch.delattr(cross_validation, "train")
    annot.write(small, "data", "coco")
    for folder in ("out", "save_predictions"):
        with pytest.raises(annot.OutputError, match="holds the source"):
            annot.audit(annot.read("data"), folds=2, force=True, **{folder: "data"})


def test_folds_without_torch_give_the_install_line(small, monkeypatch):
    monkeypatch.setitem(errors.EXTRAS, "train", ("a_package_that_is_missing",))
    with pytest.raises(annot.SetupError, match=r"annot-toolkit\[train\]"):
        annot.audit(small, folds=2)
