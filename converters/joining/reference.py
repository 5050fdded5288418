"""Putting predictions in the terms of their ground truth: its splits, pixels, classes and ids."""

from dataclasses import replace
from itertools import count

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from annot.arrays import Floats, Ints
from annot.converters.joining import evidence
from annot.converters.joining.class_numbers import (
    CLASSES_READ,
    INDEXED_FORMATS,
    Votes,
    choose_numbering,
    count_votes,
)
from annot.converters.joining.image_keys import (
    IMAGES_READ,
    Candidates,
    ImageNames,
    choose_image_mapping,
    refuse_ambiguous_names,
)
from annot.converters.joining.names import match_classes, match_images, match_spelling
from annot.converters.joining.sizes import RESCALED, scale_to_truth
from annot.converters.options import ClassIds, ReadOptions
from annot.converters.parsing.values import is_integer_id
from annot.converters.reading.class_lists import name_for_index
from annot.findings import Finding, count_text
from annot.logs import log_findings
from annot.schema import tables
from annot.schema.classes import class_counts
from annot.schema.dataset import Dataset
from annot.schema.row_tables import category_table
from annot.schema.rows import Category
from annot.schema.splits import NO_SPLIT

JOIN_CODES = frozenset({IMAGES_READ, CLASSES_READ, RESCALED})
"""The findings that say how predictions were read."""


def adapt_to_truth(predictions: Dataset, truth: Dataset, options: ReadOptions) -> Dataset:
    """Work out the predictions' splits, sizes and classes, so that they join the truth by name."""
    predictions, images = _join_images(predictions, truth, options.only_split)
    if not (images >= 0).any():
        return predictions
    predictions = scale_to_truth(predictions, truth, images)
    return name_class_numbers(predictions, truth, images, options)


def adapt_and_log(predictions: Dataset, truth: Dataset, options: ReadOptions) -> Dataset:
    """For a dataset in memory: what is worked out is logged, as reading it from files would."""
    result = adapt_to_truth(predictions, truth, options)
    log_findings(result.findings[len(predictions.findings) :])
    return result


def _join_images(predictions: Dataset, truth: Dataset, split: str | None) -> tuple[Dataset, Ints]:
    """The truth's row for each predicted image. One whose name several splits have gets a split."""
    likely_split = None
    if (
        predictions.format == "yolo"
        and len(predictions.splits) == 1
        and _lacks_class_names(predictions)
    ):
        # Ultralytics writes to runs/detect/val whichever split it predicts.
        likely_split = predictions.splits[0]
        predictions = predictions.with_images(split=None)
    images = match_images(predictions, truth)
    if (images >= 0).all():
        return predictions, images
    candidates = _image_candidates(predictions, truth, images)
    if all(len(rows) < 2 for rows in candidates):
        return predictions, images
    refuse_ambiguous_names(predictions.images["path"].to_pylist(), candidates, truth)
    sampled = evidence.sample_boxes(predictions.image_ids, truth)

    def ious_of(rows: Ints) -> Floats:
        boxes = evidence.PredictedBoxes.of(predictions, rows, sampled)
        _, ious = evidence.nearest_true_boxes(boxes, truth)
        return ious[evidence.confident_boxes(predictions.image_ids[sampled], boxes.scores)]

    mapping = choose_image_mapping({"names": candidates}, truth, ious_of, split, likely_split)
    if mapping is None:
        return predictions, images
    newly_placed = mapping.rows != images
    splits = predictions.images["split"].to_pylist()
    for row in np.flatnonzero(newly_placed).tolist():
        splits[row] = mapping.split
    message = (
        f"{count_text(int(newly_placed.sum()), 'image')} with a name that several splits have "
        f"read as of {mapping.split or NO_SPLIT}"
    )
    findings = [*predictions.findings, Finding(IMAGES_READ, "info", message)]
    return predictions.with_images(split=splits).with_findings(findings), mapping.rows


def _image_candidates(predictions: Dataset, truth: Dataset, images: Ints) -> Candidates:
    """For each predicted image, its row in `images`, else the several free ones that its name fits."""
    names = ImageNames(truth)
    taken = set(images.tolist())
    true_splits = truth.images["split"].to_pylist()
    named_splits = set(truth.splits) - {None}
    paths, splits = predictions.images.select(["path", "split"]).to_pydict().values()
    candidates = []
    for image, path, split in zip(images.tolist(), paths, splits):
        if image >= 0:
            candidates.append([image])
            continue
        rows = [row for row in names.fitting(path) if row not in taken]
        if split in named_splits:
            rows = [row for row in rows if true_splits[row] == split]
        candidates.append(rows if len(rows) > 1 else [])
    return candidates


def _lacks_class_names(predictions: Dataset) -> bool:
    """Whether these are a model's label files alone, without a config that names their classes."""
    unnamed = all(name.startswith(name_for_index("")) for name in predictions.class_names)
    return unnamed and bool(predictions.has("score").any())


def name_class_numbers(
    predictions: Dataset, truth: Dataset, images: Ints, options: ReadOptions
) -> Dataset:
    """Give the truth's classes to predictions whose classes are only numbers."""
    numbers = [name.removeprefix(name_for_index("")) for name in predictions.class_names]
    if not _classes_are_numbers(predictions, numbers, truth):
        return predictions

    def get_votes() -> Votes:
        rows = evidence.sample_boxes(images[predictions.image_ids], truth)
        predicted = [numbers[row] for row in predictions.category_ids[rows].tolist()]
        return count_votes(predicted, evidence.PredictedBoxes.of(predictions, images, rows), truth)

    used = [number for number, boxes in zip(numbers, class_counts(predictions)) if boxes]
    default: ClassIds | None = "from-0" if predictions.format in INDEXED_FORMATS else None
    numbering = choose_numbering(used, truth, options, default, get_votes)
    names = list(map(numbering.names.get, numbers, predictions.class_names))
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


def _classes_are_numbers(predictions: Dataset, numbers: list[str], truth: Dataset) -> bool:
    if not all(map(is_integer_id, numbers)) or not len(truth.categories):
        return False
    names = set(predictions.class_names)
    if not names.isdisjoint(truth.class_names):
        return False
    # A person may well call a class "7". A model that does has lost its names.
    return names.isdisjoint(numbers) or bool(predictions.has("score").any())


def with_class_names_of(predictions: Dataset, data: Dataset) -> Dataset:
    """A model's `sofa` becomes the data's `couch`."""
    names = match_spelling(predictions.class_names, data.class_names)
    if tuple(names) == predictions.class_names:
        return predictions
    return replace(predictions, categories=tables.with_columns(predictions.categories, name=names))


def with_classes_of(predictions: Dataset, data: Dataset) -> Dataset:
    """The data's names and, where it numbers its classes, its ids: results then join it by id too."""
    named = with_class_names_of(predictions, data)
    if data.categories["source_id"].null_count == len(data.categories):
        return named
    ids = _ids_from(data.categories, match_classes(named, data))
    return replace(named, categories=tables.with_columns(named.categories, source_id=ids))


def adopt_ids(dataset: Dataset, reference: Dataset) -> Dataset:
    """Images are joined by path and classes by name."""
    images = match_images(dataset, reference)
    classes = match_classes(with_class_names_of(dataset, reference), reference)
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
    numbers = [int(key) for key in ids if key is not None and is_integer_id(key)]
    unused = map(str, count(max(numbers) + 1)) if numbers else iter(())
    return [ids[row] if row >= 0 else next(unused, None) for row in rows.tolist()]
