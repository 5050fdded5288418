"""How a dataset's images and boxes become batches for training and validation."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from annot.images.decoding import load_upright
from annot.runtime.parallel import in_threads
from annot.schema.box_formats import BoxFormat, box_areas
from annot.schema.dataset import Dataset
from annot.trainers.data.augment import random_transform, transform_pixels, transform_target
from annot.trainers.devices import to_device
from annot.trainers.models.base import Target
from annot.trainers.models.preprocessing import Preprocessing
from annot.trainers.settings import Augment, TrainSettings

# Resized images stay in memory up to this size, and the rest are decoded each time.
_DECODED_CACHE_BYTES = 2 * 1024**3
_LOADING_THREADS = 8


class ImageKey(NamedTuple):
    """A row of the dataset under one of its random augmentations. Equal keys give equal pixels."""

    row: int
    variant: int = 0


class Batch(NamedTuple):
    """`pixels` is uint8 of shape (B, 3, H, W). Crops from cached views come with `features`."""

    keys: list[ImageKey]
    pixels: Tensor
    targets: list[Target]
    features: Tensor | None = None

    def split(self, size: int) -> list[Batch]:
        parts = (slice(start, start + size) for start in range(0, len(self.keys), size))
        return [
            Batch(
                self.keys[part],
                self.pixels[part],
                self.targets[part],
                None if self.features is None else self.features[part],
            )
            for part in parts
        ]


class BatchLoader:
    """Gives a dataset's images resized for a model and augmented, with their boxes."""

    def __init__(
        self,
        dataset: Dataset,
        preprocessing: Preprocessing,
        augment: Augment = "none",
        seed: int = 0,
        flip: bool = True,
    ) -> None:
        self._preprocessing = preprocessing
        self.augment = augment
        self._seed = seed
        self._mirrored = None if flip else False
        self._files = dataset.images["file"].to_pylist()
        self._targets = targets_of(dataset)
        if preprocessing.padding is not None:
            for target, size_wh in zip(self._targets, dataset.sizes_wh.tolist()):
                target.boxes.mul_(torch.tensor(preprocessing.filled_share(size_wh) * 2))
        self.box_counts = np.diff(dataset.offsets)
        self._cache: dict[int, Tensor] = {}
        self._cache_capacity = _DECODED_CACHE_BYTES // (3 * math.prod(preprocessing.size_wh))

    @classmethod
    def for_training(
        cls, train: Dataset, preprocessing: Preprocessing, settings: TrainSettings
    ) -> Self:
        return cls(train, preprocessing, settings.augment or "light", settings.seed, settings.flip)

    def __len__(self) -> int:
        return len(self._files)

    def batches(self, plan: Iterable[Sequence[ImageKey]], device: torch.device) -> Iterator[Batch]:
        """Threads decode ahead for a GPU. On a CPU they would only take cores from the model."""

        def load(keys: Sequence[ImageKey]) -> tuple[list[ImageKey], Tensor]:
            width, height = self._preprocessing.size_wh
            pixels = torch.empty(
                (len(keys), 3, height, width), dtype=torch.uint8, pin_memory=device.type == "cuda"
            )
            np.stack([self.decoded(key.row).numpy() for key in keys], out=pixels.numpy())
            return list(keys), pixels

        on_cpu = device.type == "cpu"
        loaded = map(load, plan) if on_cpu else in_threads(load, plan, _LOADING_THREADS)
        for keys, pixels in loaded:
            yield self._augmented(keys, to_device(pixels, device))

    def batch(self, keys: Sequence[ImageKey], device: torch.device) -> Batch:
        return next(self.batches([keys], device))

    def decoded(self, row: int) -> Tensor:
        """One image at the model's size, without augmentation."""
        if row in self._cache:
            return self._cache[row]
        # Decoding a JPEG smaller smooths it, as antialiasing does.
        min_side = max(self._preprocessing.size_wh) if self._preprocessing.antialias else None
        pixels = self._preprocessing.resize(load_upright(self._files[row], min_side))
        if len(self._cache) < self._cache_capacity:
            self._cache[row] = pixels
        return pixels

    def _augmented(self, keys: list[ImageKey], pixels: Tensor) -> Batch:
        targets = [self._targets[key.row] for key in keys]
        if self.augment != "none":
            transforms = [
                random_transform(self.augment, (self._seed, *key), self._mirrored) for key in keys
            ]
            pixels = transform_pixels(pixels, transforms)
            targets = list(map(transform_target, targets, transforms))
        return Batch(keys, pixels, targets_to_device(targets, pixels.device))


def targets_of(dataset: Dataset) -> list[Target]:
    """Crowd regions, and boxes with no area inside the image, are not trained on."""
    boxes = dataset.boxes(BoxFormat.XYXY_NORMALIZED).clip(0, 1)
    keep = (box_areas(boxes) > 0) & ~dataset.has("crowd")
    counts = np.bincount(dataset.image_ids[keep], minlength=len(dataset)).tolist()
    boxes_by_image = torch.tensor(boxes[keep], dtype=torch.float32).split(counts)
    labels_by_image = torch.tensor(dataset.category_ids[keep]).split(counts)
    return list(map(Target, boxes_by_image, labels_by_image))


def targets_to_device(targets: list[Target], device: torch.device) -> list[Target]:
    """With one copy for each field, not for each image."""
    counts = [len(target.labels) for target in targets]
    fields = (to_device(torch.cat(field), device).split(counts) for field in zip(*targets))
    return list(map(Target, *fields))


def epoch_plan(
    image_count: int,
    epoch: int,
    batch_size: int,
    seed: int,
    *,
    variants: int | None = None,
    rank: int = 0,
    ranks: int = 1,
) -> Iterator[list[ImageKey]]:
    """One rank's batches of a shuffled epoch, whose last step is filled up from its start.

    With `variants`, an image's augmentations repeat after that many epochs.
    """
    order = np.random.default_rng([seed, epoch]).permutation(image_count)
    steps = math.ceil(image_count / (batch_size * ranks))
    variant = epoch % variants if variants else epoch
    for rows in np.resize(order, (steps, ranks, batch_size))[:, rank].tolist():
        yield [ImageKey(row, variant) for row in rows]
