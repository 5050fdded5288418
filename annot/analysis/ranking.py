"""Precision and recall down a list of predictions, from the highest score to the lowest."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from annot.schema.box_formats import Floats, Ints, Mask

RECALL_LEVELS = np.linspace(0, 1, 101)


class Curve(NamedTuple):
    """The scores in falling order, which of them are hits, and how many true boxes there are."""

    scores: Floats
    hits: Mask
    true_boxes: int

    @classmethod
    def of(cls, scores: Floats, hits: Mask, true_boxes: int) -> "Curve":
        order = np.argsort(-scores, kind="stable")
        return cls(scores[order], hits[order], true_boxes)

    def _envelope(self) -> Floats:
        precision = self.hits.cumsum() / np.arange(1, len(self.hits) + 1)
        return np.maximum.accumulate(precision[::-1])[::-1]

    def precisions(self) -> Floats:
        """The best precision at each of COCO's 101 levels of recall."""
        recall = self.hits.cumsum() / max(self.true_boxes, 1)
        return np.append(self._envelope(), 0)[np.searchsorted(recall, RECALL_LEVELS)]

    def area(self) -> float:
        """AP over all points, as in VOC from 2010 on."""
        return float(self._envelope()[self.hits].sum() / max(self.true_boxes, 1))

    def best_f1(self) -> tuple[float, float]:
        """The F1 and its threshold: halfway between the last prediction it keeps and the next."""
        if not self.hits.any():
            return 0.0, 0.5
        f1 = 2 * self.hits.cumsum() / (np.arange(1, len(self.hits) + 1) + self.true_boxes)
        last = int((f1 * (np.diff(self.scores, append=-1) != 0)).argmax())
        return float(f1[last]), float(self.scores[last : last + 2].mean())


def class_curves(classes: Ints, scores: Floats, hits: Mask, true_boxes: Ints) -> Iterator[Curve]:
    """A curve for each class, whose numbers of true boxes are given."""
    order = np.lexsort((-scores, classes))
    bounds = np.searchsorted(classes[order], np.arange(1, len(true_boxes)))
    for rows, count in zip(np.split(order, bounds), true_boxes.tolist()):
        yield Curve(scores[rows], hits[rows], count)
