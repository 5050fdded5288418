"""Precision and recall at the threshold that the model is used at, and advice that is true."""

import pytest

import annot
from annot import Annotation, Box, Dataset, Sample
from tests.support import cli, cli_json


def box(label, slot, score=None):
    return Annotation(label, Box(200 * slot, 0, 200 * slot + 100, 100), score=score)


def dataset(**splits):
    samples = (
        Sample(f"{name}.jpg", 9000, 200, objects, split=name) for name, objects in splits.items()
    )
    return Dataset.from_samples(samples)


@pytest.fixture
def eval_command():
    """On val the best threshold is 0.7, and on test 0.2."""
    true = [box("fox", 0), box("fox", 1), box("owl", 2)]
    val = [box("fox", 0, 0.9), box("fox", 1, 0.8), box("fox", 7, 0.6), box("fox", 8, 0.5)]
    test = [box("fox", 0, 0.9), box("fox", 1, 0.4), box("owl", 2, 0.3), box("owl", 9, 0.1)]
    annot.write(dataset(val=true, test=true), "truth", "coco")
    annot.write(
        dataset(val=[*val, box("owl", 2, 0.2), box("owl", 9, 0.2)], test=test),
        "predictions",
        "coco",
    )
    return "eval", "truth", "predictions", "--split", "test"


def rates(row):
    return row["precision"], row["recall"], row["F1"]


def test_test_is_counted_at_the_threshold_of_val(eval_command):
    result = cli_json(*eval_command)
    assert (result["threshold"], result["errors"]["missed"]) == (pytest.approx(0.7), 2)
    assert rates(result) == pytest.approx((1, 1 / 3, 0.5))
    assert [rates(each) for each in result["classes"]] == [(1, 0.5, 2 / 3), (None, 0, 0)]
    assert (
        "(the best F1 on val): precision 1.000, recall 0.333, F1 0.500" in cli(*eval_command).stdout
    )


def test_a_given_threshold_changes_every_rate(eval_command):
    result = cli_json(*eval_command, "--threshold", 0.05)
    assert rates(result) == pytest.approx((0.75, 1, 6 / 7))
    assert [rates(each) for each in result["classes"]] == [(1, 1, 1), (0.5, 1, 2 / 3)]


def test_a_minimum_precision_or_recall_chooses_the_threshold(eval_command):
    assert cli_json(*eval_command, "--min-recall", 0.9)["threshold"] == pytest.approx(0.2)
    assert cli_json(*eval_command, "--min-precision", 0.9)["threshold"] == pytest.approx(0.7)
    assert cli_json(*eval_command, "--min-precision", 0.5)["threshold"] == pytest.approx(0.2)
    assert (
        "Give one of"
        in cli(*eval_command, "--min-recall", 0.9, "--threshold", 0.1, status=2).stderr
    )
    with pytest.raises(annot.DataError, match=r"recall of 0\.9 .* The highest is 0\.500"):
        truth = dataset(test=[box("fox", 0), box("fox", 1)])
        annot.evaluate(truth, dataset(test=[box("fox", 0, 0.9)]), min_recall=0.9)


def test_a_run_is_counted_at_its_own_threshold(tiny_detr, tmp_path):
    from tests import tiny

    data = tiny.blocks(tmp_path, ("train", "val", "test"))
    data = data.select_annotations(
        ~data.in_split("test")[data.image_ids] | (data.category_ids == 0)
    )
    run = annot.train(data, model=tiny_detr, **tiny.OVERFIT | {"epochs": 60})
    result = annot.evaluate(run)
    assert (result.splits, result.threshold) == (["test"], run.threshold)
    assert result.best_f1[1] != run.threshold
    shipped = annot.predict(run, data, split="test")
    assert result.counted.sum() == len(shipped.annotations)


def test_a_class_that_is_never_predicted_leads_the_advice():
    true = [box(name, 10 * row + i) for row, name in enumerate(["a", "b", "c"]) for i in range(10)]
    predictions = [box("b", 0, 0.9), *(Annotation(e.label, e.box, score=0.8) for e in true[1:20])]
    result = annot.evaluate(dataset(test=true), dataset(test=predictions))
    assert result.to_dict()["gains"]["missed"] == pytest.approx(1 / 3)
    assert result.advice[0].startswith("+0.333 AP50 from missed, most often c")


def test_a_weak_model_is_not_set_to_judge_the_labels():
    true = [box("fox", slot) for slot in range(20)]
    predictions = [box("fox", 0, 0.3), *(box("fox", slot, 0.9) for slot in range(20, 40))]
    (line,) = annot.evaluate(dataset(test=true), dataset(test=predictions)).advice
    assert ("too weak to judge labels by" in line, "audit" in line) == (True, False)
