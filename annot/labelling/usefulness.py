"""Choosing the images from which a model has the most to learn.

An image is worth the objects that it would add to each class. One that the model is unsure of
counts for more, and so does one of a class that has few examples.
"""

from collections.abc import Callable, Iterator

import numpy as np

from annot.arrays import Floats, Ints
from annot.findings import count_text, list_text
from annot.labelling.coverage import Directions, likeness
from annot.schema.dataset import Dataset

# Boxes count from this share of the model's threshold up.
_MIN_SCORE_SHARE = 0.4
# What an object that the model is sure of is worth, beside one that it doubts.
_SURE_WEIGHT = 0.5
# The objects of one image are much alike, so their number counts to this power.
_WITHIN_IMAGE_POWER = 0.7
# Added to each class's examples, so that one with none is not worth all the rest.
_PRIOR_EXAMPLES = 3.0
# A class is called rare if it has less than this share of the examples of an average class.
_RARE_SHARE = 0.5
# A box is called unsure if its chance of being an object is this near to a half.
_UNSURE_MARGIN = 0.2
# Among images that all look much the same, their worth decides.
_MIN_NOVELTY = 0.05
_RIDGE = 1.0


def labelled_examples(labels: Dataset) -> Floats:
    """Shape (images, classes): what each image's boxes add to each class."""
    return _by_image_and_class(labels, np.ones(len(labels.annotations)))


def expected_examples(predictions: Dataset, threshold: float) -> Floats:
    """The same for images that have only a model's boxes, of every score."""
    chances = _chances(predictions, threshold)
    weights = chances * (1 - (1 - _SURE_WEIGHT) * (2 * chances - 1).clip(min=0))
    return _by_image_and_class(predictions, weights)


def _chances(predictions: Dataset, threshold: float) -> Floats:
    """That each box is an object: a half at the threshold, whatever the scale of the scores."""
    odds = (predictions.scores / max(threshold, 1e-6)) ** 3
    return np.where(predictions.scores < _MIN_SCORE_SHARE * threshold, 0, odds / (1 + odds))


def _by_image_and_class(dataset: Dataset, weights: Floats) -> Floats:
    sums = np.zeros((len(dataset), len(dataset.categories)))
    np.add.at(sums, (dataset.image_ids, dataset.category_ids), weights)
    return np.where(sums > 1, sums**_WITHIN_IMAGE_POWER, sums)


def worth(examples: Floats, so_far: Floats) -> Floats:
    """Of each image. A class gains as much from each doubling of its examples."""
    gains: Floats = np.log1p(examples / (so_far + _PRIOR_EXAMPLES)).sum(axis=1)
    return gains


def guess_worth(images: Directions, known: Ints, known_worth: Floats) -> Floats:
    """For images that the model has not seen, by ridge regression from those whose worth is known."""
    inputs = images[known].astype(np.float64)
    normal = inputs.T @ inputs + _RIDGE * np.eye(inputs.shape[1])
    weights = np.linalg.solve(normal, inputs.T @ (known_worth - known_worth.mean()))
    return np.asarray(images @ weights.astype(np.float32), np.float64)


def most_useful(
    candidates: Directions,
    examples: Floats,
    done: Directions,
    so_far: Floats,
    take: Callable[[int], bool],
) -> Iterator[int]:
    """Rows of the candidates, best first. Each one taken lowers the worth of those like it."""
    novelty = 1 - likeness(candidates, done)
    is_open = np.ones(len(candidates), bool)
    while is_open.any():
        # Where the model sees nothing at all, novelty alone decides.
        values = (worth(examples, so_far) + 1e-3) * novelty.clip(min=_MIN_NOVELTY)
        row = int(np.where(is_open, values, -1).argmax())
        is_open[row] = False
        if take(row):
            so_far = so_far + examples[row]
            novelty = np.minimum(novelty, 1 - candidates @ candidates[row])
            yield row


def reason(predictions: Dataset, threshold: float, so_far: Floats) -> str:
    """What the model sees in the one image of `predictions`, in words."""
    chances = _chances(predictions, threshold)
    counts = np.bincount(predictions.category_ids, chances, len(so_far))
    rare = (counts >= 0.5) & (so_far < _RARE_SHARE * so_far.mean())
    parts = []
    if rare.any():
        names = [predictions.class_names[each] for each in np.argsort(so_far) if rare[each]]
        parts.append(f"rare: {list_text(names)}")
    if unsure := int((np.abs(chances - 0.5) <= _UNSURE_MARGIN).sum()):
        parts.append(f"unsure of {count_text(unsure, 'box')}")
    if not parts and (sure := int((chances > 0.5).sum())):
        parts.append(f"{count_text(sure, 'more object')}")
    return "; ".join(parts) or "unlike the images so far"
