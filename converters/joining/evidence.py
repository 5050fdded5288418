"""What the overlap of predicted and true boxes says about how a file is meant."""

from typing import NamedTuple

import numpy as np

from annot.arrays import Floats, Ints, firsts, spans
from annot.schema.box_formats import BoxFormat, box_iou
from annot.schema.dataset import Dataset

SAME_OBJECT = 0.5
"""The IoU from which a predicted box lies on a true one."""
_MOST_BOXES, _MOST_PAIRS = 30_000, 1_000_000
_CONFIDENT = 0.5
_CLEARLY_CLOSER = 0.1
_BEYOND_CHANCE = 20


class Found(NamedTuple):
    """Predicted boxes. `images` are rows of the truth, or -1."""

    images: Ints
    xyxy: Floats
    scores: Floats

    @classmethod
    def of(cls, predictions: Dataset, images: Ints, rows: Ints) -> "Found":
        """These boxes of a dataset. `images` has the truth's row for each of its images."""
        return cls(
            images[predictions.image_ids[rows]],
            predictions.boxes(BoxFormat.XYXY)[rows],
            np.nan_to_num(predictions.scores[rows], nan=1),
        )


def sample(owners: Ints, truth: Dataset) -> Ints:
    """The boxes of as many images as are quickly compared. `owners` numbers the image of each."""
    true_per_image = len(truth.annotations) / max(len(truth), 1)
    most = min(_MOST_BOXES, _MOST_PAIRS / max(true_per_image, 1))
    images = np.flatnonzero(np.bincount(owners[owners >= 0]))
    step = max(int(np.ceil((owners >= 0).sum() / most)), 1)
    return np.flatnonzero(np.isin(owners, images[::step]))


def nearest(found: Found, truth: Dataset) -> tuple[Ints, Floats]:
    """For each box, the true box that it overlaps most, and their IoU. That is 0 without any."""
    counts = np.append(np.diff(truth.offsets), 0)[found.images]
    mine, theirs = np.arange(len(counts)).repeat(counts), spans(truth.offsets[found.images], counts)
    ious = np.nan_to_num(box_iou(found.xyxy[mine], truth.boxes(BoxFormat.XYXY)[theirs]))
    touching = np.flatnonzero(ious > 0)
    ranked = touching[np.argsort(-ious[touching], kind="stable")]
    best = ranked[firsts(mine[ranked])]
    partners, overlaps = np.full(len(counts), -1), np.zeros(len(counts))
    partners[mine[best]], overlaps[mine[best]] = theirs[best], ious[best]
    return partners, overlaps


def confident(owners: Ints, scores: Floats) -> Ints:
    """The boxes that a model means: those with a high score, and the best one of each image."""
    ranked = np.argsort(-scores, kind="stable")
    return np.asarray(ranked[firsts(owners[ranked]) | (scores[ranked] >= _CONFIDENT)])


def outvotes(wins: int, losses: int) -> bool:
    """Whether the boxes on which two readings differ decide for one. A single box never does."""
    return wins >= max(2, 4 * losses)


def lies_closer(ious: Floats, other_ious: Floats) -> bool:
    """Whether one reading of the same boxes puts them on the truth, and the other does not."""
    wins, losses = (
        int(((mine >= SAME_OBJECT) & (mine > theirs + _CLEARLY_CLOSER)).sum())
        for mine, theirs in ((ious, other_ious), (other_ious, ious))
    )
    mostly_on_truth = 2 * (ious >= SAME_OBJECT).sum() > len(ious)
    return outvotes(wins, losses) and bool(mostly_on_truth or wins >= _BEYOND_CHANCE)


def best_on_each_object(found: Found, truth: Dataset) -> tuple[Ints, Ints]:
    """The best-scored box on each true box that has one, whatever its class, and that true box."""
    partners, ious = nearest(found, truth)
    hits = np.flatnonzero(ious >= SAME_OBJECT)
    ranked = hits[np.argsort(-found.scores[hits], kind="stable")]
    best = ranked[firsts(partners[ranked])]
    return best, partners[best]
