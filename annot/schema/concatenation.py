"""Datasets end to end."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from annot.schema import tables
from annot.schema.classes import with_keypoints_of
from annot.schema.dataset import Dataset
from annot.schema.row_tables import category_table
from annot.schema.rows import Category


def concatenated(datasets: Sequence[Dataset]) -> Dataset:
    """Classes are joined by name, and lose an id that is taken. The manifest is the first one's."""
    classes: dict[str, Category] = {}
    ids = set()
    for category in (each for dataset in datasets for each in dataset.classes):
        if category.name not in classes:
            taken = category.source_id in ids
            classes[category.name] = replace(category, source_id=None) if taken else category
            ids.add(category.source_id)
        elif category.keypoint_names and not (known := classes[category.name]).keypoint_names:
            classes[category.name] = with_keypoints_of(known, category)
    rows, boxes, first = {name: row for row, name in enumerate(classes)}, [], 0
    for dataset in datasets:
        own = np.array([rows[name] for name in dataset.class_names], dtype=np.int64)
        moved = {"image_id": dataset.image_ids + first, "category_id": own[dataset.category_ids]}
        boxes.append(tables.with_columns(dataset.annotations, **moved))
        first += len(dataset)
    return replace(
        datasets[0],
        images=pa.concat_tables(dataset.images for dataset in datasets),
        annotations=pa.concat_tables(boxes),
        categories=category_table(list(classes.values())),
    )
