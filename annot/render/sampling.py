"""Choosing the images that a grid shows."""

import numpy as np

from annot.schema.dataset import Dataset

# An image scores a point for each class that it would be the first to show, up to this many. The
# cap keeps the most crowded images from winning under every seed.
_MAX_NEW_CLASSES = 3
# Chance and being empty count for less than one new class, and a missing file for more than all.
_CHANCE_WEIGHT = 0.5
_EMPTY_PENALTY = 0.25
_MISSING_FILE_PENALTY = 1e6


def sample_covering_classes(dataset: Dataset, count: int, seed: int) -> list[int]:
    """A seeded draw that shows as many classes as it can. Images that have a file come first."""
    rng = np.random.default_rng(seed)
    base_scores = _CHANCE_WEIGHT * rng.random(len(dataset))
    base_scores[np.asarray(dataset.images["file"].is_null())] -= _MISSING_FILE_PENALTY
    base_scores[np.diff(dataset.offsets) == 0] -= _EMPTY_PENALTY
    # Each image with each class that it has, once.
    pairs = np.unique(dataset.image_ids * len(dataset.categories) + dataset.category_ids)
    images, classes = np.divmod(pairs, max(len(dataset.categories), 1))

    unseen = np.ones(len(dataset.categories))
    chosen: list[int] = []
    for _ in range(min(count, len(dataset))):
        new_classes = np.bincount(images, unseen[classes], len(dataset))
        needed_per_image = np.ceil(unseen.sum() / (count - len(chosen)))
        scores = base_scores + np.minimum(new_classes, min(needed_per_image, _MAX_NEW_CLASSES))
        image = int(scores.argmax())
        chosen.append(image)
        base_scores[image] = -np.inf
        unseen[classes[images == image]] = 0
    return chosen
