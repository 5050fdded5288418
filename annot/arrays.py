"""The types of arrays, and index arithmetic on whole columns."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]


def to_numpy(values: Any) -> NDArray[Any]:
    """An array from a list, an array, or a torch tensor on any device and in any precision."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        if values.is_floating_point() and values.element_size() < 4:  # numpy has no bfloat16
            values = values.float()
    return np.asarray(values)


def concatenated_ranges(starts: Ints, counts: Ints) -> Ints:
    """The ranges of `counts[i]` numbers from `starts[i]`, end to end."""
    shifts: Ints = (starts - counts.cumsum() + counts).repeat(counts)
    return np.arange(len(shifts)) + shifts


def grouping_order(keys: Ints) -> Ints:
    """A stable sort of numbers from 0. numpy sorts narrow integers in linear time."""
    return keys.astype(np.min_scalar_type(keys.max(initial=0))).argsort(kind="stable")


def is_first_occurrence(keys: Ints) -> Mask:
    """Where each key, a number from 0, occurs for the first time."""
    positions = np.arange(len(keys))
    earliest = np.full(keys.max(initial=0) + 1, len(keys))
    np.minimum.at(earliest, keys, positions)
    return np.asarray(earliest[keys] == positions)
