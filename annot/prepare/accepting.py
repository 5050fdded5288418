"""Keeping predictions from passing for labels when the two are merged."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from annot.arrays import Mask
from annot.converters.writing.fit import ACCEPTED
from annot.notes import Note, Notes, loss
from annot.schema.authors import images_by, predicted_images, without_authors
from annot.schema.dataset import Dataset

UNREVIEWED = loss(
    "predictions-left-out",
    "predicted box",
    "that nobody has accepted left out; --accept-from SCORE takes them as labels",
    drops_boxes=True,
)
BELOW_SCORE = Note(
    "predictions-below-score",
    "predicted box",
    "below --accept-from left out",
    "info",
    drops_boxes=True,
)
UNLABELLED = Note(
    "predictions-unlabelled",
    "image",
    "without an accepted prediction not taken for background",
    "info",
)


def keep_accepted(
    datasets: Sequence[Dataset], accept_from: float | None, notes: Notes
) -> list[Dataset]:
    """The datasets with only what a person has accepted. Predictions alone stay predictions."""
    pairs = [(dataset, predicted_images(dataset)) for dataset in datasets]
    has_labels = any((dataset.labelled & ~predicted).any() for dataset, predicted in pairs)
    if accept_from is None and not has_labels:
        return list(datasets)
    return [_to_labels(dataset, predicted, accept_from, notes) for dataset, predicted in pairs]


def _to_labels(
    dataset: Dataset, is_predicted_image: Mask, accept_from: float | None, notes: Notes
) -> Dataset:
    predictions = is_predicted_image[dataset.image_ids]
    if accept_from is None:
        rejected = predictions
        notes.add_boxes(UNREVIEWED, dataset, rejected)
    else:
        rejected = predictions & (dataset.scores < accept_from)
        notes.add_boxes(BELOW_SCORE, dataset, rejected)
    reviewed = images_by(dataset, "person")[dataset.image_ids] & dataset.has("score")
    accepted = (predictions | reviewed) & ~rejected
    notes.add_boxes(ACCEPTED, dataset, accepted)
    if not (is_predicted_image.any() or accepted.any()):
        return dataset

    # Without its score, a box is a label in every format that it goes on to.
    scores = pa.array(dataset.scores, mask=accepted | ~dataset.has("score"))
    dataset = dataset.with_annotations(score=scores).select_annotations(~rejected)
    unlabelled = is_predicted_image & (np.diff(dataset.offsets) == 0)
    notes.add_images(UNLABELLED, dataset, unlabelled)
    return without_authors(dataset).with_images(labelled=dataset.labelled & ~unlabelled)
