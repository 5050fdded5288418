"""Facts about a dataset's class list."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from annot.arrays import Ints, Mask
from annot.errors import UsageError
from annot.findings import list_text
from annot.schema.dataset import Dataset
from annot.schema.rows import Category


def class_counts(dataset: Dataset, among: Mask | slice = slice(None)) -> Ints:
    return np.bincount(dataset.category_ids[among], minlength=len(dataset.categories))


def is_parent(category: Category, classes: Sequence[Category]) -> bool:
    """Whether this is the heading that Roboflow puts above the real classes, as category 0."""
    return (category.source_id, category.supercategory) == ("0", "none") and any(
        other.supercategory == category.name for other in classes if other is not category
    )


def without_parent_class(dataset: Dataset) -> Dataset:
    """Drop Roboflow's heading if no box uses it: as a class it would shift every index by one."""
    classes = dataset.classes
    parents = np.array([is_parent(category, classes) for category in classes], dtype=bool)
    return dataset.select_classes(~parents | (class_counts(dataset) > 0))


def with_keypoints_of(category: Category, other: Category) -> Category:
    """With the other's keypoint names and skeleton, and the COCO fields that go with them."""
    fields = {**other.extras.get("coco", {}), **category.extras.get("coco", {})}
    return replace(
        category,
        keypoint_names=other.keypoint_names,
        skeleton=other.skeleton,
        extras={**category.extras, "coco": fields} if fields else category.extras,
    )


def class_index(dataset: Dataset, name: str) -> int:
    """The class that a user named: exactly, or else in any letter case."""
    if name in dataset.class_names:
        return dataset.class_names.index(name)
    folded = [each.casefold() for each in dataset.class_names]
    if name.casefold() in folded:
        return folded.index(name.casefold())
    raise UsageError(
        f"There is no class {name!r}. The classes are: {list_text(dataset.class_names, 30)}."
    )


def named_classes(dataset: Dataset, names: Sequence[str] | str) -> Mask:
    if isinstance(names, str):
        names = [names]
    indices = [class_index(dataset, name) for name in names]
    return np.isin(np.arange(len(dataset.categories)), indices)
