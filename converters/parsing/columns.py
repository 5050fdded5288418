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


def box_column(rows: Sequence[Any] | Floats) -> Floats:
    """Shape (N, 4), with NaN for what is not four numbers."""
    with suppress(TypeError, ValueError, OverflowError):
        if (table := np.asarray(rows, dtype=np.float64)).shape[1:] == (4,):
            return np.asfortranarray(table)
    flat: list[Any] = []
    for row in rows:
        has_four = isinstance(row, list | tuple) and len(row) == 4
        flat.extend(row if has_four else [None] * 4)
    return number_column(flat).reshape(-1, 4)


def number_texts(values: Floats, decimals: int | None = DECIMALS) -> pa.Array:
    """Numbers as the shortest text that keeps them: 48.0 is "48"."""
    if decimals is not None:
        values = values.round(decimals)
    whole = values.astype(np.int64)  # which Arrow prints four times as fast
    if (whole == values).all():
        return pa.array(whole).cast(pa.string())
    return pa.array(values + 0.0).cast(pa.string())  # adding 0.0 turns -0.0 into 0.0


def concat_texts(*parts: pa.Array | str) -> pa.Array:
    """Row by row, end to end. A null leaves its row null."""
    return pc.binary_join_element_wise(*parts, "")


def join_lists(lists: pa.Array, texts: pa.Array, separator: str) -> pa.Array:
    """`texts` has one text for each item of the lists. A null list gives null."""
    offsets = np.append(0, pc.list_value_length(lists).fill_null(0).to_numpy().cumsum())
    nested = pa.ListArray.from_arrays(offsets, texts, mask=lists.is_null())
    return pc.binary_join(nested, separator)
