"""The AP50 that mending each type of mistake would gain, as TIDE defines it."""

import numpy as np

from annot.analysis.pairing import Pair
from annot.analysis.ranking import class_curves
from annot.analysis.verdicts import MISTAKES, Side, Verdict, judge_truth
from annot.schema.box_formats import Ints, Mask


def gains(paired: Pair, predicted: Side) -> dict[Verdict, float]:
    """A wrong class or a bad place becomes correct if its true box is free; other mistakes vanish.

    The gains are each taken alone, so they do not add up to the distance from 1.
    """
    truth, predictions = paired.truth, paired.predictions
    # In falling order once, so that each sort by class has little to do.
    scores = predictions.annotations["score"].to_numpy()
    order = np.argsort(-scores, kind="stable")
    true = judge_truth(paired, predicted, np.ones(len(scores), bool))
    single, kept = true.verdicts != Verdict.IGNORED, predicted.verdicts != Verdict.IGNORED
    hits = predicted.verdicts == Verdict.CORRECT

    def counts(boxes: Mask) -> Ints:
        return np.bincount(truth.category_ids[boxes], minlength=len(truth.categories))

    def ap50(classes: Ints, hits: Mask, kept: Mask, boxes: Mask) -> float:
        rows = order[kept[order]]
        curves = class_curves(classes[rows], scores[rows], hits[rows], counts(boxes))
        values = [curve.precisions().mean() for curve, had in zip(curves, counts(single)) if had]
        return float(np.mean(values)) if values else 0.0

    base, result = ap50(predictions.category_ids, hits, kept, single), dict[Verdict, float]()
    for kind in MISTAKES:
        classes, mended = predictions.category_ids.copy(), np.zeros(len(scores), bool)
        if kind in (Verdict.WRONG_CLASS, Verdict.BADLY_PLACED):
            aimed_at = true.verdicts == kind
            mended[true.partners[aimed_at]] = True
            classes[true.partners[aimed_at]] = truth.category_ids[aimed_at]
        boxes = single & (true.verdicts != kind) if kind is Verdict.MISSED else single
        result[kind] = max(
            ap50(classes, hits | mended, kept & (predicted.verdicts != kind) | mended, boxes)
            - base,
            0,
        )
    return result
