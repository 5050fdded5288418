"""The ids to write: the source's where COCO's tools can take them, else new ones from 1.

Roboflow's category 0 is a parent above the real classes. As a class it would take index 0 in
Python, and not in YOLO or in a model. So unless a box uses it, it is kept in the manifest and goes
back only into COCO.
"""

from itertools import count

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from annot.arrays import Ints
from annot.converters.parsing.values import is_integer_id
from annot.converters.reading.draft import Draft
from annot.notes import Note
from annot.schema.classes import is_parent
from annot.schema.dataset import Dataset
from annot.schema.rows import Category

PARENT_SET_ASIDE = Note(
    "parent-class-dropped", "unused parent category", "left out of the classes", "info"
)
_PARENT_KEY = "parent"
# From 1, and short enough for int64.
_POSITIVE_INTEGER = r"^[1-9][0-9]{0,17}$"


def _fill_missing(given: list[str | None]) -> list[int]:
    taken = [int(key) for key in given if key is not None]
    new_ids = count(max(taken, default=0) + 1)
    return [next(new_ids) if key is None else int(key) for key in given]


def category_ids(dataset: Dataset) -> list[int]:
    given = dataset.categories["source_id"].to_pylist()
    known = [key for key in given if key is not None]
    usable = all(map(is_integer_id, known)) and len(set(known)) == len(known)
    return _fill_missing(given if usable else [None] * len(given))


def image_ids(dataset: Dataset) -> list[int] | list[str]:
    """Kept ids need only be unique in their split. New ones are unique overall."""
    given, splits = (dataset.images[name].to_pylist() for name in ("source_id", "split"))
    known = [pair for pair in zip(given, splits) if pair[0] is not None]
    if len(set(known)) == len(known):
        if all(is_integer_id(key) for key, _ in known):
            return _fill_missing(given)
        if len(known) == len(given):
            return list(given)
    return _fill_missing([None] * len(given))


def kept_annotation_ids(split: Dataset) -> Ints | None:
    """pycocotools counts a match of id 0 as a miss, and fails on ids that are not numbers."""
    given = split.annotations["source_id"]
    if not pc.all(pc.match_substring_regex(given, _POSITIVE_INTEGER).fill_null(False)).as_py():
        return None
    ids = np.asarray(given.cast(pa.int64()))
    return ids if len(np.unique(ids)) == len(ids) else None


def set_parent_aside(draft: Draft) -> None:
    declared = list(draft.classes.declared.values())
    for category in declared:
        if is_parent(category, declared) and not draft.has_boxes_of(category.name):
            draft.classes.undeclare(category.name)
            fields = category.extras.get("coco", {})
            draft.add_extras({_PARENT_KEY: {"name": category.name, "fields": fields}})
            draft.note(PARENT_SET_ASIDE, detail=category.name)


def restore_parent(dataset: Dataset, ids: list[int]) -> Category | None:
    """The parent that was set aside, if it still fits the classes, which have these ids."""
    kept = dataset.manifest.extras.get("coco", {}).get(_PARENT_KEY)
    if not kept or 0 in ids or kept["name"] in dataset.class_names:
        return None
    parent = Category(
        kept["name"], source_id="0", supercategory="none", extras={"coco": kept["fields"]}
    )
    return parent if is_parent(parent, dataset.classes) else None
