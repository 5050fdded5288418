"""What a model found in an image, before it is put into that image's pixels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from annot.arrays import Ints, Mask
from annot.schema.box_formats import box_iou
from annot.trainers.models.info import ModelInfo

# What a checkpoint calls a class number that it does not use.
UNUSED_CLASS = "N/A"


class Found(NamedTuple):
    """Each field has a row for each box. `boxes` is xyxy from 0 to 1, and `labels` are numbers."""

    boxes: NDArray[np.float32]
    labels: Ints
    scores: NDArray[np.float32]

    @classmethod
    def joined(cls, parts: Sequence[Found]) -> Found:
        return cls(*map(np.concatenate, zip(*parts)))

    def select(self, rows: Ints | Mask) -> Found:
        return Found(self.boxes[rows], self.labels[rows], self.scores[rows])

    def usable(self, info: ModelInfo, min_score: float) -> Mask:
        """Boxes that are numbers, score enough, and are of a class that the model names."""
        is_named = [*(name != UNUSED_CLASS for name in info.classes), False]
        named: Mask = np.take(is_named, self.labels, mode="clip")
        return named & (self.scores >= min_score) & np.isfinite(self.boxes).all(axis=1)

    def clipped_boxes(self) -> NDArray[np.float32]:
        """Within the image, and with each corner where it belongs."""
        return np.sort(self.boxes.clip(0, 1).reshape(-1, 2, 2), axis=1).reshape(-1, 4)

    def suppressed(self, iou: float) -> Found:
        """From the best down, without each box that overlaps a better one of its class."""
        boxes = self.boxes.astype(np.float64)
        order = np.argsort(-self.scores, kind="stable")
        kept = np.zeros(len(order), bool)
        for label in np.unique(self.labels):
            rest = order[self.labels[order] == label]
            while len(rest):
                kept[rest[0]] = True
                rest = rest[1:][~(box_iou(boxes[rest[0]], boxes[rest[1:]]) > iou)]
        return self.select(order[kept[order]])
