"""Precision and recall down a list of predictions, from the highest score to the lowest."""

from typing import NamedTuple

import numpy as np

from annot.arrays import Floats, Ints, Mask, firsts, grouping_order
from annot.evaluation.pairing import Pair
from annot.matching import MATCH_IOU, Overlaps
from annot.schema.classes import class_counts

RECALL_LEVELS = np.linspace(0, 1, 101)


class Curve(NamedTuple):
    """The scores in falling order, which of them are hits, and how many true boxes there are."""

    scores: Floats
    hits: Mask
    true_boxes: int

    def _envelope(self) -> Floats:
        """At each hit, the best precision from there on."""
        positions = np.flatnonzero(self.hits)
        precision = np.arange(1, len(positions) + 1) / (positions + 1)
        return np.maximum.accumulate(precision[::-1])[::-1]

    def precisions(self) -> Floats:
        """The best precision at each of COCO's 101 levels of recall."""
        envelope = self._envelope()
        recall = np.arange(1, len(envelope) + 1) / max(self.true_boxes, 1)
        return np.append(envelope, 0)[np.searchsorted(recall, RECALL_LEVELS)]

    def area(self) -> float:
        """AP over all points, as in VOC from 2010 on."""
        return float(self._envelope().sum() / max(self.true_boxes, 1))

    def operating_points(self) -> tuple[Floats, Floats, Floats]:
        """Threshold, precision and recall after each distinct score.

        A threshold lies halfway between the last prediction that it keeps and the next.
        """
        last = np.flatnonzero(np.diff(self.scores, append=-1))
        found, following = self.hits.cumsum()[last], np.minimum(last + 1, len(self.scores) - 1)
        thresholds = (self.scores[last] + self.scores[following]) / 2
        return thresholds, found / (last + 1), found / max(self.true_boxes, 1)

    def best_f1(self) -> tuple[float, float]:
        """The F1 and its threshold."""
        if not self.hits.any():
            return 0.0, 0.5
        thresholds, precision, recall = self.operating_points()
        f1 = _f1(precision, recall).round(12)  # so that the first of equals wins
        return float(f1.max()), float(thresholds[f1.argmax()])

    def at(self, threshold: float) -> dict[str, float | None]:
        """Precision, recall and F1. Without a prediction or a true box, one of them is None."""
        kept = int(np.count_nonzero(self.scores >= threshold))
        found = int(self.hits[:kept].sum())
        return {
            "precision": found / kept if kept else None,
            "recall": found / self.true_boxes if self.true_boxes else None,
            "F1": 2 * found / max(kept + self.true_boxes, 1),
        }


def _f1(precision: Floats, recall: Floats) -> Floats:
    return 2 * precision * recall / np.maximum(precision + recall, 1e-12)


class Ranking:
    """Predictions in falling order of score. Masks are given in the order of their dataset."""

    def __init__(
        self, scores: Floats, classes: Ints, count: int, order: Ints | None = None
    ) -> None:
        self._scores, self._count = scores, count
        self.order = np.argsort(-scores, kind="stable") if order is None else order
        rows = self.order[grouping_order(classes[self.order])]
        self._members = np.split(rows, np.bincount(classes, minlength=count).cumsum()[:-1])

    def with_classes(self, classes: Ints) -> "Ranking":
        return Ranking(self._scores, classes, self._count, self.order)

    def curve(self, hits: Mask, kept: Mask, true_boxes: int, rows: Ints | None = None) -> Curve:
        rows = self.order if rows is None else rows
        rows = rows[kept[rows]]
        return Curve(self._scores[rows], hits[rows], true_boxes)

    def class_curves(self, hits: Mask, kept: Mask, true_boxes: Ints) -> list[Curve]:
        return [self.curve(hits, kept, *each) for each in zip(true_boxes.tolist(), self._members)]


def voc_ap50(paired: Pair, overlaps: Overlaps, ranking: Ranking) -> list[float | None]:
    """For each class. Unlike COCO's, a prediction tries only the box that it overlaps most."""
    truth, predictions = paired.truth, paired.predictions
    same = predictions.category_ids[overlaps.mine] == truth.category_ids[overlaps.theirs]
    best = overlaps.best_of_mine(same & (overlaps.ious >= MATCH_IOU))
    aim = np.full(len(predictions.annotations), -1)
    aim[overlaps.mine[best]] = overlaps.theirs[best]
    excused = truth.has("difficult") | truth.has("crowd")
    aimed = ranking.order[aim[ranking.order] >= 0]
    hits = np.zeros(len(aim), bool)
    hits[aimed[firsts(aim[aimed])]] = True
    curves = ranking.class_curves(
        hits, ~np.append(excused, False)[aim], class_counts(truth, ~excused)
    )
    return [curve.area() if curve.true_boxes else None for curve in curves]
