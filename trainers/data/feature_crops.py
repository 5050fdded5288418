"""Batches of crops from the views' cached features. All lengths here are in patches."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import torch

from annot.arrays import Floats
from annot.logs import logger
from annot.trainers.data.augment import visible_part
from annot.trainers.data.batches import Batch, ImageKey, targets_to_device
from annot.trainers.data.crops import crop_side, draw_box, draw_corner, draw_views
from annot.trainers.data.views import Views
from annot.trainers.devices import to_device
from annot.trainers.models.base import Target
from annot.trainers.models.dense.features import Encoded, FeatureExtractor
from annot.trainers.models.preprocessing import PADDING_GREY

# With this many views gone from the cache, the user is told why the run is slow.
_MANY_LOST_VIEWS = 50


class _Place(NamedTuple):
    """A box in a view, as xyxy, that a crop should hold. It may be a point."""

    key: ImageKey
    encoded: Encoded
    target: Target
    box: Floats


class FeatureCropLoader:
    def __init__(self, views: Views, extractor: FeatureExtractor, memory_bytes: int) -> None:
        """Views stay in memory up to `memory_bytes`. The others are read anew for each crop."""
        self._memory_bytes = memory_bytes
        self._lost_views = 0
        self._views = views
        self._extractor = extractor
        self._known: dict[int, tuple[str, Target]] = {}
        self._in_memory: dict[int, Encoded] = {}
        self._bytes_in_memory = 0

    def load(self, view: int) -> tuple[Encoded, Target]:
        """From memory, else from the cache, else through the backbone."""
        cache_key, target = self._known.get(view, (None, None))
        encoded = self._in_memory.get(view) or (cache_key and self._extractor.stored(cache_key))
        if cache_key and not encoded:
            self._note_lost_view()
        if not encoded or target is None:
            key = self._views.key(view)
            pixels = self._views.pixels(key)
            encoded, target = self._extractor.encode(pixels), self._views.target(key)
            self._known[view] = self._extractor.key(pixels), target
        if view not in self._in_memory and self._bytes_in_memory < self._memory_bytes:
            self._in_memory[view] = encoded
            self._bytes_in_memory += _size(encoded)
        return encoded, target

    def _note_lost_view(self) -> None:
        self._lost_views += 1
        if self._lost_views == _MANY_LOST_VIEWS:
            logger.warning(
                "Features keep vanishing from the cache, which slows this run. If other runs share "
                "it, raise ANNOT_CACHE_GB for all of them"
            )

    def forget(self, views: Collection[int]) -> None:
        for view in views:
            self._known.pop(view, None)
            if encoded := self._in_memory.pop(view, None):
                self._bytes_in_memory -= _size(encoded)

    def batch(
        self, views: np.ndarray, count: int, rng: np.random.Generator, device: torch.device
    ) -> Batch:
        """The first crop's object decides how large all are, so a large one is also seen whole."""
        places = [self._place(*each, rng) for each in draw_views(self._views, views, count, rng)]
        side = crop_side(places[0].box)
        largest_wh = np.max([_grid_wh(place.encoded) for place in places], axis=0)
        return _cut(places, np.minimum(side, largest_wh), rng, device)

    def _place(self, view: int, anchored: bool, rng: np.random.Generator) -> _Place:
        encoded, target = self.load(view)
        box = draw_box(self._views, target, anchored, rng)
        return _Place(self._views.key(view), encoded, target, box * np.tile(_grid_wh(encoded), 2))


def _size(encoded: Encoded) -> int:
    return encoded.pixels.nbytes + encoded.features.nbytes


def _grid_wh(encoded: Encoded) -> np.ndarray:
    return np.array(encoded.features.shape[1::-1])


def _cut(
    places: list[_Place], size_wh: np.ndarray, rng: np.random.Generator, device: torch.device
) -> Batch:
    """A view that is smaller than the crop is padded at its right and bottom."""
    width, height = size_wh.tolist()
    first = places[0].encoded
    patch = first.pixels.shape[1] // first.features.shape[0]
    pixels = first.pixels.new_full((len(places), 3, height * patch, width * patch), PADDING_GREY)
    features = first.features.new_zeros(len(places), height, width, first.features.shape[2])
    targets = []
    for row, (_, encoded, target, box) in enumerate(places):
        grid_wh = _grid_wh(encoded)
        corner = draw_corner(box, size_wh, grid_wh, rng)
        x, y = corner.tolist()
        part = encoded.features[y : y + height, x : x + width]
        features[row, : part.shape[0], : part.shape[1]] = part
        part = encoded.pixels[:, y * patch : (y + height) * patch, x * patch : (x + width) * patch]
        pixels[row, :, : part.shape[1], : part.shape[2]] = part
        corners = (target.boxes.numpy().reshape(-1, 2, 2) * grid_wh - corner) / size_wh
        targets.append(visible_part(corners.reshape(-1, 4), target.labels))
    return Batch(
        [place.key for place in places],
        to_device(pixels, device),
        targets_to_device(targets, device),
        to_device(features, device),
    )
