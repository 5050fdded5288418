"""How images and their boxes reach the model."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision.transforms.v2 import functional

from annot.images.decoding import load_upright
from annot.runtime.parallel import in_threads
from annot.schema.box_formats import BoxFormat, box_areas
from annot.schema.dataset import Dataset
from annot.trainers.data.augment import draw_variation, varied_pixels, varied_target
from annot.trainers.devices import to_device
from annot.trainers.models.base import Target
from annot.trainers.settings import Augment

DECODED_BYTES = 2 * 1024**3
_LOADING_THREADS = 8


def stretched(image: Image.Image, size_wh: tuple[int, int], antialias: bool) -> Tensor:
    """The resize that transformers' image processors make."""
    pixels: Tensor = functional.resize(
        functional.pil_to_tensor(image), list(size_wh[::-1]), antialias=antialias
    )
    return pixels


def targets_of(dataset: Dataset) -> list[Target]:
    """Crowd regions, and boxes with no area inside the image, are not trained on."""
    boxes = dataset.boxes(BoxFormat.XYXY_NORMALIZED).clip(0, 1)
    keep = (box_areas(boxes) > 0) & ~dataset.has("crowd")
    counts = np.bincount(dataset.image_ids[keep], minlength=len(dataset)).tolist()
    columns = (
        torch.tensor(boxes[keep], dtype=torch.float32),
        torch.tensor(dataset.category_ids[keep]),
    )
    return [Target(*each) for each in zip(*(column.split(counts) for column in columns))]


class View(NamedTuple):
    """An image under one draw of the augmentation. Equal views have equal pixels."""

    image: int
    draw: int


class Batch(NamedTuple):
    views: list[View]
    pixels: Tensor
    targets: list[Target]

    def split(self, size: int) -> list["Batch"]:
        parts = (slice(start, start + size) for start in range(0, len(self.views), size))
        return [Batch(self.views[part], self.pixels[part], self.targets[part]) for part in parts]


class Views:
    """A dataset's images at the model's size, in batches of views."""

    def __init__(
        self,
        dataset: Dataset,
        size_wh: tuple[int, int],
        augment: Augment,
        seed: int,
        antialias: bool = True,
    ) -> None:
        self._antialias = antialias
        self.size_wh, self._augment, self._seed = size_wh, augment, seed
        self._files = dataset.images["file"].to_pylist()
        self.targets = targets_of(dataset)
        self._decoded: dict[int, Tensor] = {}
        self._room = DECODED_BYTES // (3 * size_wh[0] * size_wh[1])

    def __len__(self) -> int:
        return len(self._files)

    def decoded(self, image: int) -> Tensor:
        if image in self._decoded:
            return self._decoded[image]
        # Decoding a JPEG smaller smooths it, as antialiasing does.
        picture = load_upright(self._files[image], max(self.size_wh) if self._antialias else None)
        pixels = stretched(picture, self.size_wh, self._antialias)
        if len(self._decoded) < self._room:
            self._decoded[image] = pixels
        return pixels

    def batches(self, plan: Iterable[Sequence[View]], device: torch.device) -> Iterator[Batch]:
        """Threads decode ahead for a GPU. On a CPU they would only take cores from the model."""

        def load(views: Sequence[View]) -> tuple[list[View], Tensor]:
            width, height = self.size_wh
            pixels = torch.empty(
                (len(views), 3, height, width), dtype=torch.uint8, pin_memory=device.type == "cuda"
            )
            np.stack([self.decoded(view.image).numpy() for view in views], out=pixels.numpy())
            return list(views), pixels

        on_cpu = device.type == "cpu"
        for views, pixels in (
            map(load, plan) if on_cpu else in_threads(load, plan, _LOADING_THREADS)
        ):
            yield self._augmented(views, to_device(pixels, device))

    def batch(self, views: Sequence[View], device: torch.device) -> Batch:
        return next(self.batches([views], device))

    def _augmented(self, views: list[View], pixels: Tensor) -> Batch:
        targets = [self.targets[view.image] for view in views]
        if self._augment != "none":
            variations = [draw_variation(self._augment, (self._seed, *view)) for view in views]
            pixels = varied_pixels(pixels, variations)
            targets = list(map(varied_target, targets, variations))
        counts = [len(target.labels) for target in targets]
        columns = (
            to_device(torch.cat(each), pixels.device).split(counts) for each in zip(*targets)
        )
        return Batch(views, pixels, [Target(*each) for each in zip(*columns)])


def epoch_batches(
    count: int, epoch: int, batch_size: int, seed: int, draws: int | None, rank: int, ranks: int
) -> Iterator[list[View]]:
    """One rank's batches of a shuffled epoch. With `draws`, an image's views repeat after so many."""
    order = np.random.default_rng([seed, epoch]).permutation(count)
    stride = batch_size * ranks
    order = np.resize(order, -(-count // stride) * stride).reshape(-1, ranks, batch_size)
    for images in order[:, rank].tolist():
        yield [View(image, epoch % draws if draws else epoch) for image in images]
