"""Putting predictions onto the images and classes of their ground truth."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from annot.arrays import Ints, Mask
from annot.converters.joining.names import match_classes, match_images, predicted_splits
from annot.converters.joining.reference import JOIN_CODES, adapt_to_truth, with_class_names_of
from annot.converters.options import ReadOptions
from annot.errors import DataError
from annot.findings import Finding, Severity, count_text, list_text
from annot.notes import Note, Notes
from annot.schema import tables
from annot.schema.authors import is_from_a_model
from annot.schema.classes import class_counts
from annot.schema.dataset import Dataset
from annot.schema.splits import NO_SPLIT
from annot.settings import Names, name_list

_UNKNOWN_IMAGE = Note("image-not-in-truth", "predicted image", "not in the ground truth")
_UNKNOWN_CLASS = Note("class-not-in-truth", "predicted class", "not in the ground truth")
_OTHER_SPLIT = Note(
    "image-of-other-split",
    "predicted image",
    "of a split that is otherwise hardly predicted left out; --split chooses",
)
# Detectors write no record, file or row in these formats for an image on which they find nothing.
_SILENT_ON_EMPTY = {"coco-results", "yolo", "darknet", "csv", "openimages"}
# In those formats, a warning is due once this share of the images with objects has no prediction.
_SUSPICIOUS_SILENCE = 0.5
_MAX_CLASSES_LISTED = 8
SECOND_OPINION = "second_opinion"
"""The operation after which the images of predictions hold an opinion on each label, and its key."""


class AlignedDatasets(NamedTuple):
    """Two datasets with the same images and categories. Every prediction has a score.

    `predicted_images` is how many of them the model was run on; None where the format cannot tell.
    `unpredicted` has the rows of the images of which the predictions say nothing.
    """

    truth: Dataset
    predictions: Dataset
    findings: tuple[Finding, ...] = ()
    predicted_images: int | None = None
    unpredicted: frozenset[int] = frozenset()

    def with_more_findings(self, findings: Iterable[Finding]) -> Self:
        return self._replace(findings=(*self.findings, *findings))

    def with_images(self, keep: Mask) -> Self:
        return self._replace(
            truth=self.truth.select_images(keep),
            predictions=self.predictions.select_images(keep),
            unpredicted=frozenset(
                np.flatnonzero(np.isin(np.flatnonzero(keep), [*self.unpredicted])).tolist()
            ),
        )

    def with_classes(self, keep: Mask) -> Self:
        return self._replace(
            truth=self.truth.select_classes(keep), predictions=self.predictions.select_classes(keep)
        )


def align_datasets(
    truth: Dataset,
    predictions: Dataset,
    split: Names | None = None,
    *,
    predicted_only: bool = False,
) -> AlignedDatasets:
    """Align on the labelled images of `split`, or of the splits that the predictions are for.

    With `predicted_only`, just those of them that the predictions list.
    """
    predictions = with_class_names_of(
        adapt_to_truth(predictions, truth, ReadOptions(split=split)), truth
    )
    images = match_images(predictions, truth)
    classes = match_classes(predictions, truth)
    _refuse_unrelated(truth, predictions, images, classes)

    lists_images = _lists_every_image(predictions)
    rows = np.arange(len(truth))
    named = np.isin(rows, images[predictions.labelled])
    predicted = named if lists_images else np.isin(rows, images[np.diff(predictions.offsets) > 0])
    covered = predicted if predicted.any() else named
    scored = _in_scored_splits(truth, covered, split, predicted_only) & truth.labelled
    if predicted_only:
        scored &= named
    if not scored.any() or (covered.any() and not (scored & covered).any()):
        raise DataError("None of the predicted images is labelled in the ground truth.")

    notes = Notes()
    if split is None:
        notes.add_images(_OTHER_SPLIT, truth, covered & truth.labelled & ~scored)
    notes.add_images(_UNKNOWN_IMAGE, predictions, images < 0)
    truth, classes = _add_unknown_classes(truth, predictions, classes, notes)
    placed = _place_boxes(predictions, truth, images, classes)
    truth, predicted = truth.select_images(scored), predicted[scored]
    findings = (
        *(each for each in predictions.findings if each.code in JOIN_CODES),
        *notes.findings(),
        *_coverage_findings(truth, predicted, lists_images),
    )
    return AlignedDatasets(
        truth,
        placed.select_images(scored),
        findings,
        predicted_images=int(predicted.sum()) if lists_images else None,
        unpredicted=frozenset(np.flatnonzero(~predicted).tolist()),
    )


def _lists_every_image(predictions: Dataset) -> bool:
    """Whether the predictions also name the images on which the model found nothing."""
    return predictions.format not in _SILENT_ON_EMPTY or is_from_a_model(predictions)


def _refuse_unrelated(truth: Dataset, predictions: Dataset, images: Ints, classes: Ints) -> None:
    if len(images) and (images < 0).all():
        raise DataError(
            "No predicted image is in the ground truth. The predictions have "
            f"{list_text(predictions.images['path'].to_pylist())}; "
            f"the ground truth has {list_text(truth.images['path'].to_pylist())}."
        )
    used = class_counts(predictions) > 0
    if used.any() and (classes[used] < 0).all():
        raise DataError(
            "No predicted class is in the ground truth. The predictions have "
            f"{list_text(predictions.select_classes(used).class_names, _MAX_CLASSES_LISTED)}; "
            f"the ground truth has {list_text(truth.class_names, _MAX_CLASSES_LISTED)}."
        )


def _in_scored_splits(
    truth: Dataset, covered: Mask, split: Names | None, predicted_only: bool
) -> Mask:
    """`covered` are the images that the predictions are known to be for."""
    if split is not None:
        chosen = truth.in_named_splits(split)
        if covered.any() and not (covered & chosen).any():
            others = " and ".join(each or NO_SPLIT for each in truth.select_images(covered).splits)
            named = " or ".join(name_list(split))
            raise DataError(f"No image of {named} was predicted. The predictions are for {others}.")
        return chosen
    if not covered.any():
        return np.ones(len(truth), bool)
    if predicted_only:
        return _in_splits(truth, truth.select_images(covered).splits)
    return _in_splits(truth, predicted_splits(truth, covered))


def _in_splits(truth: Dataset, splits: Iterable[str | None]) -> Mask:
    return np.asarray(np.any([truth.in_split(each) for each in splits], axis=0))


def _add_unknown_classes(
    truth: Dataset, predictions: Dataset, classes: Ints, notes: Notes
) -> tuple[Dataset, Ints]:
    """The truth gains the classes that only the predictions use, so that those count as mistakes.

    Also gives `classes`, the truth's row for each predicted class, with the new rows filled in.
    """
    unknown = (class_counts(predictions) > 0) & (classes < 0)
    for row in np.flatnonzero(unknown).tolist():
        notes.add(_UNKNOWN_CLASS, detail=predictions.class_names[row])
    classes = classes.copy()
    classes[unknown] = len(truth.categories) + np.arange(unknown.sum())
    categories = pa.concat_tables([truth.categories, predictions.categories.filter(unknown)])
    return replace(truth, categories=categories), classes


def _place_boxes(predictions: Dataset, truth: Dataset, images: Ints, classes: Ints) -> Dataset:
    """The predicted boxes on the truth's labelled images and its classes. A missing score becomes 1."""
    image_ids = images[predictions.image_ids]
    boxes = tables.with_columns(
        predictions.annotations,
        image_id=image_ids,
        category_id=classes[predictions.category_ids],
        score=predictions.annotations["score"].fill_null(1.0),
    )
    on_labelled = np.append(truth.labelled, False)[image_ids]
    if not on_labelled.all():
        boxes = boxes.filter(on_labelled)
    placed = replace(truth, annotations=boxes, manifest=predictions.manifest)
    if predictions.manifest.last(SECOND_OPINION):
        by_image = dict(zip(images.tolist(), predictions.images["extras"].to_pylist()))
        placed = placed.with_images(extras=list(map(by_image.get, range(len(truth)))))
    return placed


def _coverage_findings(truth: Dataset, predicted: Mask, lists_images: bool) -> list[Finding]:
    if predicted.all():
        return []
    share = f"{int(predicted.sum()):,} of {count_text(len(truth), 'image')}"
    opening = "The predictions are for" if lists_images else "Something was predicted on"
    message = f"{opening} {share}"
    severity: Severity = "info"
    with_objects = np.diff(truth.offsets) > 0
    if lacking := int((with_objects & ~predicted).sum()):
        message += "; the objects of the others count as missed"
        if lists_images or lacking >= _SUSPICIOUS_SILENCE * with_objects.sum():
            severity = "warning"
    return [Finding("images-not-predicted", severity, message, count=int((~predicted).sum()))]
