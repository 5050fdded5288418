"""Telling the box format of a table that does not record it."""

import numpy as np

from annot.arrays import Floats
from annot.errors import AmbiguityError
from annot.schema.box_formats import BoxFormat, box_areas, convert_boxes


def looks_normalized(boxes: Floats) -> bool:
    known = np.count_nonzero(~np.isnan(boxes))
    return bool(np.count_nonzero(boxes <= 1.05) >= 0.95 * known and (boxes % 1 > 0).any())


def guess_box_format(boxes: Floats, sizes_wh: Floats, areas: Floats, name: str) -> BoxFormat:
    """The one reading that fits the image sizes and the stated areas, which may both be NaN."""
    readings = [BoxFormat.XYWH, BoxFormat.XYXY]
    if looks_normalized(boxes):
        readings = [BoxFormat(f"{order}_normalized") for order in ("xywh", "xyxy", "cxcywh")]
    usable = ~np.isnan(boxes).any(axis=1)
    boxes, sizes_wh, areas = boxes[usable], sizes_wh[usable], areas[usable]
    if not boxes[:, :2].any():  # from the origin, the readings coincide
        return readings[0]
    misfit, exact = {}, {}
    for reading in readings:
        xyxy = convert_boxes(boxes, reading, BoxFormat.XYXY, sizes_wh)
        spanned = box_areas(xyxy)
        wrong = (xyxy[:, :2] > xyxy[:, 2:]) | (xyxy[:, :2] < -2) | (xyxy[:, 2:] > sizes_wh + 2)
        misfit[reading] = float((wrong.any(axis=1) | (areas > spanned * 1.1 + 2)).mean())
        exact[reading] = float((np.abs(spanned - areas) <= 0.01 * areas + 1e-6).mean())
    best, second = sorted(readings, key=lambda reading: -exact[reading])[:2]
    if exact[best] == 1 or exact[best] - exact[second] >= 0.5:
        return best
    best, second = sorted(readings, key=lambda reading: misfit[reading])[:2]
    if misfit[best] <= 0.25 and misfit[second] > 3 * misfit[best] and misfit[second] >= 0.05:
        return best
    raise AmbiguityError(
        f"The boxes in {name} could be {best} or {second}, and neither the image sizes nor an area "
        f"column settles it. Pass --box-format {best} or --box-format {second}."
    )
