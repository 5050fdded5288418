"""Facts about a dataset's class list."""

from collections.abc import Sequence

import numpy as np

from annot.schema.box_formats import Ints
from annot.schema.dataset import Dataset
from annot.schema.rows import Category


def class_counts(dataset: Dataset) -> Ints:
    return np.bincount(dataset.category_ids, minlength=len(dataset.categories))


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
