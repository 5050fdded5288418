"""Keeping predictions from passing for labels when the two are merged."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from annot.arrays import Mask
from annot.notes import Note, Notes, loss
from annot.schema import extras
from annot.schema.authors import images_by, predicted_images
from annot.schema.dataset import Dataset

UNREVIEWED = loss(
    "predictions-left-out",
    "predicted box",
    "that nobody has accepted left out; --accept-from SCORE takes them as labels",
    drops_boxes=True,
)
BELOW = Note(
    "predictions-below-score",
    "predicted box",
    "below --accept-from left out",
    "info",
    drops_boxes=True,
)
ACCEPTED = Note("predictions-accepted", "predicted box", "taken as labels, without a score", "info")
UNLABELLED = Note(
    "predictions-unlabelled",
    "image",
    "without an accepted prediction not taken for background",
    "info",
)


def as_labels(
    datasets: Sequence[Dataset], accept_from: float | None, notes: Notes
) -> list[Dataset]:
    """The datasets with only what a person has accepted. Predictions alone stay predictions."""
    predicted = list(map(predicted_images, datasets))
    has_labels = any((each.labelled & ~rows).any() for each, rows in zip(datasets, predicted))
    if accept_from is None and not has_labels:
        return list(datasets)
    return [_accepted(each, rows, accept_from, notes) for each, rows in zip(datasets, predicted)]


def _accepted(
    dataset: Dataset, predicted: Mask, accept_from: float | None, notes: Notes
) -> Dataset:
    proposed = predicted[dataset.image_ids]
    if accept_from is None:
        refused = proposed
        notes.add_boxes(UNREVIEWED, dataset, refused)
    else:
        refused = proposed & (dataset.scores < accept_from)
        notes.add_boxes(BELOW, dataset, refused)
    # Without its score, a box is a label in every format that it goes on to.
    answered = images_by(dataset, "person")[dataset.image_ids] & dataset.has("score")
    accepted = (proposed | answered) & ~refused
    notes.add_boxes(ACCEPTED, dataset, accepted)
    if not (predicted.any() or accepted.any()):
        return dataset
    scores = pa.array(dataset.scores, mask=accepted | ~dataset.has("score"))
    dataset = dataset.with_annotations(score=scores).select_annotations(~refused)
    unknown = predicted & (np.diff(dataset.offsets) == 0)
    notes.add_images(UNLABELLED, dataset, unknown)
    texts = dataset.images["extras"].to_pylist()
    without_author = {text: extras.without(text, extras.OWN) for text in set(texts)}
    return dataset.with_images(
        labelled=dataset.labelled & ~unknown, extras=list(map(without_author.get, texts))
    )
