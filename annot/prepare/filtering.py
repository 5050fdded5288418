"""Keeping some of a dataset's boxes and images."""

import os
from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from annot.arrays import Mask, is_first_occurrence
from annot.converters.options import Data, ReadOptions
from annot.converters.reading.api import ensure_dataset
from annot.errors import DataError, UsageError
from annot.notes import Note, Notes
from annot.prepare.inputs import with_class_list
from annot.prepare.options import FilterOptions
from annot.prepare.outcome import record_operation
from annot.prepare.stratify import assign_stratified
from annot.schema.box_formats import BoxFormat
from annot.schema.classes import named_classes
from annot.schema.dataset import Dataset
from annot.settings import Names

BOXES_FILTERED = Note("boxes-filtered", "box", "filtered out", "info", drops_boxes=True)
IMAGES_FILTERED = Note("images-filtered", "image", "filtered out", "info", drops_images=True)


def filter(
    dataset: Data,
    *,
    classes: Sequence[str] | str = (),
    split: Names | None = None,
    class_list: str | os.PathLike[str] | None = None,
    settings: FilterOptions = FilterOptions(),
    reading: ReadOptions = ReadOptions(),
) -> Dataset:
    """Keep some boxes, and then some images. An image that loses all its boxes stays, as background.

    `classes` are the names to keep, as `--class` gives them. `class_list` is the file of class
    names that `--classes` gives to the reader.
    """
    dataset = ensure_dataset(dataset, with_class_list(reading, class_list))
    names = [classes] if isinstance(classes, str) else list(classes)
    result = dataset if split is None else dataset.select_split(split)
    if names:
        result = result.select_classes(named_classes(result, names))
    result = result.select_annotations(_boxes_to_keep(result, settings))
    result = result.select_images(_images_to_keep(result, settings))
    if settings.sample is not None and settings.sample < len(result):
        result = _stratified_sample(result, settings.sample, settings.seed)
    if not len(result):
        raise DataError("No image passes the filter.")

    notes = Notes()
    notes.add(BOXES_FILTERED, count=len(dataset.annotations) - len(result.annotations))
    notes.add(IMAGES_FILTERED, count=len(dataset) - len(result))
    return record_operation(
        result, notes, "filter", classes=names or None, split=split, **asdict(settings)
    )


def _boxes_to_keep(dataset: Dataset, settings: FilterOptions) -> Mask:
    sizes_wh = dataset.boxes(BoxFormat.XYWH)[:, 2:]
    # A box without a score has NaN, which is not below any minimum.
    keep = ~(dataset.scores < (settings.min_score or 0))
    if settings.min_size is not None:
        keep &= sizes_wh.min(axis=1) >= settings.min_size
    if settings.max_size is not None:
        keep &= sizes_wh.max(axis=1) <= settings.max_size
    if settings.largest:
        rows = np.flatnonzero(keep & ~dataset.has("crowd"))
        largest_first = rows[np.argsort(-sizes_wh[rows].prod(axis=1), kind="stable")]
        keep = np.zeros(len(keep), bool)
        keep[largest_first[is_first_occurrence(dataset.image_ids[largest_first])]] = True
    return keep


def _images_to_keep(dataset: Dataset, settings: FilterOptions) -> Mask:
    box_counts = np.diff(dataset.offsets)
    keep = box_counts >= (settings.min_boxes or 0)
    if settings.max_boxes is not None:
        keep &= box_counts <= settings.max_boxes
    return keep


def _stratified_sample(dataset: Dataset, size: int, seed: int) -> Dataset:
    if size < 1:
        raise UsageError(f"sample must be 1 or more; got {size}")
    parts = assign_stratified(dataset, [size, len(dataset) - size], seed)
    return dataset.select_images(parts == 0)
