"""The feed of a head on frozen features: which views get computed, and when."""

import math
import time
from collections.abc import Callable

import numpy as np

from annot.logs import logger
from annot.runtime.progress import track
from annot.schema.dataset import Dataset
from annot.trainers.data.batches import Batch
from annot.trainers.data.feature_crops import FeatureCropLoader
from annot.trainers.models.dense.dinov2 import Dinov2Detector
from annot.trainers.models.dense.features import FeatureExtractor
from annot.trainers.training.crop_feed import CropFeed
from annot.trainers.training.dense_defaults import SECONDS_PER_PATCH, patch_count
from annot.trainers.training.display import Display
from annot.trainers.training.schedule import LoopState
from annot.trainers.training.step import Engine

# Shares of a time limit: for the features of val, for all features until each image has one view,
# and for all features when that is so.
_VAL_SHARE = 0.06
_FIRST_VIEWS_SHARE = 0.5
_VIEWS_SHARE = 0.42
# A view costs about as much as this many crops of it.
_CROPS_PER_VIEW = 60
# The last view arrives at this progress, and so is still learnt from.
_LAST_VIEW_AT = 0.9
# The rest of the cache is left to val, and to other runs.
_CACHE_SHARE = 0.7
# Where the cache has less room than this, the pool is kept in memory instead.
_MEMORY_BYTES = 10**9
# This many views are timed to say how long a run will take.
_TIMED_VIEWS = 6


class FeatureFeed(CropFeed):
    """Crops come from a pool of views, which is filled before the first step.

    If the run has use for more views than the cache holds, new ones replace the oldest as it goes.
    """

    def __init__(
        self,
        engine: Engine,
        dataset: Dataset,
        detector: Dinov2Detector,
        extractor: FeatureExtractor,
    ) -> None:
        self._limit = 60 * (engine.settings.max_minutes or math.inf)
        view_seconds = SECONDS_PER_PATCH * patch_count(detector)
        super().__init__(engine, dataset, _VAL_SHARE * self._limit / view_seconds)
        self._scored_images = len(dataset) - self._views.images
        self._oldest = 0

        self._cache_folder = extractor.cache.folder
        disk_bytes = _CACHE_SHARE * extractor.cache.capacity()
        self._in_memory = disk_bytes < _MEMORY_BYTES
        self._loader = FeatureCropLoader(
            self._views, extractor, _MEMORY_BYTES if self._in_memory else 0
        )
        view_bytes = extractor.bytes_per_pixel * math.prod(detector.preprocessing().size_wh)
        self._pool_size = max(int(max(disk_bytes, _MEMORY_BYTES) / view_bytes), 1)

    @property
    def _total_steps(self) -> float:
        return self.steps_per_epoch * (self._settings.epochs or math.inf)

    @property
    def _wanted_views(self) -> int:
        """For the whole run, if time allows. With a number of epochs, each image is among them."""
        useful = self._total_steps * self._crops_per_step / _CROPS_PER_VIEW
        return int(min(max(useful, self._views.images), len(self._views)))

    def prepare(self, state: LoopState, elapsed: Callable[[], float], display: Display) -> None:
        if self._in_memory:
            logger.warning(
                "%s has little or no room, so later runs may compute the features again; see "
                "`annot cache`",
                self._cache_folder,
            )
        planned = min(self._wanted_views, self._pool_size)
        display.say(self._forecast(planned, elapsed))
        self._engine.detector.eval()
        self.detect_val()
        for view in track(range(planned), "Computing features"):
            self._loader.load(view)
            state.prepared_views = view + 1
            display.waiting(f"features of {view + 1:,} images computed")
            share = _FIRST_VIEWS_SHARE if view + 1 < self._views.images else _VIEWS_SHARE
            if elapsed() > share * self._limit:
                break
        state.preparing_seconds = elapsed()

    def batch(self, state: LoopState, progress: float) -> Batch:
        engine = self._engine
        pool = self._pool(state.prepared_views, engine.steps)
        self._loader.forget([view % len(self._views) for view in range(self._oldest, pool.start)])
        self._oldest = pool.start
        views = np.arange(pool.start, pool.stop) % len(self._views)
        if pool.stop > state.prepared_views:  # so that none passes through the pool unseen
            self._loader.load(int(views[-1]))
        return self._loader.batch(views, self._batch_size, self._rng_of_step(), engine.device)

    def _pool(self, prepared: int, step: int) -> range:
        if self._settings.max_minutes:
            made = int(step * self._crops_per_step / _CROPS_PER_VIEW)
        else:
            share = min(step / (_LAST_VIEW_AT * self._total_steps), 1)
            made = math.ceil(share * self._wanted_views)
        if len(self._views) <= self._pool_size:
            made = min(made, len(self._views))
        made = max(made, prepared, 1)
        return range(max(made - self._pool_size, 0), made)

    def _forecast(self, planned: int, elapsed: Callable[[], float]) -> str:
        """From the time of a few views, which are then in the cache, and of a step on them."""
        views = np.arange(min(planned, _TIMED_VIEWS))
        if not self._settings.max_minutes:  # an earlier, shorter run has cached the first ones
            views = views * planned // len(views)
        seconds = [_timed(self._loader.load, view) for view in views.tolist()]
        view_seconds = float(np.mean(seconds[1:] or seconds))
        if self._settings.max_minutes:
            unseen = self._scored_images - len(self.val)
            return (
                f"Training takes up to {_duration(self._limit)}, and scoring the model then about "
                f"{_duration(unseen * view_seconds)}."
            )

        def step() -> None:
            rng = np.random.default_rng(0)
            engine = self._engine
            engine.rehearse(self._loader.batch(views, self._batch_size, rng, engine.device))

        step_seconds = min(_timed(step) for _ in range(3))
        self._engine.detector.eval()
        cached_seconds = min(_timed(self._runner.detect_dataset, self.val[:1]) for _ in range(3))
        validations = min(self.max_validations, self._settings.epochs or 1)
        total = (
            elapsed()
            + (self._wanted_views + self._scored_images) * view_seconds
            + self._total_steps * step_seconds
            + (validations * len(self.val) + self._scored_images) * cached_seconds
        )
        return f"This will take about {_duration(total)}. --max-minutes sets another time."


def _timed(function: Callable[..., object], *arguments: object) -> float:
    began = time.monotonic()
    function(*arguments)
    return time.monotonic() - began


def _duration(seconds: float) -> str:
    return f"{math.ceil(seconds)} s" if seconds < 120 else f"{seconds / 60:.0f} minutes"
