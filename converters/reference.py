"""Giving predictions the ids and splits of their ground truth."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from annot.schema import tables
from annot.schema.dataset import Dataset
from annot.schema.join import class_partners, image_partners


def adopt_ids(dataset: Dataset, reference: Dataset) -> Dataset:
    """Images are joined by path and classes by name. What joins nothing gets no id."""
    images, classes = image_partners(dataset, reference), class_partners(dataset, reference)
    twins = reference.images.take(pa.array(images, mask=images < 0))
    class_ids = reference.categories["source_id"].take(pa.array(classes, mask=classes < 0))
    split = pc.if_else(images >= 0, twins["split"], dataset.images["split"])
    return replace(
        dataset,
        images=tables.with_columns(dataset.images, source_id=twins["source_id"], split=split),
        categories=tables.with_columns(dataset.categories, source_id=class_ids),
    )
