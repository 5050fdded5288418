"""Roboflow's category 0, a heading above the real classes.

As a class it would take index 0 in Python, and not in YOLO or in a model. So unless a box uses it,
it is kept in the manifest and goes back only into COCO.
"""

from annot.converters.reading.draft import Draft
from annot.notes import Note
from annot.schema.classes import is_parent
from annot.schema.dataset import Dataset
from annot.schema.rows import Category

SET_ASIDE = Note(
    "parent-class-dropped", "unused parent category", "left out of the classes", "info"
)
_KEY = "parent"


def set_parent_aside(draft: Draft) -> None:
    draft.flush()
    declared = list(draft.declared.values())
    for parent in (category for category in declared if is_parent(category, declared)):
        key = draft.class_id(parent.name)
        if not any((batch["category_id"].to_numpy() == key).any() for batch in draft.batches):
            del draft.declared[parent.name]
            draft.extras[_KEY] = {"name": parent.name, "fields": parent.extras.get("coco", {})}
            draft.notes.add(SET_ASIDE, detail=parent.name)


def parent_set_aside(dataset: Dataset, ids: list[int]) -> Category | None:
    """The heading, unless the classes, which have these ids, have outgrown it."""
    kept = dataset.manifest.extras.get("coco", {}).get(_KEY)
    if not kept or 0 in ids or kept["name"] in dataset.class_names:
        return None
    parent = Category(
        kept["name"], source_id="0", supercategory="none", extras={"coco": kept["fields"]}
    )
    return parent if is_parent(parent, dataset.classes) else None
