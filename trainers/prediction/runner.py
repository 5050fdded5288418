"""Running a model over images, for prediction, the demo page and validation alike."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple, Self

import numpy as np
import torch
from accelerate.utils import gather_object
from PIL import Image
from torch import Tensor
from torchvision.ops import batched_nms

from annot.images.decoding import ImageError, load_upright
from annot.runtime.parallel import batched, in_threads
from annot.runtime.progress import track
from annot.schema.dataset import Dataset
from annot.schema.shapes import tile_windows
from annot.trainers.data.batches import BatchLoader, ImageKey
from annot.trainers.devices import (
    autocast,
    best_precision,
    chosen_device,
    dtype_of,
    explain_out_of_memory,
    processes,
)
from annot.trainers.models.base import Detections, Detector, Predictor
from annot.trainers.models.frozen_backbone import FrozenBackbone
from annot.trainers.settings import PredictSettings

_DECODING_THREADS = 4
# The default batch has about this many pixels. On a CPU, a larger one only falls out of the cache.
_CPU_BATCH_PIXELS = 800_000
_GPU_BATCH_PIXELS = 4_000_000
_MAX_BATCH_SIZE = 16
# The share of a tile that its neighbour also covers.
_TILE_OVERLAP = 0.25
# The IoU from which boxes of different tiles are taken for one object.
_TILE_NMS = 0.5
# A box that ends within this share of a tile from its edge counts as cut by that edge.
_EDGE_MARGIN = 0.01
_MEMORY_ADVICE = "Lower --batch-size or --image-size."


class _Region(NamedTuple):
    """The image in a row, or the tile of it at `window`, which is xyxy from 0 to 1.

    `filled` is the share of the input's width and height that it takes. The rest is padding.
    """

    row: int
    window: Tensor | None = None
    filled: tuple[float, float] = (1, 1)


class _Inputs(NamedTuple):
    """A batch of resized regions on the model's device, with keys if their features are cached."""

    regions: Sequence[_Region]
    pixels: Tensor
    cache_keys: Sequence[Hashable] | None = None


