"""The ids to write: the source's where COCO's tools can take them, else new ones from 1."""

from itertools import count

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from annot.arrays import Ints
from annot.converters.parsing.values import is_integer
from annot.schema.dataset import Dataset


def _filled(given: list[str | None]) -> list[int]:
    taken = [int(key) for key in given if key is not None]
    fresh = count(max(taken, default=0) + 1)
    return [next(fresh) if key is None else int(key) for key in given]


def category_ids(dataset: Dataset) -> list[int]:
    given = dataset.categories["source_id"].to_pylist()
    known = [key for key in given if key is not None]
    usable = all(map(is_integer, known)) and len(set(known)) == len(known)
    return _filled(given if usable else [None] * len(given))


def image_ids(dataset: Dataset) -> list[int] | list[str]:
    """Kept ids need only be unique in their split. New ones are unique overall."""
    given, splits = (dataset.images[name].to_pylist() for name in ("source_id", "split"))
    known = [pair for pair in zip(given, splits) if pair[0] is not None]
    if len(set(known)) == len(known):
        if all(is_integer(key) for key, _ in known):
            return _filled(given)
        if len(known) == len(given):
            return list(given)
    return _filled([None] * len(given))


def kept_annotation_ids(split: Dataset) -> Ints | None:
    """pycocotools counts a match of id 0 as a miss, and fails on ids that are not numbers."""
    given = split.annotations["source_id"]
    if not pc.all(pc.match_substring_regex(given, r"^[1-9][0-9]{0,17}$").fill_null(False)).as_py():
        return None
    ids = np.asarray(given.cast(pa.int64()))
    return ids if len(np.unique(ids)) == len(ids) else None
