"""Neighbourhood filters and masks, for arrays whose last two axes are y and x."""

import numpy as np

from annot.arrays import Floats, Mask


def _reduce_window(values: np.ndarray, combine: np.ufunc, radius: int) -> np.ndarray:
    """Each pixel combined with all that are up to `radius` rows and columns from it."""
    height, width = values.shape[-2:]
    padded = values.take(np.arange(-radius, height + radius).clip(0, height - 1), axis=-2)
    values = padded[..., :height, :].copy()
    for shift in range(1, 2 * radius + 1):
        combine(values, padded[..., shift : shift + height, :], out=values)
    padded = values.take(np.arange(-radius, width + radius).clip(0, width - 1), axis=-1)
    values = padded[..., :width].copy()
    for shift in range(1, 2 * radius + 1):
        combine(values, padded[..., shift : shift + width], out=values)
    return np.asarray(values)


def local_mean(values: np.ndarray, radius: int = 1) -> np.ndarray:
    return np.asarray(_reduce_window(values, np.add, radius) / (2 * radius + 1) ** 2)


def local_max(values: np.ndarray, radius: int) -> np.ndarray:
    return _reduce_window(values, np.maximum, radius)


def local_min(values: np.ndarray, radius: int) -> np.ndarray:
    return _reduce_window(values, np.minimum, radius)


def box_mask(xyxy_normalized: Floats, shape_hw: tuple[int, ...]) -> Mask:
    """The pixels in and right next to these boxes."""
    mask = np.zeros(shape_hw, bool)
    # One pixel on each side, and one more at the far edges, which are rounded down.
    margins = np.array([-1, -1, 2, 2])
    corners = xyxy_normalized * np.tile(shape_hw[::-1], 2) + margins
    for x1, y1, x2, y2 in corners.clip(min=0).astype(int).tolist():
        mask[y1:y2, x1:x2] = True
    return mask
