"""Choosing the images that a grid shows."""

import numpy as np

from annot.schema.dataset import Dataset


def covering_images(dataset: Dataset, count: int, seed: int) -> list[int]:
    """A seeded draw that shows as many classes as it can. Images that have a file come first."""
    random = np.random.default_rng(seed)
    absent = np.asarray(dataset.images["file"].is_null())
    merit = random.random(len(dataset)) / 2 - 1e6 * absent - (np.diff(dataset.offsets) == 0) / 4
    pairs = np.unique(dataset.image_ids * len(dataset.categories) + dataset.category_ids)
    owners, classes = np.divmod(pairs, max(len(dataset.categories), 1))
    unseen, chosen = np.ones(len(dataset.categories)), list[int]()
    for _ in range(min(count, len(dataset))):
        # Capping the gain keeps the most crowded images from winning under every seed.
        gain = np.bincount(owners, unseen[classes], len(dataset))
        enough = np.ceil(unseen.sum() / (count - len(chosen)))
        image = int((np.minimum(gain, min(enough, 3)) + merit).argmax())
        chosen.append(image)
        merit[image], unseen[classes[owners == image]] = -np.inf, 0
    return chosen
