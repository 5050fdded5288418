"""Telling the box format of a table that does not record it."""

import numpy as np

from annot.arrays import Floats
from annot.errors import AmbiguityError
from annot.notes import Note
from annot.schema.box_formats import BoxFormat, box_areas, convert_boxes

GUESSED = Note(
    "box-format-found", "dataset", "whose box format the image sizes or areas settle", "info"
)

# A fraction of the image may pass 1 a little. Boxes are normalized if nearly all their numbers fit.
_MAX_FRACTION = 1.05
_MIN_FRACTION_SHARE = 0.95

# A stated area is the box's own within this share of it, or this many square pixels.
_AREA_RTOL = 0.01
_AREA_ATOL = 1e-6
# Areas settle the format if it matches them all, or a share this much larger than the next one's.
_MIN_AREA_LEAD = 0.5

# A box is impossible if it passes an edge by more pixels than this, or if its stated area, which
# may be a mask's, exceeds its own by this factor and as many square pixels.
_PIXEL_TOLERANCE = 2
_MAX_AREA_FACTOR = 1.1
# Otherwise the share of impossible boxes settles it: the best format must have few of them, and
# the second best must have enough to count, and several times as many.
_MAX_IMPOSSIBLE_OF_BEST = 0.25
_MIN_IMPOSSIBLE_OF_SECOND = 0.05
_MIN_IMPOSSIBLE_RATIO = 3


def looks_normalized(boxes: Floats) -> bool:
    known = np.count_nonzero(~np.isnan(boxes))
    fractions = np.count_nonzero(boxes <= _MAX_FRACTION)
    return bool(fractions >= _MIN_FRACTION_SHARE * known and (boxes % 1 > 0).any())


def guess_box_format(boxes: Floats, sizes_wh: Floats, areas: Floats, name: str) -> BoxFormat:
    """The one format that fits the image sizes and the stated areas, which may both be NaN."""
    best = _best_format(boxes, sizes_wh, areas, name)
    # Areas cannot tell a centre from a corner.
    if (
        best is BoxFormat.XYWH
        and not fits(boxes, best, sizes_wh)
        and fits(boxes, BoxFormat.CXCYWH, sizes_wh)
    ):
        raise _ambiguous(name, BoxFormat.CXCYWH, best)
    return best


def fits(boxes: Floats, box_format: BoxFormat, sizes_wh: Floats) -> bool:
    """Whether hardly any of the boxes is impossible in this format."""
    xyxy = convert_boxes(boxes, box_format, BoxFormat.XYXY, sizes_wh)
    return _share_impossible(xyxy, sizes_wh, np.full(len(xyxy), np.nan)) < _MIN_IMPOSSIBLE_OF_SECOND


def _best_format(boxes: Floats, sizes_wh: Floats, areas: Floats, name: str) -> BoxFormat:
    candidates = [BoxFormat.XYWH, BoxFormat.XYXY]
    if looks_normalized(boxes):
        candidates = [BoxFormat(f"{order}_normalized") for order in ("xywh", "xyxy", "cxcywh")]
    usable = ~np.isnan(boxes).any(axis=1)
    boxes, sizes_wh, areas = boxes[usable], sizes_wh[usable], areas[usable]
    if not boxes[:, :2].any():  # from the origin, the candidates coincide
        return candidates[0]
    impossible: dict[BoxFormat, float] = {}
    same_area: dict[BoxFormat, float] = {}
    for candidate in candidates:
        xyxy = convert_boxes(boxes, candidate, BoxFormat.XYXY, sizes_wh)
        impossible[candidate] = _share_impossible(xyxy, sizes_wh, areas)
        matches = np.abs(box_areas(xyxy) - areas) <= _AREA_RTOL * areas + _AREA_ATOL
        same_area[candidate] = float(matches.mean())
    best, second = sorted(candidates, key=lambda candidate: -same_area[candidate])[:2]
    if same_area[best] == 1 or same_area[best] - same_area[second] >= _MIN_AREA_LEAD:
        return best
    best, second = sorted(candidates, key=lambda candidate: impossible[candidate])[:2]
    if (
        impossible[best] <= _MAX_IMPOSSIBLE_OF_BEST
        and impossible[second] >= _MIN_IMPOSSIBLE_OF_SECOND
        and impossible[second] > _MIN_IMPOSSIBLE_RATIO * impossible[best]
    ):
        return best
    raise _ambiguous(name, best, second)


def _ambiguous(name: str, best: BoxFormat, second: BoxFormat) -> AmbiguityError:
    return AmbiguityError(
        f"The boxes in {name} could be {best} or {second}, and neither the image sizes nor an area "
        f"column settles it. Pass --box-format {best} or --box-format {second}."
    )


def _share_impossible(xyxy: Floats, sizes_wh: Floats, areas: Floats) -> float:
    starts, ends = xyxy[:, :2], xyxy[:, 2:]
    misplaced = (
        (starts > ends) | (starts < -_PIXEL_TOLERANCE) | (ends > sizes_wh + _PIXEL_TOLERANCE)
    )
    too_small = areas > box_areas(xyxy) * _MAX_AREA_FACTOR + _PIXEL_TOLERANCE
    return float((misplaced.any(axis=1) | too_small).mean())
