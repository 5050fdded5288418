"""Spreading 16-bit and floating-point values over 8 bits, so that the scene shows."""

import math

import numpy as np

# The range is estimated from a grid of about this many values.
_MAX_SAMPLES = 2_000_000
# This bounds the memory that the conversion through float64 takes.
_VALUES_AT_ONCE = 4_000_000
# This share of the values at each end may be hot or dead pixels.
_OUTLIER_SHARE = 0.001
# An extreme value that lies this many times the range of the others away from them means "no data".
_NO_DATA_GAP = 3
_MAX_NO_DATA_VALUES = 4
_COMMON_NO_DATA_VALUES = (-9999, -32767, -32768, -99999)


def stretch_to_uint8(pixels: np.ndarray, no_data: float | None = None) -> np.ndarray:
    """Shape (height, width, ...) as uint8. All bands share one range, which keeps their balance.

    NaN and `no_data` become black. Outliers are clipped, and have no say in the range.
    """
    height, width = pixels.shape[:2]
    step = math.ceil(math.sqrt(pixels.size / _MAX_SAMPLES))
    values = _valid_values(pixels[::step, ::step], no_data)
    if step > 1 and (not len(values) or values.min() == values.max()):
        # A few marks on a flat field can lie between the samples.
        values = _valid_values(pixels, no_data)
    low, high = _scene_range(values)
    span = high - low if low < high else 1
    result = np.empty(pixels.shape, np.uint8)
    rows = max(1, _VALUES_AT_ONCE // width)
    for top in range(0, height, rows):
        strip = pixels[top : top + rows]
        levels = (strip.astype(np.float64).clip(low, high) - low) * 255 / span
        result[top : top + rows] = np.where(_is_missing(strip, no_data), 0, levels)
    return result


def _is_missing(pixels: np.ndarray, no_data: float | None) -> np.ndarray:
    missing = np.isnan(pixels)
    if no_data is not None:
        with np.errstate(over="ignore"):
            missing |= pixels == no_data
    return np.asarray(missing)


def _valid_values(pixels: np.ndarray, no_data: float | None) -> np.ndarray:
    return np.asarray(pixels[np.isfinite(pixels) & ~_is_missing(pixels, no_data)])


def _scene_range(values: np.ndarray) -> tuple[float, float]:
    """The least and greatest value, but for no-data values and for hot or dead pixels."""
    if not len(values):
        return 0, 0
    values = _without_no_data(np.sort(values).astype(np.float64))
    tail = int(_OUTLIER_SHARE * len(values))
    low, high = values[tail], values[-tail - 1]
    if low < high:  # a value in a tail is an outlier only if it lies far from the rest
        span = high - low
        values = values[(values >= low - span) & (values <= high + span)]
    return float(values[0]), float(values[-1])


def _without_no_data(values: np.ndarray) -> np.ndarray:
    """Sorted values without a no-data value that the file does not declare, such as -9999."""
    for _ in range(_MAX_NO_DATA_VALUES):
        above = values[values.searchsorted(values[0], "right") :]
        below = values[: values.searchsorted(values[-1], "left")]
        inner = above[above < values[-1]]
        if _looks_like_no_data(values[0], above):
            values = above
        elif _looks_like_no_data(values[-1], below):
            values = below
        elif _looks_like_no_data(values[0], inner) and _looks_like_no_data(values[-1], inner):
            values = inner
        else:
            break
    return values


def _looks_like_no_data(extreme: float, others: np.ndarray) -> bool:
    if not len(others) or others[0] == others[-1]:
        return False
    gap = max(others[0] - extreme, extreme - others[-1])
    return extreme in _COMMON_NO_DATA_VALUES or bool(gap / _NO_DATA_GAP > others[-1] - others[0])
