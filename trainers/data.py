"""Which images a run trains on, and how they reach the model."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision.transforms.v2 import functional

from annot.converters.common.notes import Note, Notes
from annot.logs import log_findings
from annot.media.images import load_upright
from annot.media.parallel import in_threads
from annot.media.progress import track
from annot.prepare.options import SplitOptions
from annot.prepare.splitting import image_groups
from annot.prepare.stratify import stratified_parts
from annot.schema.box_formats import BoxFormat, box_areas
from annot.schema.classes import without_parent_class
from annot.schema.dataset import Dataset
from annot.schema.errors import DataError
from annot.trainers.augment import augmented
from annot.trainers.models.base import Target
from annot.trainers.settings import Augment

DECODED_BYTES = 2 * 1024**3
UNLABELLED = Note("unlabelled-left-out", "unlabelled image", "not used")
NO_FILE = Note("missing-image", "image", "without a readable file not used")
DRAWN = Note("split-drawn", "image", "dealt into splits by a seeded draw, as the data lacks some")
OTHER_SPLIT = Note("split-not-used", "image", "outside train, val and test not used")


def usable_images(dataset: Dataset) -> Dataset:
    notes = Notes()
    unlabelled = ~np.asarray(dataset.images["labelled"])
    absent = ~dataset.has_pixels
    notes.add_images(UNLABELLED, dataset, unlabelled)
    notes.add_images(NO_FILE, dataset, absent & ~unlabelled)
    dataset = without_parent_class(dataset.select_images(~unlabelled & ~absent))
    if not len(dataset.annotations):
        raise DataError(
            "There is no box on an image that was found, so nothing to train on.", notes.findings()
        )
    log_findings(notes.findings())
    return dataset


def with_training_splits(dataset: Dataset, seed: int) -> Dataset:
    """The usable images, in train, val and perhaps test. Nothing is ever drawn from test."""
    dataset, notes = usable_images(dataset), Notes()
    val, test = dataset.in_split("val"), dataset.in_split("test")
    pool = dataset.in_split("train") if "train" in dataset.splits else ~val & ~test
    if not pool.any():
        pool, val = val, pool
    if pool.sum() < 2 - val.any():
        raise DataError(
            "Too few images lie outside the test split to train on. Run `annot split` first."
        )
    splits = np.array(dataset.images["split"].to_pylist(), dtype=object)
    splits[pool] = "train"
    if not val.any():
        usual = SplitOptions()
        shares = (
            usual.train,
            usual.val,
            0 if test.any() or "train" in dataset.splits else usual.test,
        )
        parts = stratified_parts(
            drawn := dataset.select_images(pool), shares, seed, image_groups(drawn)
        )
        if not {0, 1} <= set(parts.tolist()):  # all are copies of a few; the checks will say so
            parts = stratified_parts(drawn, shares, seed)
        splits[pool] = np.array(["train", "val", "test"], dtype=object)[parts]
        notes.add(DRAWN, count=int(pool.sum()))
        dataset = dataset.with_manifest(dataset.manifest.after("split", seed=seed))
    notes.add_images(OTHER_SPLIT, dataset, ~(pool | val | test))
    log_findings(notes.findings())
    return dataset.with_images(split=splits.tolist()).select_images(pool | val | test)


def stretched(image: Image.Image, size_wh: tuple[int, int], antialias: bool) -> Tensor:
    """The resize that transformers' image processors make."""
    pixels: Tensor = functional.resize(
        functional.pil_to_tensor(image), list(size_wh[::-1]), antialias=antialias
    )
    return pixels


def targets_of(dataset: Dataset) -> list[Target]:
    """Crowd regions, and boxes with no area inside the image, are not trained on."""
    boxes = dataset.boxes(BoxFormat.XYXY_NORMALIZED).clip(0, 1)
    keep = (box_areas(boxes) > 0) & ~np.asarray(dataset.annotations["crowd"])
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


class Views(torch.utils.data.Dataset[Batch]):
    """A dataset's images at the model's size, indexed by a list of views."""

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

    def preload(self) -> None:
        """Decode before worker processes start, so that they share the result."""
        list(
            track(
                in_threads(self.decoded, range(count := min(len(self), self._room))),
                "Decoding images",
                count,
            )
        )

    def __getitem__(self, views: Sequence[View]) -> Batch:
        pairs = [
            augmented(
                self.decoded(view.image),
                self.targets[view.image],
                self._augment,
                hash((self._seed, *view)) % 2**63,
            )
            for view in views
        ]
        return Batch(
            list(views),
            torch.stack([pixels for pixels, _ in pairs]),
            [target for _, target in pairs],
        )


def epoch_batches(
    count: int, epoch: int, batch_size: int, seed: int, draws: int | None, rank: int, ranks: int
) -> Iterator[list[View]]:
    """One rank's batches of a shuffled epoch. With `draws`, an image's views repeat after so many."""
    order = np.random.default_rng([seed, epoch]).permutation(count)
    stride = batch_size * ranks
    order = np.resize(order, -(-count // stride) * stride).reshape(-1, ranks, batch_size)
    for images in order[:, rank].tolist():
        yield [View(image, epoch % draws if draws else epoch) for image in images]
