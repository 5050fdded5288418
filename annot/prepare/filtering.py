"""Keeping some of a dataset's boxes and images."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from annot.arrays import firsts
from annot.converters.options import Data, ReadOptions
from annot.converters.reading.api import read_with
from annot.errors import DataError, UsageError
from annot.notes import Note, Notes
from annot.prepare.options import FilterOptions
from annot.prepare.outcome import recorded
from annot.prepare.stratify import stratified_parts
from annot.schema.box_formats import BoxFormat
from annot.schema.classes import named_classes
from annot.schema.dataset import Dataset

BOXES = Note("boxes-filtered", "box", "filtered out", "info", drops_boxes=True)
IMAGES = Note("images-filtered", "image", "filtered out", "info", drops_images=True)


def filter(
    dataset: Data,
    *,
    classes: Sequence[str] | str = (),
    split: str | None = None,
    settings: FilterOptions = FilterOptions(),
    reading: ReadOptions = ReadOptions(),
) -> Dataset:
    """Boxes are filtered first, then images. An image that loses all its boxes stays, as background."""
    dataset = read_with(dataset, reading)
    result = dataset if split is None else dataset.select_split(split)
    if classes:
        result = result.select_classes(named_classes(result, classes))
    sides = result.boxes(BoxFormat.XYWH)[:, 2:]
    keep = (sides.min(axis=1) >= (settings.min_size or 0)) & (
        sides.max(axis=1) <= (np.inf if settings.max_size is None else settings.max_size)
    )
    keep &= ~(result.scores < (settings.min_score or 0))
    if settings.largest:
        rows = np.flatnonzero(keep & ~result.has("crowd"))
        rows = rows[np.argsort(-sides[rows].prod(axis=1), kind="stable")]
        keep = np.zeros(len(keep), bool)
        keep[rows[firsts(result.image_ids[rows])]] = True
    result = result.select_annotations(keep)
    counts = np.diff(result.offsets)
    result = result.select_images(
        (counts >= (settings.min_boxes or 0))
        & (counts <= (np.inf if settings.max_boxes is None else settings.max_boxes))
    )
    if settings.sample is not None and settings.sample < len(result):
        if settings.sample < 1:
            raise UsageError(f"sample must be 1 or more; got {settings.sample}")
        result = result.select_images(
            stratified_parts(
                result, [settings.sample, len(result) - settings.sample], settings.seed
            )
            == 0
        )
    if not len(result):
        raise DataError("No image passes the filter.")
    notes = Notes()
    notes.add(BOXES, count=len(dataset.annotations) - len(result.annotations))
    notes.add(IMAGES, count=len(dataset) - len(result))
    return recorded(
        result, notes, "filter", classes=classes or None, split=split, **asdict(settings)
    )
