"""Precision and recall down a list of predictions, from the highest score to the lowest."""

from typing import NamedTuple

import numpy as np

from annot.schema.arrays import grouping_order
from annot.schema.box_formats import Floats, Ints, Mask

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

    def best_f1(self) -> tuple[float, float]:
        """The F1 and its threshold: halfway between the last prediction it keeps and the next."""
        if not self.hits.any():
            return 0.0, 0.5
        f1 = 2 * self.hits.cumsum() / (np.arange(1, len(self.hits) + 1) + self.true_boxes)
        last = int((f1 * (np.diff(self.scores, append=-1) != 0)).argmax())
        return float(f1[last]), float(self.scores[last : last + 2].mean())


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
