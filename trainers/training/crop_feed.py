"""The feeds of the dense head, which learns from crops, and the one that cuts them from pixels."""

import math
from typing import cast

import numpy as np

from annot.schema.dataset import Dataset
from annot.trainers.data.batches import Batch
from annot.trainers.data.pixel_crops import PixelCropLoader
from annot.trainers.data.views import Views
from annot.trainers.models.dense.detector import DenseDetector
from annot.trainers.training.dense_defaults import crops_per_image
from annot.trainers.training.feed import Feed
from annot.trainers.training.schedule import LoopState
from annot.trainers.training.step import Engine

# Validation during the run takes a sample of val, of a size between these and at most train's.
_MIN_VAL_IMAGES, _MAX_VAL_IMAGES = 16, 400
# A pool that does not hold all images takes this share of the loader's memory.
_POOL_SHARE = 0.5


class CropFeed(Feed):
    """An epoch has as many crops as would cover each image once."""

    max_validations: int = 10

    def __init__(self, engine: Engine, dataset: Dataset, affordable_val: float = math.inf) -> None:
        """`affordable_val` is how many images of val there is time for."""
        super().__init__(engine, dataset)
        self._detector = cast(DenseDetector, engine.detector)
        self._views = Views(dataset.select_split("train"), self._detector, self._settings)
        self._crops_per_step = self._batch_size * engine.ranks.num_processes
        self.images_per_step = self._crops_per_step / crops_per_image(self._detector)
        self.steps_per_epoch = math.ceil(self._views.images / self.images_per_step)
        most = min(affordable_val, self._views.images, _MAX_VAL_IMAGES)
        rows = np.random.default_rng(0).permutation(len(self.val))
        self.val = self.val.select_images(np.sort(rows[: max(int(most), _MIN_VAL_IMAGES)]))

    def _rng_of_step(self) -> np.random.Generator:
        engine = self._engine
        return np.random.default_rng(
            [self._settings.seed, engine.steps, engine.ranks.process_index]
        )


class PixelCropFeed(CropFeed):
    """Crops come from all images if memory holds them, else from a pool that moves through them.

    The pool goes round once in an epoch, so an image is decoded once for all of its crops.
    """

    def __init__(self, engine: Engine, dataset: Dataset) -> None:
        super().__init__(engine, dataset)
        self._loader = PixelCropLoader(self._views, self._detector, self._settings)

    def batch(self, state: LoopState, progress: float) -> Batch:
        engine, images, capacity = self._engine, self._views.images, self._loader.capacity
        size = images if images <= capacity else math.ceil(_POOL_SHARE * capacity)
        pool = (int(engine.steps * self.images_per_step) + np.arange(size)) % images
        return self._loader.batch(pool, self._batch_size, self._rng_of_step(), engine.device)
