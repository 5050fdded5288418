"""The ids to write: the source's where COCO's tools can take them, else new ones from 1.

Roboflow's category 0 is a parent above the real classes. As a class it would take index 0 in
Python, and not in YOLO or in a model. So unless a box uses it, it is kept in the manifest and goes
back only into COCO.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from annot.arrays import Ints, Mask
from annot.converters.parsing.values import fill_missing_ids, is_integer_id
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


def category_ids(dataset: Dataset) -> list[int]:
    given = dataset.categories["source_id"].to_pylist()
    known = [key for key in given if key is not None]
    usable = all(map(is_integer_id, known)) and len(set(known)) == len(known)
    return fill_missing_ids(given if usable else [None] * len(given))


def image_ids(dataset: Dataset) -> list[int] | list[str]:
    """Kept ids need only be unique in their split. New ones are unique overall."""
    given, splits = (dataset.images[name].to_pylist() for name in ("source_id", "split"))
    known = [pair for pair in zip(given, splits) if pair[0] is not None]
    if len(set(known)) == len(known):
        if all(is_integer_id(key) for key, _ in known):
            return fill_missing_ids(given)
        if len(known) == len(given):
            return list(given)
    return fill_missing_ids([None] * len(given))


def annotation_ids(dataset: Dataset) -> tuple[Ints, Mask]:
    """The ids, and the boxes that keep their source's. New ones follow the highest of those.

    pycocotools counts a match of id 0 as a miss, and fails on ids that are not numbers. Kept ids
    need only be unique in their split.
    """
    given = dataset.annotations["source_id"]
    usable = pc.match_substring_regex(given, _POSITIVE_INTEGER).fill_null(False)
    ids = np.asarray(pc.if_else(usable, given, "0").cast(pa.int64())).copy()
    kept = np.zeros(len(ids), bool)
    by_split = [
        np.flatnonzero(dataset.in_split(each)[dataset.image_ids]) for each in dataset.splits
    ]
    for rows in by_split:
        kept[rows[np.unique(ids[rows], return_index=True)[1]]] = True
    kept &= ids > 0
    new = np.concatenate([np.zeros(0, int), *(rows[~kept[rows]] for rows in by_split)])
    ids[new] = ids.max(initial=0) + 1 + np.arange(len(new))
    return ids, kept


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
