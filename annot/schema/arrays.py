"""Index arithmetic on whole columns."""

import numpy as np

from annot.schema.box_formats import Ints


def spans(starts: Ints, counts: Ints) -> Ints:
    """The ranges of `counts[i]` numbers from `starts[i]`, end to end."""
    return np.arange(counts.sum()) + (starts - counts.cumsum() + counts).repeat(counts)


def grouping_order(keys: Ints) -> Ints:
    """A stable sort of numbers from 0. numpy sorts narrow integers in linear time."""
    return keys.astype(np.min_scalar_type(keys.max(initial=0))).argsort(kind="stable")
