"""What the overlap of predicted and true boxes says about how a file is meant."""

from typing import NamedTuple, Self

import numpy as np

from annot.arrays import Floats, Ints, concatenated_ranges, is_first_occurrence
from annot.schema.box_formats import BoxFormat, box_iou
from annot.schema.dataset import Dataset

SAME_OBJECT = 0.5
"""The IoU from which a predicted box lies on a true one."""
# Limits on a sample of predicted boxes, and on their pairs with true boxes, which keep it quick.
_MAX_BOXES = 30_000
_MAX_PAIRS = 1_000_000
_CONFIDENT_SCORE = 0.5
# An interpretation beats another with this many boxes in its favour, and this many times the other's.
_MIN_WINS = 2
_MIN_WIN_RATIO = 4
# A box favours an interpretation if that raises its IoU by more than this.
_IOU_MARGIN = 0.1
# So many boxes in its favour are no accident, even if the model is wrong about most others.
_CONCLUSIVE_WINS = 20


class PredictedBoxes(NamedTuple):
    """Predicted boxes. `images` are rows of the truth, or -1."""

    images: Ints
    xyxy: Floats
    scores: Floats

    @classmethod
    def of(cls, predictions: Dataset, images: Ints, rows: Ints) -> Self:
        """These boxes of a dataset. `images` has the truth's row for each of its images."""
        return cls(
            images[predictions.image_ids[rows]],
            predictions.boxes(BoxFormat.XYXY)[rows],
            np.nan_to_num(predictions.scores[rows], nan=1),
        )


def sample_boxes(image_ids: Ints, truth: Dataset) -> Ints:
    """The boxes of as many images as are quickly compared. `image_ids` has the image of each."""
    true_per_image = len(truth.annotations) / max(len(truth), 1)
    limit = min(_MAX_BOXES, _MAX_PAIRS / max(true_per_image, 1))
    known = image_ids[image_ids >= 0]
    images = np.flatnonzero(np.bincount(known))
    step = max(int(np.ceil(len(known) / limit)), 1)
    return np.flatnonzero(np.isin(image_ids, images[::step]))


def nearest_true_boxes(boxes: PredictedBoxes, truth: Dataset) -> tuple[Ints, Floats]:
    """For each box, the true box that it overlaps most, and their IoU; else -1 and 0."""
    counts = np.append(np.diff(truth.offsets), 0)[boxes.images]  # image -1 has no true box
    rows = np.arange(len(counts)).repeat(counts)
    true_rows = concatenated_ranges(truth.offsets[boxes.images], counts)
    ious = np.nan_to_num(box_iou(boxes.xyxy[rows], truth.boxes(BoxFormat.XYXY)[true_rows]))
    touching = np.flatnonzero(ious > 0)
    ranked = touching[np.argsort(-ious[touching], kind="stable")]
    best = ranked[is_first_occurrence(rows[ranked])]
    best_rows, best_ious = np.full(len(counts), -1), np.zeros(len(counts))
    best_rows[rows[best]] = true_rows[best]
    best_ious[rows[best]] = ious[best]
    return best_rows, best_ious


def confident_boxes(image_ids: Ints, scores: Floats) -> Ints:
    """The boxes with a high score, and the best one of each image."""
    ranked = np.argsort(-scores, kind="stable")
    return np.asarray(
        ranked[is_first_occurrence(image_ids[ranked]) | (scores[ranked] >= _CONFIDENT_SCORE)]
    )


def is_clear_majority(wins: int, losses: int) -> bool:
    """Whether the boxes on which two interpretations differ decide for one of them."""
    return wins >= max(_MIN_WINS, _MIN_WIN_RATIO * losses)


def fits_better(ious: Floats, other_ious: Floats) -> bool:
    """Whether one interpretation of some boxes puts them on the truth, and the other does not."""
    wins, losses = _count_closer(ious, other_ious), _count_closer(other_ious, ious)
    mostly_on_truth = bool((ious >= SAME_OBJECT).sum() > len(ious) / 2)
    return is_clear_majority(wins, losses) and (mostly_on_truth or wins >= _CONCLUSIVE_WINS)


def _count_closer(ious: Floats, other_ious: Floats) -> int:
    return int(((ious >= SAME_OBJECT) & (ious > other_ious + _IOU_MARGIN)).sum())


def best_on_each_object(boxes: PredictedBoxes, truth: Dataset) -> tuple[Ints, Ints]:
    """The best-scored box on each true box that has one, whatever its class, and that true box."""
    true_rows, ious = nearest_true_boxes(boxes, truth)
    hits = np.flatnonzero(ious >= SAME_OBJECT)
    ranked = hits[np.argsort(-boxes.scores[hits], kind="stable")]
    best = ranked[is_first_occurrence(true_rows[ranked])]
    return best, true_rows[best]
