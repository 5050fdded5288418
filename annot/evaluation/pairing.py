"""Putting predictions onto the images and classes of their ground truth."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from annot.arrays import Ints, Mask
from annot.converters.joining.partners import class_partners, image_partners, predicted_splits
from annot.converters.joining.reference import JOIN_CODES, fitted, with_class_names_of
from annot.converters.options import ReadOptions
from annot.errors import DataError
from annot.findings import Finding, Severity, counted, listed
from annot.notes import Note, Notes
from annot.schema import tables
from annot.schema.classes import class_counts
from annot.schema.dataset import Dataset
from annot.schema.splits import NO_SPLIT

_UNKNOWN_IMAGE = Note("image-not-in-truth", "predicted image", "not in the ground truth")
_UNKNOWN_CLASS = Note("class-not-in-truth", "predicted class", "not in the ground truth")
_STRAY = Note(
    "image-of-other-split",
    "predicted image",
    "of a split that is otherwise hardly predicted left out; --split chooses",
)
# Detectors write no record, file or row in these formats for an image on which they find nothing.
_SILENT_ON_EMPTY = {"coco-results", "yolo", "darknet", "csv", "openimages"}


class Pair(NamedTuple):
    """Two datasets with the same images and categories. Every prediction has a score.

    `predicted_images` is how many of them the model was run on; None where the format cannot tell.
    `unpredicted` has the rows of the images of which the predictions say nothing.
    """

    truth: Dataset
    predictions: Dataset
    findings: tuple[Finding, ...] = ()
    predicted_images: int | None = None
    unpredicted: frozenset[int] = frozenset()

    def with_classes(self, keep: Mask) -> "Pair":
        return self._replace(
            truth=self.truth.select_classes(keep), predictions=self.predictions.select_classes(keep)
        )


def pair(
    truth: Dataset, predictions: Dataset, split: str | None = None, *, predicted_only: bool = False
) -> Pair:
    """The labelled images of `split`, or of the splits that the predictions are for.

    With `predicted_only`, just those of them that the predictions list.
    """
    predictions = with_class_names_of(fitted(predictions, truth, ReadOptions(split=split)), truth)
    images, classes = image_partners(predictions, truth), class_partners(predictions, truth)
    used = class_counts(predictions) > 0
    _refuse_strangers(truth, predictions, images, used & (classes >= 0))
    rows, notes = np.arange(len(truth)), Notes()
    lists_images = predictions.format not in _SILENT_ON_EMPTY or _made_by_annot(predictions)
    named = np.isin(rows, images[predictions.labelled])
    predicted = named if lists_images else np.isin(rows, images[np.diff(predictions.offsets) > 0])
    covered = predicted if predicted.any() else named
    scored = _scored(truth, covered, split, named if predicted_only else None)
    if split is None:
        notes.add_images(_STRAY, truth, covered & truth.labelled & ~scored)
    notes.add_images(_UNKNOWN_IMAGE, predictions, images < 0)

    # A class that only the predictions have is kept, so that its boxes count as mistakes.
    foreign = used & (classes < 0)
    for row in np.flatnonzero(foreign).tolist():
        notes.add(_UNKNOWN_CLASS, detail=predictions.class_names[row])
    classes[foreign] = len(truth.categories) + np.arange(foreign.sum())
    categories = pa.concat_tables([truth.categories, predictions.categories.filter(foreign)])
    owners = images[predictions.image_ids]
    boxes = tables.with_columns(
        predictions.annotations,
        image_id=owners,
        category_id=classes[predictions.category_ids],
        score=predictions.annotations["score"].fill_null(1.0),
    )
    truth = replace(truth, categories=categories)
    placed = replace(
        truth,
        annotations=boxes.filter(owners >= 0) if (owners < 0).any() else boxes,
        manifest=predictions.manifest,
    )
    truth, predicted = truth.select_images(scored), predicted[scored]
    findings = (
        *(each for each in predictions.findings if each.code in JOIN_CODES),
        *notes.findings(),
        *_coverage(truth, predicted, lists_images),
    )
    return Pair(
        truth,
        placed.select_images(scored),
        findings,
        int(predicted.sum()) if lists_images else None,
        frozenset(np.flatnonzero(~predicted).tolist()),
    )


def _made_by_annot(predictions: Dataset) -> bool:
    return any(
        each.name in ("predict", "cross_validate") for each in predictions.manifest.operations
    )


def _refuse_strangers(
    truth: Dataset, predictions: Dataset, images: Ints, shared_classes: Mask
) -> None:
    if len(images) and (images < 0).all():
        mine, theirs = (each.images["path"][:4].to_pylist() for each in (predictions, truth))
        raise DataError(
            f"No predicted image is in the ground truth. The predictions have {listed(mine)}; "
            f"the ground truth has {listed(theirs)}."
        )
    if len(predictions.annotations) and not shared_classes.any():
        used = predictions.select_classes(class_counts(predictions) > 0)
        raise DataError(
            "No predicted class is in the ground truth. The predictions have "
            f"{listed(used.class_names, 8)}; the ground truth has {listed(truth.class_names, 8)}."
        )


def _scored(truth: Dataset, covered: Mask, split: str | None, only: Mask | None) -> Mask:
    """`covered` are the images that the predictions show to be theirs."""
    if split is not None:
        chosen = truth.in_split(truth.named_split(split))
        if covered.any() and not (covered & chosen).any():
            theirs = " and ".join(each or NO_SPLIT for each in truth.select_images(covered).splits)
            raise DataError(f"No image of {split} was predicted. The predictions are for {theirs}.")
    elif not covered.any():
        chosen = np.ones(len(truth), bool)
    elif only is not None:
        chosen = np.any(
            [truth.in_split(each) for each in truth.select_images(covered).splits], axis=0
        )
    else:
        chosen = np.any([truth.in_split(each) for each in predicted_splits(truth, covered)], axis=0)
    scored = chosen & truth.labelled
    if only is not None:
        scored &= only
    if not scored.any() or (covered.any() and not (scored & covered).any()):
        raise DataError("None of the predicted images is labelled in the ground truth.")
    return np.asarray(scored)


def _coverage(truth: Dataset, predicted: Mask, lists_images: bool) -> list[Finding]:
    if predicted.all():
        return []
    share = f"{int(predicted.sum()):,} of {counted(len(truth), 'image')}"
    with_objects = np.diff(truth.offsets) > 0
    lacking = int((with_objects & ~predicted).sum())
    if lists_images:
        message, suspect = f"The predictions are for {share}", lacking > 0
    else:
        message, suspect = f"Something was predicted on {share}", 2 * lacking >= with_objects.sum()
    if lacking:
        message += "; the objects of the others count as missed"
    severity: Severity = "warning" if lacking and suspect else "info"
    return [Finding("images-not-predicted", severity, message, count=int((~predicted).sum()))]
