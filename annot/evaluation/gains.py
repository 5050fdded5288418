"""The AP50 that mending each type of mistake would gain, after TIDE."""

import numpy as np

from annot.arrays import Mask
from annot.evaluation.pairing import Pair
from annot.evaluation.ranking import Ranking
from annot.evaluation.verdicts import MISTAKES, Side, Verdict, judge_truth
from annot.schema.classes import class_counts


def gains(paired: Pair, predicted: Side, ranking: Ranking) -> dict[Verdict, float]:
    """A wrong class or a bad place becomes correct if its true box is free; other mistakes vanish.

    The gains are each taken alone, so they do not add up to the distance from 1.
    """
    truth, predictions = paired.truth, paired.predictions
    true = judge_truth(paired, predicted, np.ones(len(predicted.verdicts), bool))
    single, kept = true.verdicts != Verdict.IGNORED, predicted.verdicts != Verdict.IGNORED
    hits, present = predicted.verdicts == Verdict.CORRECT, class_counts(truth, single)

    def ap50(ranking: Ranking, hits: Mask, kept: Mask, boxes: Mask) -> float:
        curves = ranking.class_curves(hits, kept, class_counts(truth, boxes))
        # A class whose every box was missed has none left to find once those are taken away.
        values = [
            curve.precisions().mean() if curve.true_boxes else 1.0
            for curve, had in zip(curves, present)
            if had
        ]
        return float(np.mean(values)) if values else 0.0

    def without(kind: Verdict) -> float:
        mended, ranked = np.zeros(len(hits), bool), ranking
        aimed_at = true.verdicts == kind
        if kind in (Verdict.WRONG_CLASS, Verdict.BADLY_PLACED):
            mended[true.partners[aimed_at]] = True
        if kind is Verdict.WRONG_CLASS:
            classes = predictions.category_ids.copy()
            classes[true.partners[aimed_at]] = truth.category_ids[aimed_at]
            ranked = ranking.with_classes(classes)
        boxes = single & ~aimed_at if kind is Verdict.MISSED else single
        return ap50(ranked, hits | mended, kept & (predicted.verdicts != kind) | mended, boxes)

    base = ap50(ranking, hits, kept, single)
    return {kind: max(without(kind) - base, 0) for kind in MISTAKES}
