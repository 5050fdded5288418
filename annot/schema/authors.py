"""Telling a person's labels from a model's predictions.

A score marks a prediction. Where a source shows who gave an image its boxes and the scores would
mislead, the image's extras say so.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from annot.arrays import Mask
from annot.schema import extras, tables
from annot.schema.dataset import Dataset

Author = Literal["person", "model"]
AUTHOR = "author"
HOW_TO_ACCEPT = (
    "If they have been checked, `annot merge DATA --accept-from 0 -o OUT` makes them labels."
)
_TRAINED_ON = "trained_on"
_PREDICTING = ("predict", "cross_validate", "from_predictions")


def predictions_on(images: Dataset, columns: Mapping[str, Any], categories: pa.Table) -> Dataset:
    """A model's boxes, given as annotation columns, on these images in place of their labels."""
    return Dataset(
        tables.with_columns(images.images, labelled=None, extras=None, label_file=None),
        tables.build_table(tables.ANNOTATIONS, columns),
        categories,
        replace(images.manifest, extras={}),
        format=images.format,
    )


def is_from_a_model(dataset: Dataset) -> bool:
    """Whether annot itself made this dataset from a model's output."""
    return any(each.name in _PREDICTING for each in dataset.manifest.operations)


def images_by(dataset: Dataset, author: Author) -> Mask:
    """The images that their source ascribes to this author."""
    own = extras.extras_for(dataset.images["extras"], extras.OWN)
    return np.array([each.get(AUTHOR) == author for each in own], dtype=bool)


def with_trained_on(predictions: Dataset, images: Mask) -> Dataset:
    """Note which images the model had been trained on."""
    mark = extras.pack({extras.OWN: {_TRAINED_ON: True}})
    return predictions.with_images(extras=[mark if each else None for each in images])


def trained_on(predictions: Dataset) -> Mask:
    own = extras.extras_for(predictions.images["extras"], extras.OWN)
    return np.array([_TRAINED_ON in each for each in own], dtype=bool)


def holds_only_predictions(dataset: Dataset) -> bool:
    """Whether every box has a score, and no person has accepted any."""
    scored = dataset.has("score")
    return bool(len(scored) and scored.all() and not images_by(dataset, "person").any())


def predicted_images(dataset: Dataset) -> Mask:
    """The images whose boxes, or whose lack of any, no person has accepted.

    A box without a score shows that a person has worked on its image.
    """
    if not len(dataset.annotations) and is_from_a_model(dataset):
        return dataset.labelled
    stated = images_by(dataset, "model")
    if not (dataset.scores < 1).any():  # some tools give ground truth a score of 1
        return stated & dataset.labelled
    counts = np.diff(dataset.offsets)
    scored = np.bincount(dataset.image_ids[dataset.has("score")], minlength=len(dataset))
    undecided = dataset.labelled & ~images_by(dataset, "person")
    predicted = undecided & (counts > 0) & (scored == counts)
    if predicted.any() and np.array_equal(predicted, undecided & (counts > 0)):
        predicted = undecided  # in the others, the model found nothing
    return np.asarray(predicted | (stated & dataset.labelled))


def without_labels(dataset: Dataset, images: Mask) -> Dataset:
    """These images become unlabelled."""
    if not images.any():
        return dataset
    kept = dataset.select_annotations(~images[dataset.image_ids])
    return kept.with_images(labelled=dataset.labelled & ~images)


def without_authors(dataset: Dataset) -> Dataset:
    texts = dataset.images["extras"].to_pylist()
    unmarked = {text: extras.without(text, extras.OWN) for text in set(texts)}
    return dataset.with_images(extras=[unmarked[text] for text in texts])


def as_labels(dataset: Dataset) -> Dataset:
    """Every box as a person's, whoever made it."""
    return without_authors(dataset).with_annotations(score=None)
