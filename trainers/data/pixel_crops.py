"""Batches of crops from the images themselves, each zoomed, flipped and coloured anew."""

import math
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torchvision.transforms.v2 import functional

from annot.arrays import Floats
from annot.trainers.data.augment import Transform, random_transform, recoloured, visible_part
from annot.trainers.data.batches import Batch, ImageKey, targets_to_device
from annot.trainers.data.crops import crop_side, draw_box, draw_corner, draw_views
from annot.trainers.data.views import Views
from annot.trainers.devices import to_device
from annot.trainers.models.base import Target
from annot.trainers.models.dense.detector import DenseDetector
from annot.trainers.models.preprocessing import PADDING_GREY
from annot.trainers.settings import TrainSettings

# Resized images stay in memory up to this size.
_MEMORY_BYTES = 10**9
# A crop is far smaller than its image, so it can zoom more than a whole image could.
_MAX_LOG_ZOOM = 0.5
_UNCHANGED = Transform(np.ones(2), np.zeros(2), np.eye(3), 1)


class PixelCropLoader:
    """It uses only the first view of each image, which is the image as it is."""

    def __init__(self, views: Views, detector: DenseDetector, settings: TrainSettings) -> None:
        self._views = views
        self._settings = settings
        self._patch = detector.patch_size
        self.capacity = max(_MEMORY_BYTES // (3 * math.prod(detector.preprocessing().size_wh)), 1)
        """How many images it keeps decoded."""
        self._pixels = lru_cache(self.capacity)(views.pixels)

    def batch(
        self, pool: np.ndarray, count: int, rng: np.random.Generator, device: torch.device
    ) -> Batch:
        """The first crop's object decides how large all are, so a large one is also seen whole."""
        keys, boxes = [], []
        for view, anchored in draw_views(self._views, pool, count, rng):
            keys.append(key := self._views.key(view))
            box = draw_box(self._views, self._views.target(key), anchored, rng)
            boxes.append(box * np.tile(_size_wh(self._pixels(key)), 2))
        largest_wh = np.max([_size_wh(self._pixels(key)) for key in keys], axis=0)
        size_wh = np.minimum(self._patch * crop_side(boxes[0] / self._patch), largest_wh)
        transforms = [self._draw_transform(rng) for _ in keys]
        crops, targets = zip(
            *(self._cut(*each, size_wh, rng) for each in zip(keys, boxes, transforms))
        )
        pixels = recoloured(to_device(torch.stack(crops).contiguous(), device).float(), transforms)
        return Batch(keys, pixels, targets_to_device(list(targets), device))

    def _draw_transform(self, rng: np.random.Generator) -> Transform:
        if self._settings.augment == "none":
            return _UNCHANGED
        mirrored = None if self._settings.flip else False
        seed = [int(rng.integers(2**63))]
        transform = random_transform(self._settings.augment or "light", seed, mirrored)
        zoom = math.exp(rng.uniform(-_MAX_LOG_ZOOM, _MAX_LOG_ZOOM))
        return transform._replace(scale=zoom * np.sign(transform.scale))

    def _cut(
        self,
        key: ImageKey,
        box: Floats,
        transform: Transform,
        size_wh: np.ndarray,
        rng: np.random.Generator,
    ) -> tuple[Tensor, Target]:
        """An image that is smaller than the crop is padded."""
        image, target = self._pixels(key), self._views.target(key)
        window_wh = (size_wh / abs(transform.scale)).round().astype(int)
        corner = draw_corner(box, window_wh, _size_wh(image), rng)
        (x, y), (width, height) = corner.tolist(), window_wh.tolist()
        part = image[:, y : y + height, x : x + width]
        window = image.new_full((height, width, 3), PADDING_GREY).permute(2, 0, 1)
        window[:, : part.shape[1], : part.shape[2]] = part
        flipped_xy = transform.scale < 0
        crop = functional.resize(window, size_wh[::-1].tolist()).contiguous()
        crop = crop.flip([axis for axis, flipped in zip((2, 1), flipped_xy) if flipped])
        corners = (target.boxes.numpy().reshape(-1, 2, 2) * _size_wh(image) - corner) / window_wh
        corners = np.sort(np.where(flipped_xy, 1 - corners, corners), axis=1)
        return crop, visible_part(corners.reshape(-1, 4), target.labels)


def _size_wh(pixels: Tensor) -> np.ndarray:
    return np.array(pixels.shape[:0:-1])
