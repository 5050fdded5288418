"""Spreading 16-bit and floating-point values over 8 bits, so that the scene shows."""

import math

import numpy as np
from PIL import Image

_MOST_SAMPLES = 2_000_000
_VALUES_AT_ONCE = 4_000_000
_TAIL = 0.001
# An extreme value that lies this many times the range of the others away from them is a marker.
_MARKER_GAP = 3
_MOST_MARKERS = 4
_USUAL_MARKERS = (-9999, -32767, -32768, -99999)


def stretched_image(image: Image.Image) -> Image.Image:
    """A grey image of more than 8 bits, in 8."""
    return Image.fromarray(stretched(np.asarray(image)))


def stretched(pixels: np.ndarray, no_data: float | None = None) -> np.ndarray:
    """Shape (height, width, ...) as uint8. All bands share one range, which keeps their balance.

    NaN and `no_data` become black. Outliers are clipped, and have no say in the range.
    """
    height, width = pixels.shape[:2]
    step = math.ceil(math.sqrt(pixels.size / _MOST_SAMPLES))
    values = _measurements(pixels[::step, ::step], no_data)
    if step > 1 and (not len(values) or values.min() == values.max()):
        values = _measurements(
            pixels, no_data
        )  # a few marks on a flat field can lie between samples
    low, high = _scene_range(values)
    result = np.empty(pixels.shape, np.uint8)
    rows = max(1, _VALUES_AT_ONCE // width)
    for top in range(0, height, rows):
        band = pixels[top : top + rows]
        levels = (band.astype(np.float64).clip(low, high) - low) * 255 / (high - low or 1)
        result[top : top + rows] = np.where(_is_missing(band, no_data), 0, levels)
    return result


def _is_missing(pixels: np.ndarray, no_data: float | None) -> np.ndarray:
    missing = np.isnan(pixels)
    if no_data is not None:
        with np.errstate(over="ignore"):
            missing |= pixels == no_data
    return np.asarray(missing)


def _measurements(pixels: np.ndarray, no_data: float | None) -> np.ndarray:
    return np.asarray(pixels[np.isfinite(pixels) & ~_is_missing(pixels, no_data)])


def _scene_range(values: np.ndarray) -> tuple[float, float]:
    """The least and greatest value, but for markers and for hot or dead pixels."""
    if not len(values):
        return 0, 0
    values = _without_markers(np.sort(values).astype(np.float64))
    tail = int(_TAIL * len(values))
    low, high = values[tail], values[-tail - 1]
    if low < high:
        reach = high - low
        values = values[(values >= low - reach) & (values <= high + reach)]
    return float(values[0]), float(values[-1])


def _without_markers(values: np.ndarray) -> np.ndarray:
    """Sorted values without a no-data value that the file does not declare, such as -9999."""
    for _ in range(_MOST_MARKERS):
        above = values[values.searchsorted(values[0], "right") :]
        below = values[: values.searchsorted(values[-1], "left")]
        inner = above[above < values[-1]]
        if _stands_apart(values[0], above):
            values = above
        elif _stands_apart(values[-1], below):
            values = below
        elif _stands_apart(values[0], inner) and _stands_apart(values[-1], inner):
            values = inner
        else:
            break
    return values


def _stands_apart(extreme: float, others: np.ndarray) -> bool:
    if not len(others) or others[0] == others[-1]:
        return False
    gap = max(others[0] - extreme, extreme - others[-1])
    return extreme in _USUAL_MARKERS or bool(gap / _MARKER_GAP > others[-1] - others[0])
