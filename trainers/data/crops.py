"""Where crops lie: most of them around an object, and more often one of a rare class."""

from collections.abc import Iterator

import numpy as np

from annot.arrays import Floats
from annot.trainers.data.views import Views
from annot.trainers.models.base import Target

MIN_CROP_SIDE = 16
"""In patches."""
# Crops grow by this much at a time, as each new shape costs time to set up.
_CROP_SIDE_STEP = 8
# The other crops lie anywhere, and so show the background as it really is.
_ANCHORED_SHARE = 0.7


def draw_views(
    views: Views, pool: np.ndarray, count: int, rng: np.random.Generator
) -> Iterator[tuple[int, bool]]:
    """For each crop, a view of the pool, and whether the crop lies around an object."""
    weights = views.weights(pool)
    for anchored in rng.random(count) < _ANCHORED_SHARE:
        chances = weights / weights.sum() if anchored and weights.any() else None
        yield int(rng.choice(pool, p=chances)), bool(anchored)


def draw_box(views: Views, target: Target, anchored: bool, rng: np.random.Generator) -> Floats:
    """What a crop should hold, as xyxy from 0 to 1: an object, or else a point."""
    if not anchored or not len(target.labels):
        return np.tile(rng.random(2), 2)
    weights = views.class_weights[target.labels.numpy()]
    box: Floats = target.boxes.numpy()[rng.choice(len(weights), p=weights / weights.sum())]
    return box


def crop_side(box: Floats) -> int:
    """That of a crop which holds all of this box, both in patches."""
    longer_side = max(box[2:] - box[:2])
    return max(MIN_CROP_SIDE, int(longer_side // _CROP_SIDE_STEP + 1) * _CROP_SIDE_STEP)


def draw_corner(
    box: Floats, crop_wh: np.ndarray, view_wh: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The crop's top left: from where the box touches its far side to where it touches the near one."""
    corner: np.ndarray = box[:2] + rng.random(2) * (box[2:] - box[:2] - crop_wh)
    return corner.round().clip(0, np.maximum(view_wh - crop_wh, 0)).astype(int)
