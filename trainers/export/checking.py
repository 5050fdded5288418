"""Measuring a model on labelled images, and whether two forms of it find the same."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from annot.converters.joining.names import find_class_rows
from annot.errors import DataError
from annot.evaluation.api import evaluate
from annot.logs import findings_not_logged
from annot.schema.box_formats import box_iou
from annot.schema.dataset import Dataset
from annot.trainers.models.info import SCORE_FLOOR
from annot.trainers.prediction.datasets import as_dataset
from annot.trainers.prediction.found import Found
from annot.trainers.prediction.runner import Backend, ModelRunner

# An image's best boxes are compared: those above the threshold, and at least this many.
_MIN_COMPARED = 3
# Two boxes of a class are the same if they overlap this much, and their scores are this close.
_SAME_IOU, _SAME_SCORE = 0.9, 0.05
# Boxes without area overlap nothing, so all are widened by this share of the image.
_WIDENING = 0.002


@dataclass(frozen=True)
class Measurement:
    """`AP` is None without labels of the model's classes.

    `milliseconds` are for an image, from its file to its boxes.

    `same_boxes` is the share of the original's best boxes that this form finds too, or the other
    way round if that is less.
    """

    AP: float | None
    milliseconds: float
    same_boxes: float


class Trial(NamedTuple):
    measurement: Measurement
    found: list[Found]


def measure(backend: Backend, images: Dataset, original: Trial | None = None) -> Trial:
    runner = ModelRunner(backend)
    runner.detect_dataset(images[:2])  # the first images also set things up
    began = time.perf_counter()
    by_row = runner.detect_dataset(images)
    seconds = time.perf_counter() - began
    if not by_row:
        raise DataError("None of the images can be decoded.")
    truth, found = images.select_images(np.array(list(by_row))), list(by_row.values())
    ap = None
    if len(truth.annotations) and any(
        row is not None for row in find_class_rows(truth.class_names, backend.info.classes)
    ):
        with findings_not_logged():
            predictions = as_dataset(truth, found, backend.info, SCORE_FLOOR)
            ap = evaluate(truth, predictions).metrics["AP"]
    same = 1.0
    if original:
        pairs = (original.found, found), (found, original.found)
        same = min(share_found_again(*pair, backend.info.default_threshold) for pair in pairs)
    return Trial(Measurement(ap, 1000 * seconds / len(found), same), found)


def share_found_again(first: Sequence[Found], second: Sequence[Found], threshold: float) -> float:
    """The share of the best boxes in `first` that are in `second`, image by image."""
    matches: list[bool] = []
    for own, other in zip(first, second):
        count = max(int((own.scores >= threshold).sum()), _MIN_COMPARED)
        best = own.select(np.argsort(-own.scores)[:count])
        same = box_iou(_widened(best)[:, None], _widened(other)) >= _SAME_IOU
        same &= best.labels[:, None] == other.labels
        same &= abs(best.scores[:, None] - other.scores) <= _SAME_SCORE
        matches += np.any(same, axis=1).tolist()
    return float(np.mean(matches)) if matches else 1.0


def _widened(found: Found) -> np.ndarray:
    widened: np.ndarray = found.clipped_boxes() + _WIDENING * np.array([-1, -1, 1, 1])
    return widened