class ModelRunner:
    """The `detect_` methods differ only in where their pixels come from."""

    def __init__(
        self,
        predictor: Predictor,
        settings: PredictSettings,
        feature_cache: FrozenBackbone | None = None,
    ) -> None:
        """The model runs as it is: on its device, and in the precision that `settings` names."""
        self.predictor = predictor
        self.settings = settings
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

    @explain_out_of_memory(_MEMORY_ADVICE)
    def detect_image(self, image: Image.Image) -> Detections:
        return self._run(self._batches([(0, image)]))[0]

    @explain_out_of_memory(_MEMORY_ADVICE)
    def detect_dataset(self, dataset: Dataset) -> dict[int, Detections]:
        """By row, in order. An image that turns out not to decode has no entry."""
        files = dataset.images["file"].to_pylist()

        def load(rows: Sequence[int]) -> Iterator[_Inputs]:
            decoded = in_threads(lambda row: _decode(files[row]), rows, _DECODING_THREADS)
            images = zip(track(decoded, "Predicting", len(rows)), rows)
            return self._batches((row, image) for image, row in images if image is not None)

        by_shape = np.lexsort(dataset.sizes_wh.T).tolist()  # images of one shape share a batch
        return self._run_on_all_ranks(by_shape, load)

    def detect_validation(self, loader: BatchLoader, batch_size: int) -> dict[int, Detections]:
        """For images that come again after each epoch, whose pixels and features may be kept."""

        def load(rows: Sequence[int]) -> Iterator[_Inputs]:
            for batch in loader.batches(batched(map(ImageKey, rows), batch_size), self._device):
                regions = [_Region(key.row) for key in batch.keys]
                yield _Inputs(regions, batch.pixels, [("val", key) for key in batch.keys])

        return self._run_on_all_ranks(range(len(loader)), load)

    def _run_on_all_ranks(
        self, rows: Sequence[int], load: Callable[[Sequence[int]], Iterable[_Inputs]]
    ) -> dict[int, Detections]:
        """Each image is seen by exactly one rank, and every rank gets all the results."""
        ranks = processes()
        results = self._run(load(rows[ranks.process_index :: ranks.num_processes]))
        return dict(sorted(gather_object(list(results.items())), key=lambda item: item[0]))

    @torch.no_grad()
    def _run(self, batches: Iterable[_Inputs]) -> dict[int, Detections]:
        parts: dict[int, list[Detections]] = defaultdict(list)
        for regions, pixels, cache_keys in batches:
            if self._feature_cache:
                self._feature_cache.keys = cache_keys
            with autocast(self._device, self.settings.precision):
                results = self.predictor.detect(pixels)
            for (row, window, filled), detections in zip(regions, results):
                parts[row].append(_in_image_frame(_unpadded(detections.cpu(), filled), window))
        nms = self.settings.nms or self.predictor.default_nms
        return {row: _merge(each, nms) for row, each in parts.items()}

    def _batches(self, images: Iterable[tuple[int, Image.Image]]) -> Iterator[_Inputs]:
        resized = (each for row, image in images for each in self._resized_regions(row, image))
        for (_, height, width), same_size in groupby(resized, lambda each: each[1].shape):
            for batch in batched(same_size, self._batch_size(height * width)):
                regions, pixels = zip(*batch)
                yield _Inputs(regions, torch.stack(pixels).to(self._device))

    def _batch_size(self, pixels_per_image: int) -> int:
        if self.settings.batch_size:
            return self.settings.batch_size
        budget = _CPU_BATCH_PIXELS if self._device.type == "cpu" else _GPU_BATCH_PIXELS
        return min(max(budget // pixels_per_image, 1), _MAX_BATCH_SIZE)

    def _resized_regions(self, row: int, image: Image.Image) -> Iterator[tuple[_Region, Tensor]]:
        """The whole image, and then its tiles."""
        yield self._resized(row, None, image)
        if self.settings.tile and max(image.size) > self.settings.tile:
            for xyxy in tile_windows(image.size, self.settings.tile, _TILE_OVERLAP):
                window = torch.tensor(xyxy) / torch.tensor(image.size * 2)
                yield self._resized(row, window, image.crop(xyxy))

    def _resized(
        self, row: int, window: Tensor | None, image: Image.Image
    ) -> tuple[_Region, Tensor]:
        preprocessing = self.predictor.preprocessing(image.size, self.settings.image_size)
        return _Region(row, window, preprocessing.filled_share(image.size)), preprocessing.resize(
            image
        )


def _decode(file: str) -> Image.Image | None:
    try:
        return load_upright(file)
    except ImageError:
        return None


def _unpadded(detections: Detections, filled: tuple[float, float]) -> Detections:
    """A box that lies wholly in the padding is dropped."""
    if filled == (1, 1):
        return detections
    boxes = detections.boxes / torch.tensor(filled * 2)
    return detections._replace(boxes=boxes).select((boxes[:, :2] < 1).all(dim=1))


def _in_image_frame(detections: Detections, window: Tensor | None) -> Detections:
    """A box that a tile's inner edge cuts is dropped, and left to a tile that has all of it."""
    if window is None:
        return detections
    boxes = detections.boxes
    top_left, bottom_right = window[:2], window[2:]
    inner_edges = torch.cat([top_left > 0, bottom_right < 1])
    at_edges = torch.cat([boxes[:, :2] < _EDGE_MARGIN, boxes[:, 2:] > 1 - _EDGE_MARGIN], dim=1)
    cut = (at_edges & inner_edges).any(dim=1)
    boxes = boxes * (bottom_right - top_left).repeat(2) + top_left.repeat(2)
    return detections._replace(boxes=boxes).select(~cut)


def _merge(parts: list[Detections], nms: float | None) -> Detections:
    merged = Detections(*map(torch.cat, zip(*parts)))
    if nms is None and len(parts) > 1:
        nms = _TILE_NMS
    if nms is None:
        return merged
    return merged.select(batched_nms(merged.boxes, merged.scores, merged.labels, nms))
