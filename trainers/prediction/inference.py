"""Running a detector over a dataset's images, on every rank that there is."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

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
from annot.trainers.data.batches import stretched
from annot.trainers.devices import (
    autocast,
    best_precision,
    chosen_device,
    dtype_of,
    memory_explained,
    processes,
)
from annot.trainers.models.base import Detector, Found, Predictor
from annot.trainers.models.frozen import FrozenBackbone
from annot.trainers.settings import PredictSettings

_TILE_OVERLAP = 0.25
_TILE_NMS = 0.5
_EDGE = 0.01
# On a CPU, a larger batch only falls out of the cache.
_BATCH_PIXELS = {"cpu": 800_000, "gpu": 4_000_000}


class _Piece(NamedTuple):
    """An image or a tile of it. `window` is xyxy, from 0 to 1 of the image."""

    image: int
    window: Tensor
    pixels: Tensor


def readied(detector: Predictor, settings: PredictSettings) -> PredictSettings:
    """Move a detector to its device and make it quick. It can no longer be trained."""
    device = chosen_device(settings.device)
    detector.to(device)
    precision = settings.precision or (
        "fp32" if detector.card.precision == "fp32" else best_precision(device)
    )
    if isinstance(detector, Detector) and (backbone := detector.backbone()):
        FrozenBackbone(backbone, dtype_of(precision), detector.features_used)
    return replace(settings, precision=precision)


def detect_all(
    detector: Predictor, dataset: Dataset, settings: PredictSettings
) -> dict[int, Found]:
    """By row, in order. An image that turns out not to decode has no entry."""
    ranks, files = processes(), dataset.images["file"].to_pylist()
    # Images of one shape share a batch.
    mine = np.lexsort(dataset.sizes_wh.T)[ranks.process_index :: ranks.num_processes].tolist()
    loaded = track(
        in_threads(lambda row: _decoded(files[row]), mine, most=4), "Predicting", len(mine)
    )
    images = ((row, image) for image, row in zip(loaded, mine) if image is not None)
    own = detect_images(detector, images, settings)
    return dict(sorted(gather_object(list(own.items())), key=lambda item: item[0]))


def _decoded(file: str) -> Image.Image | None:
    try:
        return load_upright(file)
    except ImageError:
        return None


@torch.no_grad()
@memory_explained("Lower --batch-size or --image-size.")
def detect_images(
    detector: Predictor, images: Iterator[tuple[int, Image.Image]], settings: PredictSettings
) -> dict[int, Found]:
    device = next(detector.parameters()).device
    pieces = (piece for row, image in images for piece in _pieces(detector, row, image, settings))
    parts: dict[int, list[Found]] = {}
    for (_, height, width), alike in groupby(pieces, lambda piece: piece.pixels.shape):
        usual = _BATCH_PIXELS["cpu" if device.type == "cpu" else "gpu"] // (height * width)
        for batch in batched(alike, settings.batch_size or min(max(usual, 1), 16)):
            with autocast(device, settings.precision):
                results = detector.detect(torch.stack([piece.pixels for piece in batch]).to(device))
            for piece, result in zip(batch, results):
                parts.setdefault(piece.image, []).append(
                    _placed(Found(*(t.cpu() for t in result)), piece.window)
                )
    return {row: _merged(each, settings.nms or detector.default_nms) for row, each in parts.items()}


def _pieces(
    detector: Predictor, row: int, image: Image.Image, settings: PredictSettings
) -> Iterator[_Piece]:
    windows = [(0, 0, *image.size)]
    if settings.tile and max(image.size) > settings.tile:
        windows += tile_windows(image.size, settings.tile, _TILE_OVERLAP)
    for window in windows:
        tile = image if window == windows[0] else image.crop(window)
        pixels = stretched(
            tile, detector.input_size(tile.size, settings.image_size), detector.antialias
        )
        yield _Piece(row, torch.tensor(window) / torch.tensor(image.size * 2), pixels)


def _placed(found: Found, window: Tensor) -> Found:
    """In the image's frame. A box that a tile's inner edge cuts is left to a tile that has all of it."""
    inner = torch.cat([window[:2] > 0, window[2:] < 1])
    cut = torch.cat([found.boxes[:, :2] < _EDGE, found.boxes[:, 2:] > 1 - _EDGE], dim=1)
    whole = ~(cut & inner).any(dim=1)
    boxes = found.boxes * (window[2:] - window[:2]).repeat(2) + window[:2].repeat(2)
    return Found(boxes[whole], found.labels[whole], found.scores[whole])


def _merged(parts: list[Found], nms: float | None) -> Found:
    found = Found(*map(torch.cat, zip(*parts)))
    overlap = nms or (_TILE_NMS if len(parts) > 1 else None)
    if overlap is None:
        return found
    keep = batched_nms(found.boxes, found.scores, found.labels, overlap)
    return Found(*(column[keep] for column in found))
