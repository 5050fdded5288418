"""What the loop gets its batches and its validation results from, and the feed of whole images."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from itertools import count, islice

import numpy as np
from torch.nn import functional

from annot.schema.dataset import Dataset
from annot.trainers.data.batches import Batch, BatchLoader, ImageKey, epoch_plan
from annot.trainers.models.frozen_backbone import CACHE_BYTES
from annot.trainers.prediction.found import Found
from annot.trainers.prediction.runner import ModelRunner
from annot.trainers.prediction.torch_backend import TorchBackend
from annot.trainers.settings import PredictSettings
from annot.trainers.training.display import Display
from annot.trainers.training.schedule import LoopState
from annot.trainers.training.step import Engine

# Where features are cached, each image gets only this many augmentations, which then repeat.
_CACHED_VARIANTS = 8
# From this progress on, strong augmentation gives way to light, so the model ends on real sizes.
_STRONG_UNTIL = 0.9
# Under strong augmentation, each batch is resized by a factor in this range...
_SCALES = (0.75, 1.25)
# ...unless it is smaller than this, as some models need a least number of pixels.
_MIN_SIDE_FOR_SCALING = 192


class Feed(ABC):
    steps_per_epoch: int
    images_per_step: float
    """On all ranks together."""
    max_validations: int | None = None
    """Where epochs are too short to validate after each."""

    def __init__(self, engine: Engine, dataset: Dataset) -> None:
        self.val = dataset.select_split("val")
        self._engine = engine
        self._settings = engine.settings
        self._batch_size = engine.settings.batch_size or 1
        self._backend = TorchBackend(
            engine.detector,
            PredictSettings(precision=engine.settings.precision),
            engine.feature_cache,
        )
        self._runner = ModelRunner(self._backend)

    def prepare(self, state: LoopState, elapsed: Callable[[], float], display: Display) -> None:  # noqa: B027
        """The work before a run's first step. It notes in `state` what a resumed run must know."""

    @abstractmethod
    def batch(self, state: LoopState, progress: float) -> Batch:
        """For the engine's next step. Call it once for each step."""

    def detect_val(self) -> list[Found]:
        return list(self._runner.detect_dataset(self.val).values())


class ImageFeed(Feed):
    """Whole images, each of them once in an epoch."""

    def __init__(self, engine: Engine, dataset: Dataset) -> None:
        super().__init__(engine, dataset)
        self._preprocessing = engine.detector.training_preprocessing()
        self._loader = BatchLoader.for_training(
            dataset.select_split("train"), self._preprocessing, self._settings
        )
        self._val_loader = BatchLoader(self.val, self._preprocessing)
        self.images_per_step = self._batch_size * engine.ranks.num_processes
        self.steps_per_epoch = math.ceil(len(self._loader) / self.images_per_step)
        self._batches: Iterator[Batch] | None = None

    def batch(self, state: LoopState, progress: float) -> Batch:
        engine = self._engine
        if self._batches is None:
            self._batches = self._loader.batches(self._plan(state), engine.device)
        if not self._varies_strongly:
            return next(self._batches)
        if progress >= _STRONG_UNTIL:
            self._loader.augment = "light"
            return next(self._batches)
        # All ranks draw the same size, so that none waits for another.
        factor = np.random.default_rng([self._settings.seed, engine.steps]).uniform(*_SCALES)
        return self._scaled(next(self._batches), factor)

    def largest_batch(self, size: int) -> Batch:
        """The images with the most boxes, at the largest scale."""
        rows = np.resize(np.argsort(-self._loader.box_counts), size).tolist()
        batch = self._loader.batch([ImageKey(row) for row in rows], self._engine.device)
        return self._scaled(batch, max(_SCALES)) if self._varies_strongly else batch

    def detect_val(self) -> list[Found]:
        if self._preprocessing.padding is not None:  # the model predicts without that padding
            return super().detect_val()
        return self._backend.detect_validation(self._val_loader, self._engine.pass_size)

    @property
    def _varies_strongly(self) -> bool:
        """Cached features hold for one size and strength alone."""
        return self._settings.augment == "strong" and self._engine.feature_cache is None

    def _scaled(self, batch: Batch, factor: float) -> Batch:
        size_wh = self._preprocessing.size_wh
        if min(size_wh) < _MIN_SIDE_FOR_SCALING:
            return batch
        width, height = self._engine.detector.input_size(size_wh, round(factor * max(size_wh)))
        pixels = functional.interpolate(batch.pixels.float(), (height, width), mode="bilinear")
        return batch._replace(pixels=pixels.round_().to(batch.pixels.dtype))

    def _plan(self, state: LoopState) -> Iterator[list[ImageKey]]:
        """The batches of all epochs from this step on, so that loading never pauses between two."""
        first, steps_done = divmod(self._engine.steps, self.steps_per_epoch)
        for epoch in count(first):
            plan = epoch_plan(
                len(self._loader),
                epoch,
                self._batch_size,
                self._settings.seed,
                variants=self._cached_variants(state),
                rank=self._engine.ranks.process_index,
                ranks=self._engine.ranks.num_processes,
            )
            yield from islice(plan, steps_done if epoch == first else 0, None)

    def _cached_variants(self, state: LoopState) -> int | None:
        """None where features are not cached or would not fit, so that repeating gains nothing."""
        if self._engine.feature_cache is None:
            return None
        variants = 1 if self._settings.augment == "none" else _CACHED_VARIANTS
        needed_bytes = len(self._loader) * variants * state.view_bytes
        return variants if needed_bytes <= CACHE_BYTES else None
