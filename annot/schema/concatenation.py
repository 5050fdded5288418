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


def concatenate(datasets: Sequence[Dataset]) -> Dataset:
    """Classes are joined by name, and lose an id that is taken. The manifest is the first one's."""
    classes = _joined_classes(datasets)
    class_rows = {category.name: row for row, category in enumerate(classes)}
    annotations, first_image = [], 0
    for dataset in datasets:
        new_rows = np.array([class_rows[name] for name in dataset.class_names], dtype=np.int64)
        annotations.append(
            tables.with_columns(
                dataset.annotations,
                image_id=dataset.image_ids + first_image,
                category_id=new_rows[dataset.category_ids],
            )
        )
        first_image += len(dataset)
    return replace(
        datasets[0],
        images=pa.concat_tables(dataset.images for dataset in datasets),
        annotations=pa.concat_tables(annotations),
        categories=category_table(classes),
    )


def _joined_classes(datasets: Sequence[Dataset]) -> list[Category]:
    classes: dict[str, Category] = {}
    used_ids = set()
    for category in (each for dataset in datasets for each in dataset.classes):
        known = classes.get(category.name)
        if known is None:
            is_taken = category.source_id in used_ids
            classes[category.name] = replace(category, source_id=None) if is_taken else category
            used_ids.add(category.source_id)
        elif category.keypoint_names and not known.keypoint_names:
            classes[category.name] = with_keypoints_of(known, category)
    return list(classes.values())
