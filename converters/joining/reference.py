"""Putting predictions in the terms of their ground truth: its splits, pixels, classes and ids."""

from dataclasses import replace
from itertools import count

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from annot.arrays import Floats, Ints
from annot.converters.joining import evidence
from annot.converters.joining.class_names import respelled
from annot.converters.joining.class_numbers import (
    CLASSES_READ,
    Votes,
    choose_numbering,
    count_votes,
)
from annot.converters.joining.frames import RESCALED, in_frames_of
from annot.converters.joining.image_keys import (
    IMAGES_READ,
    ImageNames,
    choose_reading,
    refuse_namesakes,
)
from annot.converters.joining.partners import class_partners, image_partners
from annot.converters.options import ReadOptions
from annot.converters.parsing.values import is_integer
from annot.converters.reading.class_lists import unnamed_class
from annot.findings import Finding, counted
from annot.logs import log_findings
from annot.schema import tables
from annot.schema.classes import class_counts
from annot.schema.dataset import Dataset
from annot.schema.row_tables import category_table
from annot.schema.rows import Category
from annot.schema.splits import NO_SPLIT, split_name

JOIN_CODES = frozenset({IMAGES_READ, CLASSES_READ, RESCALED})
"""The findings that say how predictions were read."""


def fitted(predictions: Dataset, truth: Dataset, options: ReadOptions) -> Dataset:
    """Settle what the predictions leave open. After that, they join the truth by name alone."""
    predictions, images = _with_shared_names_settled(predictions, truth, split_name(options.split))
    if not (images >= 0).any():
        return predictions
    predictions = in_frames_of(predictions, truth, images)
    return with_numbers_named(predictions, truth, images, options)


def fitted_aloud(predictions: Dataset, truth: Dataset, options: ReadOptions) -> Dataset:
    """For a dataset in memory: what is settled is logged, as reading it from files would."""
    result = fitted(predictions, truth, options)
    log_findings(result.findings[len(predictions.findings) :])
    return result


def _with_shared_names_settled(
    predictions: Dataset, truth: Dataset, split: str | None
) -> tuple[Dataset, Ints]:
    """Also gives the truth's row for each image."""
    likely_split = None
    if predictions.format == "yolo" and len(predictions.splits) == 1 and _is_bare(predictions):
        # Ultralytics writes to runs/detect/val whichever split it predicts.
        likely_split, predictions = predictions.splits[0], predictions.with_images(split=None)
    images = image_partners(predictions, truth)
    if (images >= 0).all():
        return predictions, images
    names, taken = ImageNames(truth), set(images.tolist())
    paths, own = (predictions.images[name].to_pylist() for name in ("path", "split"))
    splits, known_splits = truth.images["split"].to_pylist(), set(truth.splits) - {None}

    def fitting(row: int) -> list[int]:
        if images[row] >= 0:
            return [int(images[row])]
        rows = [each for each in names.fitting(paths[row]) if each not in taken]
        if own[row] in known_splits:
            rows = [each for each in rows if splits[each] == own[row]]
        return rows if len(rows) > 1 else []

    candidates = list(map(fitting, range(len(predictions))))
    if all(len(rows) < 2 for rows in candidates):
        return predictions, images
    refuse_namesakes(paths, candidates, truth)
    boxes = evidence.sample(predictions.image_ids, truth)

    def overlaps(rows: Ints) -> Floats:
        found = evidence.Found.of(predictions, rows, boxes)
        meant = evidence.confident(predictions.image_ids[boxes], found.scores)
        return evidence.nearest(found, truth)[1][meant]

    reading = choose_reading({"names": candidates}, truth, overlaps, split, likely_split)
    if reading is None:
        return predictions, images
    settled = reading.rows != images
    message = (
        f"{counted(int(settled.sum()), 'image')} with a name that several splits have "
        f"read as of {reading.split or NO_SPLIT}"
    )
    placed = predictions.with_images(
        split=[reading.split if moved else each for moved, each in zip(settled, own)]
    )
    findings = [*predictions.findings, Finding(IMAGES_READ, "info", message)]
    return placed.with_findings(findings), reading.rows


