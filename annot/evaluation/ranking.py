"""Precision and recall down a list of predictions, from the highest score to the lowest."""

from typing import NamedTuple

import numpy as np

from annot.arrays import Floats, Ints, Mask, grouping_order, is_first_occurrence
from annot.evaluation.alignment import AlignedDatasets
from annot.matching import MATCH_IOU, Overlaps
from annot.schema.classes import class_counts

RECALL_LEVELS = np.linspace(0, 1, 101)
# Where no prediction is right, every threshold is as good as any other.
_THRESHOLD_WITHOUT_HITS = 0.5
# F1 is rounded to these decimals, so that float error does not decide between equal values.
_F1_DECIMALS = 12
_EPSILON = 1e-12


class BestF1(NamedTuple):
    f1: float
    threshold: float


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
        return np.asarray(np.append(envelope, 0)[np.searchsorted(recall, RECALL_LEVELS)])

    def area(self) -> float:
        """AP over all points, as in VOC from 2010 on."""
        return float(self._envelope().sum() / max(self.true_boxes, 1))

    def operating_points(self) -> tuple[Floats, Floats, Floats]:
        """Threshold, precision and recall after each distinct score.

        A threshold lies halfway between the last prediction that it keeps and the next.
        """
        last = np.flatnonzero(np.diff(self.scores, append=-1))
        following = np.minimum(last + 1, len(self.scores) - 1)
        thresholds = (self.scores[last] + self.scores[following]) / 2
        correct = self.hits.cumsum()[last]
        return thresholds, correct / (last + 1), correct / max(self.true_boxes, 1)

    def best_f1(self) -> BestF1:
        """Of several thresholds with the same F1, the highest."""
        if not self.hits.any():
            return BestF1(0.0, _THRESHOLD_WITHOUT_HITS)
        thresholds, precision, recall = self.operating_points()
        f1 = (2 * precision * recall / np.maximum(precision + recall, _EPSILON)).round(_F1_DECIMALS)
        return BestF1(float(f1.max()), float(thresholds[f1.argmax()]))

    def rates_at(self, threshold: float) -> dict[str, float | None]:
        """Precision, recall and F1. Without a prediction or a true box, one of them is None."""
        kept = int(np.count_nonzero(self.scores >= threshold))
        correct = int(self.hits[:kept].sum())
        return {
            "precision": correct / kept if kept else None,
            "recall": correct / self.true_boxes if self.true_boxes else None,
            "F1": 2 * correct / max(kept + self.true_boxes, 1),
        }


class Ranking:
    """Predictions in falling order of score. Masks are given in the order of their dataset."""

    def __init__(
        self, scores: Floats, classes: Ints, class_count: int, order: Ints | None = None
    ) -> None:
        self._scores = scores
        self._class_count = class_count
        self.order = np.argsort(-scores, kind="stable") if order is None else order
        by_class = self.order[grouping_order(classes[self.order])]
        ends = np.bincount(classes, minlength=class_count).cumsum()
        self._class_rows = np.split(by_class, ends[:-1])

    def with_classes(self, classes: Ints) -> Ranking:
        return Ranking(self._scores, classes, self._class_count, self.order)

    def curve(self, hits: Mask, kept: Mask, true_boxes: int, rows: Ints | None = None) -> Curve:
        rows = self.order if rows is None else rows
        rows = rows[kept[rows]]
        return Curve(self._scores[rows], hits[rows], true_boxes)

    def class_curves(self, hits: Mask, kept: Mask, true_boxes: Ints) -> list[Curve]:
        return [
            self.curve(hits, kept, count, rows)
            for count, rows in zip(true_boxes.tolist(), self._class_rows)
        ]


def voc_ap50(aligned: AlignedDatasets, overlaps: Overlaps, ranking: Ranking) -> list[float | None]:
    """For each class. Unlike in COCO, a prediction tries only the box that it overlaps most."""
    truth, predictions = aligned.truth, aligned.predictions
    same_class = predictions.category_ids[overlaps.first] == truth.category_ids[overlaps.second]
    best = overlaps.best_per_first(same_class & (overlaps.ious >= MATCH_IOU))
    targets = np.full(len(predictions.annotations), -1)
    targets[overlaps.first[best]] = overlaps.second[best]
    with_target = ranking.order[targets[ranking.order] >= 0]
    hits = np.zeros(len(targets), bool)
    hits[with_target[is_first_occurrence(targets[with_target])]] = True
    ignored = truth.has("difficult") | truth.has("crowd")
    on_ignored = np.append(ignored, False)[targets]  # -1 reads the appended value
    curves = ranking.class_curves(hits, ~on_ignored, class_counts(truth, ~ignored))
    return [curve.area() if curve.true_boxes else None for curve in curves]
