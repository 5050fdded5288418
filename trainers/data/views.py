"""Augmented views of the training images, each of which goes through the backbone only once."""

import numpy as np
import torch
from torch import Tensor

from annot.files.fingerprints import fingerprint
from annot.images.decoding import load_upright
from annot.schema.dataset import Dataset
from annot.trainers.data.augment import (
    Transform,
    random_transform,
    transform_pixels,
    transform_target,
)
from annot.trainers.data.batches import ImageKey, targets_of
from annot.trainers.models.base import Predictor, Target
from annot.trainers.settings import TrainSettings

# More views of one image teach no more.
_MAX_VARIANTS = 16


class Views:
    """A numbered sequence: each image as it is, then each mirrored and varied, and so on.

    Where there is time for only some of the images, those with rare classes tend to come first.
    A view depends on its image's file and not on its row, so other runs and folds make the same.
    """

    def __init__(self, train: Dataset, model: Predictor, settings: TrainSettings) -> None:
        self._model = model
        self._settings = settings
        self._files = train.images["file"].to_pylist()
        self._sizes_wh = train.sizes_wh
        self._targets = targets_of(train)
        self._seeds = [(settings.seed, *(fingerprint(file) or ())) for file in self._files]
        self._variants = 1 if settings.augment == "none" else _MAX_VARIANTS

        labels = torch.cat([each.labels for each in self._targets]).numpy()
        self.class_weights = np.bincount(labels).clip(min=1) ** -0.5
        """How much more often an object of each class is looked at, as rare ones count as much."""
        weights = [self.class_weights[each.labels.numpy()] for each in self._targets]
        lowest = self.class_weights.min(initial=1)
        waits = [
            np.random.default_rng(seed).exponential() / each.max(initial=lowest)
            for seed, each in zip(self._seeds, weights)
        ]
        self._rows = np.argsort(waits, kind="stable")
        self._weights = np.array([each.sum() for each in weights])[self._rows]

    def __len__(self) -> int:
        return self.images * self._variants

    @property
    def images(self) -> int:
        return len(self._rows)

    def key(self, view: int) -> ImageKey:
        variant, place = divmod(view, self.images)
        return ImageKey(int(self._rows[place]), variant)

    def weights(self, views: np.ndarray) -> np.ndarray:
        """For each, the sum of the class weights of its objects."""
        weights: np.ndarray = self._weights[views % self.images]
        return weights

    def pixels(self, key: ImageKey) -> Tensor:
        size_wh = tuple(self._sizes_wh[key.row].tolist())
        pixels = self._model.preprocessing(size_wh).resize(load_upright(self._files[key.row]))
        return transform_pixels(pixels[None], [self._transform(key)])[0] if key.variant else pixels

    def target(self, key: ImageKey) -> Target:
        target = self._targets[key.row]
        return transform_target(target, self._transform(key)) if key.variant else target

    def _transform(self, key: ImageKey) -> Transform:
        mirrored = self._settings.flip and key.variant % 2 == 1
        seed = (*self._seeds[key.row], key.variant)
        return random_transform(self._settings.augment or "light", seed, mirrored)