def _is_bare(predictions: Dataset) -> bool:
    """Whether these are a model's label files alone, without a config that names their classes."""
    unnamed = all(name.startswith(unnamed_class("")) for name in predictions.class_names)
    return unnamed and bool(predictions.has("score").any())


def with_numbers_named(
    predictions: Dataset, truth: Dataset, images: Ints, options: ReadOptions
) -> Dataset:
    """Give the truth's classes to predictions whose classes are only numbers."""
    numbers = [name.removeprefix(unnamed_class("")) for name in predictions.class_names]
    # A person may well call a class "7". A model that does has lost its names.
    bare = set(numbers) & set(predictions.class_names)
    if (
        not all(map(is_integer, numbers))
        or (bare and not predictions.has("score").any())
        or not set(predictions.class_names).isdisjoint(truth.class_names)
        or not len(truth.categories)
    ):
        return predictions

    def votes() -> Votes:
        rows = evidence.sample(images[predictions.image_ids], truth)
        predicted = [numbers[row] for row in predictions.category_ids[rows].tolist()]
        return count_votes(predicted, evidence.Found.of(predictions, images, rows), truth)

    used = [number for number, boxes in zip(numbers, class_counts(predictions)) if boxes]
    are_indices = predictions.format in ("yolo", "darknet")
    numbering = choose_numbering(used, truth, options, "from-0" if are_indices else None, votes)
    names = [numbering.names.get(*each) for each in zip(numbers, predictions.class_names)]
    classes = {each.name: each for each in truth.classes}
    for number, name in zip(numbers, names):
        if number in used:
            classes.setdefault(name, Category(name))
    position = {name: row for row, name in enumerate(classes)}
    rows = np.array([position.get(name, -1) for name in names], np.int64)
    return replace(
        predictions,
        annotations=tables.with_columns(
            predictions.annotations, category_id=rows[predictions.category_ids]
        ),
        categories=category_table(list(classes.values())),
        findings=(*predictions.findings, *numbering.findings),
    )


def with_class_names_of(predictions: Dataset, data: Dataset) -> Dataset:
    """A model's `sofa` becomes the data's `couch`."""
    names = respelled(predictions.class_names, data.class_names)
    if tuple(names) == predictions.class_names:
        return predictions
    return replace(predictions, categories=tables.with_columns(predictions.categories, name=names))


def with_classes_of(predictions: Dataset, data: Dataset) -> Dataset:
    """The data's names and, where it numbers its classes, its ids: results then join it by id too."""
    named = with_class_names_of(predictions, data)
    if data.categories["source_id"].null_count == len(data.categories):
        return named
    ids = _ids_from(data.categories, class_partners(named, data))
    return replace(named, categories=tables.with_columns(named.categories, source_id=ids))


def adopt_ids(dataset: Dataset, reference: Dataset) -> Dataset:
    """Images are joined by path and classes by name."""
    images = image_partners(dataset, reference)
    classes = class_partners(with_class_names_of(dataset, reference), reference)
    splits = reference.images["split"].take(pa.array(images, mask=images < 0))
    return replace(
        dataset,
        images=tables.with_columns(
            dataset.images,
            source_id=_ids_from(reference.images, images),
            split=pc.if_else(images >= 0, splits, dataset.images["split"]),
        ),
        categories=tables.with_columns(
            dataset.categories, source_id=_ids_from(reference.categories, classes)
        ),
    )


def _ids_from(table: pa.Table, rows: Ints) -> list[str | None]:
    """The ids of these rows. Row -1 gets a number that the table does not use, if it uses any."""
    ids: list[str | None] = table["source_id"].to_pylist()
    if (rows >= 0).all():
        return [ids[row] for row in rows.tolist()]
    numbers = [int(key) for key in ids if key is not None and is_integer(key)]
    fresh = map(str, count(max(numbers) + 1)) if numbers else iter(())
    return [ids[row] if row >= 0 else next(fresh, None) for row in rows.tolist()]
