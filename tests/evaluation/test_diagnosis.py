"""Gains, VOC AP, confusion and comparison."""

import json
from dataclasses import replace

import numpy as np
import pytest

import annot
from annot import Annotation, Box, Dataset, Sample
from annot.evaluation.metrics import evaluator_for
from annot.evaluation.verdicts import Verdict
from tests.support import cli, cli_json

TIDE = {
    "wrong_class": "Cls",
    "badly_placed": "Loc",
    "both": "Both",
    "duplicate": "Dupe",
    "background": "Bkg",
    "missed": "Miss",
}


def dataset(*objects):
    return Dataset.from_samples([Sample("a.jpg", 2000, 200, objects)])


def box(label, x, score=None, **fields):
    return Annotation(label, Box(x, 0, x + 100, 100), score=score, **fields)


@pytest.mark.parametrize(
    ("truth", "predictions"),
    [
        ("coco-val2014-results/gts", "coco-val2014-results/cocoapi_results.json"),
        ("voc100-multiformat/gts/coco_format_v1", "voc100-multiformat/dets"),
    ],
)
def test_totals_and_gains_are_hotcocos(shared, truth, predictions):
    result = annot.evaluate(shared / "data" / truth, shared / "data" / predictions, threshold=0)
    document = result.to_dict()
    reference = evaluator_for(result.aligned).tide_errors()
    assert document["errors"] == {name: reference["counts"][key] for name, key in TIDE.items()}
    # hotcoco gains nothing from a class that is missed whole.
    truth, verdicts = result.aligned.truth, result.true.verdicts
    present = set(truth.category_ids[verdicts != Verdict.IGNORED])
    aimed_at = set(truth.category_ids[~np.isin(verdicts, (Verdict.IGNORED, Verdict.MISSED))])
    reference["delta_ap"]["Miss"] += len(present - aimed_at) / len(present)
    assert document["gains"] == pytest.approx(
        {name: reference["delta_ap"][key] for name, key in TIDE.items()}, abs=1e-4
    )
    curves = [curve.precisions().mean() for curve in result.curves if curve.true_boxes]
    assert np.mean(curves) == pytest.approx(result.metrics["AP50"], abs=1e-4)


def test_voc_ap_excuses_difficult_boxes():
    truth = dataset(
        box("fox", 0),
        box("fox", 200),
        box("fox", 400, difficult=True),
        box("fox", 600, difficult=True),
    )
    predictions = dataset(
        box("fox", 400, 0.95), box("fox", 0, 0.9), box("fox", 5, 0.8), box("fox", 200, 0.7)
    )
    # Ranked without the excused one: hit, duplicate, hit. So (1 + 2/3) / 2.
    assert annot.evaluate(truth, predictions).to_dict()["voc_AP50"] == pytest.approx(5 / 6)


def test_the_confusion_matrix_and_thresholds():
    truth = dataset(box("fox", 0), box("fox", 200), box("fox", 400), box("owl", 600))
    predictions = dataset(
        box("fox", 0, 0.9), box("owl", 200, 0.8), box("owl", 600, 0.6), box("fox", 900, 0.5)
    )
    result = annot.evaluate(truth, predictions, threshold=0)
    assert result.confusion_matrix.tolist() == [[1, 1, 1], [0, 1, 0], [1, 0, 0]]
    assert result.confusions == [("fox", "owl", 1)]
    assert [(each["best_F1"], each["threshold"]) for each in result.to_dict()["classes"]] == [
        pytest.approx((0.5, 0.7)),
        pytest.approx((2 / 3, 0.6)),
    ]
    assert result.sizes["large"].items() >= {"boxes": 4, "found": 2}.items()


def test_against_another_model():
    samples = [Sample(f"{i}.jpg", 2000, 200, [box("fox", 0)]) for i in range(40)]
    annot.write(Dataset.from_samples(samples), "truth", "coco")
    for name, right in (("new", range(1, 36)), ("old", range(12))):
        predictions = (
            replace(s, annotations=[box("fox", 0, 0.9)] if i in right else [])
            for i, s in enumerate(samples)
        )
        annot.write(Dataset.from_samples(predictions), name, "coco")
    result = cli_json("eval", "truth", "new", "--against", "old")["against"]
    change = result["metrics"]["AP"]
    assert 0 < change["low"] < change["change"] == pytest.approx(23 / 40, abs=0.02)
    assert change["change"] < change["high"] < 1
    assert (len(result["better"]), result["worse"]) == (24, {"0.jpg": 1})
    same = cli_json("eval", "truth", "new", "--against", "new")["against"]["metrics"]["AP"]
    assert (same["low"], same["high"]) == (0, 0)
    assert (
        "AP50 from missed, most often fox" in cli("eval", "truth", "old", "--against", "new").stdout
    )


def test_the_command_and_the_function_give_the_same_document():
    annot.write(dataset(box("fox", 0), box("fox", 200), box("fox", 400)), "truth", "coco")
    annot.write(dataset(box("fox", 0, 0.9), box("fox", 200, 0.4)), "new", "coco")
    annot.write(dataset(box("fox", 0, 0.9)), "old", "coco")
    printed = cli_json("eval", "truth", "new", "--against", "old", "--min-recall", 0.3)
    result = annot.evaluate("truth", "new", against="old", min_recall=0.3)
    assert json.loads(json.dumps(result.to_dict())) == printed
    assert result.advice == printed["advice"] != []
    # Of COCO's 101 levels of recall, 67 are reached in place of 34.
    assert result.comparison.metrics["AP"].change == pytest.approx(33 / 101)
    page = annot.report(result).html
    assert ("Against old" in page, "AP50 from missed" in page) == (True, True)
    assert "against" not in annot.evaluate("truth", "new").to_dict()


def test_report_and_compare_take_a_run_or_its_folder(run):
    evaluation = annot.evaluate(run)
    expected = annot.evaluate(run, against=run).comparison
    assert expected.metrics["AP"].other == evaluation.metrics["AP"]
    for two in ((run, run.path), (str(run.path), evaluation), (evaluation, run)):
        assert annot.compare(*two) == expected
    assert annot.report(run.path).html == annot.report(run).html == annot.report(evaluation).html
