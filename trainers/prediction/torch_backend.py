"""A model in torch: on its device, in its precision, and in batches."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import batched, groupby
from typing import Self

import numpy as np
import torch
from accelerate.utils import gather_object
from PIL import Image
from torch import Tensor

from annot.trainers.data.batches import BatchLoader, ImageKey
from annot.trainers.devices import (
    autocast,
    best_precision,
    chosen_device,
    dtype_of,
    explain_out_of_memory,
    processes,
)
from annot.trainers.models.base import Detector, Predictor
from annot.trainers.models.frozen_backbone import FrozenBackbone
from annot.trainers.prediction.found import Found
from annot.trainers.prediction.runner import Backend, FoundByRow
from annot.trainers.settings import PredictSettings

# The default batch has about this many pixels. On a CPU, a larger one only falls out of the cache.
_CPU_BATCH_PIXELS = 800_000
_GPU_BATCH_PIXELS = 4_000_000
_MAX_BATCH_SIZE = 16
_MEMORY_ADVICE = "Lower --batch-size or --image-size."


class TorchBackend(Backend):
    def __init__(
        self,
        predictor: Predictor,
        settings: PredictSettings,
        feature_cache: FrozenBackbone | None = None,
    ) -> None:
        """The model runs as it is: on its device, and in the precision that `settings` names."""
        self.info = predictor.info
        self.precision = settings.precision or "fp32"
        self.default_nms = predictor.default_nms
        self._predictor = predictor
        self._settings = settings
        self._device = next(predictor.parameters()).device
        self._feature_cache = feature_cache

    @classmethod
    def for_prediction(
        cls, predictor: Predictor, settings: PredictSettings, *, keep_features: bool = False
    ) -> Self:
        """Move a model to its device and make it quick. It can no longer be trained."""
        device = chosen_device(settings.device)
        predictor.to(device)
        if settings.precision is None:
            needs_fp32 = predictor.info.precision == "fp32"
            settings = replace(settings, precision="fp32" if needs_fp32 else best_precision(device))
        if isinstance(predictor, Detector):
            predictor.freeze_backbone(dtype_of(settings.precision), keep_features=keep_features)
        return cls(predictor, settings)

    def detect[Key](self, images: Iterable[tuple[Key, Image.Image]]) -> Iterator[tuple[Key, Found]]:
        resized = ((key, *self._resized(image)) for key, image in images)
        for (_, height, width), same_size in groupby(resized, lambda each: each[1].shape):
            for batch in batched(same_size, self._batch_size(height * width)):
                keys, pixels, filled = zip(*batch)
                with explain_out_of_memory(_MEMORY_ADVICE):
                    results = self._detect_batch(torch.stack(pixels).to(self._device))
                yield from zip(keys, map(_unpadded, results, filled))

    def detect_validation(self, loader: BatchLoader, batch_size: int) -> list[Found]:
        """For images that come again after each epoch, whose pixels and features may be kept."""

        def detect_rows(rows: Sequence[int]) -> FoundByRow:
            results: FoundByRow = {}
            for batch in loader.batches(batched(map(ImageKey, rows), batch_size), self._device):
                found = self._detect_batch(batch.pixels, [("val", key) for key in batch.keys])
                results |= zip((key.row for key in batch.keys), found)
            return results

        results = self.share_out(range(len(loader)), detect_rows)
        in_order = [results[row] for row in range(len(loader))]
        nms = self.default_nms
        return [each.suppressed(nms) for each in in_order] if nms else in_order

    def share_out(
        self, rows: Sequence[int], detect: Callable[[Sequence[int]], FoundByRow]
    ) -> FoundByRow:
        ranks = processes()
        results = detect(rows[ranks.process_index :: ranks.num_processes])
        return dict(gather_object(list(results.items())))

    @torch.no_grad()
    def _detect_batch(
        self, pixels: Tensor, cache_keys: Sequence[Hashable] | None = None
    ) -> list[Found]:
        if self._feature_cache:
            self._feature_cache.keys = cache_keys
        with autocast(self._device, self._settings.precision):
            results = self._predictor.detect(pixels)
        return [
            Found(boxes.float().numpy(), labels.numpy(), scores.float().numpy())
            for boxes, labels, scores in (each.cpu() for each in results)
        ]

    def _resized(self, image: Image.Image) -> tuple[Tensor, tuple[float, float]]:
        """The input, and the share of its width and height that is not padding."""
        preprocessing = self._predictor.preprocessing(image.size, self._settings.image_size)
        return preprocessing.resize(image), preprocessing.filled_share(image.size)

    def _batch_size(self, pixels_per_image: int) -> int:
        if self._settings.batch_size:
            return self._settings.batch_size
        budget = _CPU_BATCH_PIXELS if self._device.type == "cpu" else _GPU_BATCH_PIXELS
        return min(max(budget // pixels_per_image, 1), _MAX_BATCH_SIZE)


def _unpadded(found: Found, filled: tuple[float, float]) -> Found:
    """A box that lies wholly in the padding is dropped."""
    if filled == (1, 1):
        return found
    boxes = (found.boxes / (filled * 2)).astype(np.float32)
    return found._replace(boxes=boxes).select(np.all(boxes[:, :2] < 1, axis=1))
