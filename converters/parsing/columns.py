"""Whole columns of numbers, from and to text."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from annot.arrays import Floats
from annot.converters.parsing.values import float_or_nan
from annot.schema.rules import DECIMALS


def number_column(values: Sequence[Any]) -> Floats:
    """NaN for what is not a number."""
    with suppress(TypeError, ValueError, OverflowError):
        if (column := np.asarray(values, dtype=np.float64)).ndim == 1:
            return column
    return np.array([float_or_nan(value) for value in values], dtype=np.float64)


def quadruples(rows: Sequence[Any] | Floats) -> Floats:
    """Shape (N, 4), with NaN for what is not four numbers."""
    with suppress(TypeError, ValueError, OverflowError):
        if (table := np.asarray(rows, dtype=np.float64)).shape[1:] == (4,):
            return np.asfortranarray(table)
    whole = (r if isinstance(r, list | tuple) and len(r) == 4 else [None] * 4 for r in rows)
    return number_column([value for row in whole for value in row]).reshape(-1, 4)


def number_texts(values: Floats, decimals: int | None = DECIMALS) -> pa.Array:
    """Numbers as the shortest text that keeps them: 48.0 is "48"."""
    values = values if decimals is None else values.round(decimals)
    whole = values.astype(np.int64)  # which Arrow prints four times as fast
    return pa.array(whole if (whole == values).all() else values + 0.0).cast(pa.string())


def joined(*parts: pa.Array | str) -> pa.Array:
    """Row by row, end to end. A null leaves its row null."""
    return pc.binary_join_element_wise(*parts, "")


def joined_lists(lists: pa.Array, texts: pa.Array, separator: str) -> pa.Array:
    """`texts` has one text for each item of the lists. A null list gives null."""
    offsets = np.append(0, pc.list_value_length(lists).fill_null(0).to_numpy().cumsum())
    nested = pa.ListArray.from_arrays(offsets, texts, mask=lists.is_null())
    return pc.binary_join(nested, separator)
