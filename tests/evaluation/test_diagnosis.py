"""Gains, VOC AP, confusion and comparison."""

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
    ("truth", "found"),
    [
        ("coco-val2014-results/gts", "coco-val2014-results/cocoapi_results.json"),
        ("voc100-multiformat/gts/coco_format_v1", "voc100-multiformat/dets"),
    ],
)
def test_totals_and_gains_are_hotcocos(shared, truth, found):
    result = annot.evaluate(shared / "data" / truth, shared / "data" / found, threshold=0)
    ours, theirs = result.to_dict(), evaluator_for(result.paired).tide_errors()
    assert ours["errors"] == {name: theirs["counts"][key] for name, key in TIDE.items()}
    # hotcoco gains nothing from a class that is missed whole.
    truth, verdicts = result.paired.truth, result.true.verdicts
    present = set(truth.category_ids[verdicts != Verdict.IGNORED])
    aimed_at = set(truth.category_ids[~np.isin(verdicts, (Verdict.IGNORED, Verdict.MISSED))])
    theirs["delta_ap"]["Miss"] += len(present - aimed_at) / len(present)
    assert ours["gains"] == pytest.approx(
        {name: theirs["delta_ap"][key] for name, key in TIDE.items()}, abs=1e-4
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
    found = dataset(
        box("fox", 400, 0.95), box("fox", 0, 0.9), box("fox", 5, 0.8), box("fox", 200, 0.7)
    )
    # Ranked without the excused one: hit, duplicate, hit. So (1 + 2/3) / 2.
    assert annot.evaluate(truth, found).to_dict()["voc_AP50"] == pytest.approx(5 / 6)


def test_the_confusion_matrix_and_thresholds():
    truth = dataset(box("fox", 0), box("fox", 200), box("fox", 400), box("owl", 600))
    found = dataset(
        box("fox", 0, 0.9), box("owl", 200, 0.8), box("owl", 600, 0.6), box("fox", 900, 0.5)
    )
    result = annot.evaluate(truth, found, threshold=0)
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
        found = (
            replace(s, annotations=[box("fox", 0, 0.9)] * (i in right))
            for i, s in enumerate(samples)
        )
        annot.write(Dataset.from_samples(found), name, "coco")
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
