"""The named ways to write a box as four numbers, their conversion, and measures of boxes."""

from enum import StrEnum
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from annot.arrays import Floats, Ints, Mask, to_numpy
from annot.errors import SchemaError
from annot.schema.rules import DECIMALS

# How far an edge can move, in pixels, although nobody has changed the box:
FLOAT_NOISE = 1e-3
"""Through relative coordinates, such as FiftyOne's."""
DECIMAL_ROUNDING = 0.02
"""Through a format with two decimals, which put COCO's x + w up to 0.01 off."""
PIXEL_ROUNDING = 0.51
"""Through a format that holds whole pixels."""
CONVENTION_SHIFT = 2.0
"""Through whole pixels that one program counts from 0 and another from 1, as with VOC."""


class BoxFormat(StrEnum):
    """Order and unit of four numbers. `xywh` starts at the top-left corner, `cxcywh` at the centre.

    Without a suffix the unit is pixels; `normalized` is 0..1 and `1000` is 0..1000 of the image.
    """

    XYXY = "xyxy"
    XYWH = "xywh"
    CXCYWH = "cxcywh"
    YXYX = "yxyx"
    XYXY_NORMALIZED = "xyxy_normalized"
    XYWH_NORMALIZED = "xywh_normalized"
    CXCYWH_NORMALIZED = "cxcywh_normalized"
    YXYX_NORMALIZED = "yxyx_normalized"
    XYXY_1000 = "xyxy_1000"
    XYWH_1000 = "xywh_1000"
    CXCYWH_1000 = "cxcywh_1000"
    YXYX_1000 = "yxyx_1000"

    @classmethod
    def _missing_(cls, value: Any) -> NoReturn:
        raise SchemaError(f"box format must be one of {', '.join(cls)}; got {value!r}")

    @property
    def order(self) -> str:
        return self.value.partition("_")[0]

    @property
    def full_scale(self) -> float | None:
        """The value that spans the whole image; None for pixels."""
        return {"": None, "normalized": 1.0, "1000": 1000.0}[self.value.partition("_")[2]]


def convert_boxes(
    boxes: ArrayLike,
    source: BoxFormat | str,
    target: BoxFormat | str,
    size_wh: ArrayLike | None = None,
) -> Floats:
    """Convert boxes of shape (..., 4). Relative formats need `size_wh`, of shape (2,) or (..., 2)."""
    source, target = BoxFormat(source), BoxFormat(target)
    try:
        values = to_numpy(boxes).astype(np.float64, copy=False)
    except TypeError, ValueError:
        raise SchemaError(f"box must be four numbers; got {boxes!r}") from None
    if values.shape[-1:] != (4,):
        raise SchemaError(f"box must be four numbers; got {boxes!r}")
    if source == target:
        return values.copy(order="K")
    with np.errstate(invalid="ignore", over="ignore"):
        low, high = _corners(values[..., :2], values[..., 2:], source.order)
        if source.full_scale != target.full_scale:
            factor = _pixels_per_unit(source, size_wh) / _pixels_per_unit(target, size_wh)
            low, high = low * factor, high * factor
        result = np.concatenate(_pairs_in_order(low, high, target.order), axis=-1)
        # Adding zero turns -0.0 into 0.0.
        return result if target.full_scale else result.round(DECIMALS) + 0.0


def _corners(first: Floats, second: Floats, order: str) -> tuple[Floats, Floats]:
    match order:
        case "xywh":
            return first, first + second
        case "cxcywh":
            return first - second / 2, first + second / 2
        case "yxyx":
            return first[..., ::-1], second[..., ::-1]
    return first, second


def _pairs_in_order(low: Floats, high: Floats, order: str) -> tuple[Floats, Floats]:
    match order:
        case "xywh":
            return low, high - low
        case "cxcywh":
            return (low + high) / 2, high - low
        case "yxyx":
            return low[..., ::-1], high[..., ::-1]
    return low, high


def _pixels_per_unit(box_format: BoxFormat, size_wh: ArrayLike | None) -> Floats:
    if box_format.full_scale is None:
        return np.ones(2)
    size = np.asarray(size_wh, dtype=np.float64)
    if size.shape[-1:] != (2,) or (size <= 0).any():
        raise SchemaError(f"size_wh must be a width and height for {box_format}; got {size_wh!r}")
    return size / box_format.full_scale


def box_areas(xyxy: Floats) -> Floats:
    return ((xyxy[..., 2] - xyxy[..., 0]) * (xyxy[..., 3] - xyxy[..., 1])).round(DECIMALS)


def reaches_outside(xyxy: Floats, frames_wh: Floats) -> Mask:
    """Where a frame is unknown, only its left and top count."""
    outside = (xyxy[:, :2] < -DECIMAL_ROUNDING) | (xyxy[:, 2:] > frames_wh + DECIMAL_ROUNDING)
    return np.asarray(outside.any(axis=1))


def same_box(first_xyxy: ArrayLike, second_xyxy: ArrayLike, tolerance: ArrayLike) -> Mask:
    """Whether no edge differs by more than `tolerance`. The shapes (..., 4) broadcast."""
    first, second = np.asarray(first_xyxy), np.asarray(second_xyxy)
    same = np.abs(first[..., 0] - second[..., 0]) <= tolerance
    for edge in (1, 2, 3):  # edge by edge, a table of all pairs takes a quarter of the memory
        same &= np.abs(first[..., edge] - second[..., edge]) <= tolerance
    return np.asarray(same)


def shared_areas(first_xyxy: Floats, second_xyxy: Floats) -> Floats:
    """The area of the intersection, box by box. The shapes (..., 4) broadcast against each other."""
    low = np.maximum(first_xyxy[..., :2], second_xyxy[..., :2])
    high = np.minimum(first_xyxy[..., 2:], second_xyxy[..., 2:])
    return np.asarray((high - low).clip(min=0).prod(axis=-1))


def box_iou(first_xyxy: Floats, second_xyxy: Floats) -> Floats:
    """Intersection over union, box by box. The shapes (..., 4) broadcast against each other."""
    shared = shared_areas(first_xyxy, second_xyxy)
    union = box_areas(first_xyxy) + box_areas(second_xyxy) - shared
    return np.asarray(shared / np.maximum(union, 1e-12))


SIZES = ("small", "medium", "large")


def size_classes(areas: Floats) -> Ints:
    """The index into `SIZES`, by COCO's limits."""
    return (areas >= 32**2).astype(np.int64) + (areas >= 96**2)
