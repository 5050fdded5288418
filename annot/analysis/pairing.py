"""Putting predictions onto the images and classes of their ground truth."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from annot.schema import tables
from annot.schema.box_formats import Mask
from annot.schema.classes import class_counts
from annot.schema.dataset import Dataset
from annot.schema.errors import DataError
from annot.schema.findings import Finding, grouped, listed
from annot.schema.join import class_partners, image_partners


class Pair(NamedTuple):
    """Two datasets with the same images and categories. Every prediction has a score."""

    truth: Dataset
    predictions: Dataset
    findings: tuple[Finding, ...] = ()

    def with_classes(self, keep: Mask) -> "Pair":
        return Pair(self.truth.select_classes(keep), self.predictions.select_classes(keep))


def pair(
    truth: Dataset, predictions: Dataset, split: str | None = None, *, predicted_only: bool = False
) -> Pair:
    """The labelled images of `split`, or of every split that the predictions touch.

    With `predicted_only`, just those of them that the predictions list.
    """
    images, classes = image_partners(predictions, truth), class_partners(predictions, truth)
    used = class_counts(predictions) > 0
    paths = predictions.images["path"].to_pylist()
    if len(images) and (images < 0).all():
        theirs = truth.images["path"][:4].to_pylist()
        raise DataError(
            f"No predicted image is in the ground truth. The predictions have {listed(paths)}; "
            f"the ground truth has {listed(theirs)}."
        )
    if used.any() and (classes[used] < 0).all():
        raise DataError(
            "No predicted class is in the ground truth. The predictions have "
            f"{listed([n for n, u in zip(predictions.class_names, used) if u], 8)}; "
            f"the ground truth has {listed(truth.class_names, 8)}."
        )

    touched = set(truth.images["split"].take(images[images >= 0]).to_pylist())
    chosen = [truth.named_split(split)] if split is not None else touched or truth.splits
    scored = np.any([truth.in_split(name) for name in chosen], axis=0) & truth.labelled
    if predicted_only:
        scored &= np.isin(np.arange(len(truth)), images)
    if not scored.any():
        raise DataError("None of the predicted images is labelled in the ground truth.")

    # A class that only the predictions have is kept, so that its boxes count as mistakes.
    foreign = used & (classes < 0)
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
    strays = {
        ("image-not-in-truth", "predicted image"): [p for p, row in zip(paths, images) if row < 0],
        ("class-not-in-truth", "predicted class"): [
            n for n, f in zip(predictions.class_names, foreign) if f
        ],
    }
    findings = tuple(
        grouped(
            code,
            "warning",
            noun,
            "not in the ground truth",
            len(names),
            ((None, None, n) for n in names),
        )
        for (code, noun), names in strays.items()
        if names
    )
    return Pair(truth.select_images(scored), placed.select_images(scored), findings)
