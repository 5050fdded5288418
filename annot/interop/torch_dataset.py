"""A dataset for one's own training code, in the conventions of torchvision's v2 transforms."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torchvision import tv_tensors

from annot.arrays import Mask
from annot.converters.options import Data, ReadOptions
from annot.converters.reading.api import ensure_dataset, read_images
from annot.errors import DataError
from annot.findings import MISSING_IMAGE, Finding, count_text, list_text
from annot.logs import log_findings
from annot.notes import Note, Notes, loss
from annot.schema.box_formats import BoxFormat, box_areas, reaches_outside
from annot.schema.dataset import Dataset
from annot.schema.rle import mask_of, polygon_mask
from annot.schema.rows import Annotation

Target = dict[str, Any]
Transforms = Callable[[Any, Target], tuple[Any, Any]]

BACKGROUND = "__background__"
_UNLABELLED = Note("unlabelled-left-out", "unlabelled image", "left out")
_NO_FILE = loss(MISSING_IMAGE, "image", "without a readable file left out", drops_images=True)
_CROWD = loss("crowd-dropped", "crowd region", "left out of the targets", drops_boxes=True)
_NO_AREA = loss("zero-area", "box", "with no area in the image left out", drops_boxes=True)
_CLIPPED = loss("out-of-bounds", "box", "clipped to the image")


class TorchDataset(torch.utils.data.Dataset[tuple[Any, Any]]):
    """Item `i` is the image and the target of `dataset[i]`.

    `class_names[label]` names a target's label, and `len(class_names)` is the number of classes
    that a model needs. `findings` says what was left out.
    """

    def __init__(
        self,
        dataset: Dataset,
        targets: Dataset,
        transforms: Transforms | None,
        findings: Sequence[Finding],
        *,
        background: bool,
        masks: bool,
    ) -> None:
        """`targets` has the images of `dataset`, with the boxes that a model can train on."""
        self.dataset = dataset
        self.transforms = transforms
        self.findings = tuple(findings)
        self.class_names = (BACKGROUND, *dataset.class_names) if background else dataset.class_names
        self._targets = targets
        self._xyxy = targets.boxes(BoxFormat.XYXY)
        self._labels = targets.category_ids + int(background)
        self._masks = masks

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        row = range(len(self))[index]
        sample = self._targets[row]
        image = tv_tensors.Image(torch.from_numpy(np.array(sample.image)).permute(2, 0, 1))
        height, width = image.shape[1:]
        rows = slice(self._targets.offsets[row], self._targets.offsets[row + 1])
        target: Target = {
            "boxes": tv_tensors.BoundingBoxes(
                torch.tensor(self._xyxy[rows], dtype=torch.float32),
                format="XYXY",
                canvas_size=(height, width),
            ),
            "labels": torch.tensor(self._labels[rows]),
            "image_id": row,
        }
        if self._masks:
            masks = np.array(
                [_mask(each, (width, height)) for each in sample.annotations], np.uint8
            )
            target["masks"] = tv_tensors.Mask(masks.reshape(-1, height, width))
        if self.transforms is None:
            return image, target
        return self.transforms(image, target)

    @staticmethod
    def collate(items: Sequence[tuple[Any, Any]]) -> tuple[list[Any], list[Any]]:
        """A `collate_fn`: lists of images and of targets, as torchvision's detectors take them."""
        return [image for image, _ in items], [target for _, target in items]

    def __repr__(self) -> str:
        return (
            f"<TorchDataset: {count_text(len(self), 'image')} ({list_text(self.class_names, 5)})>"
        )


def to_torch(
    dataset: Data,
    transforms: Transforms | None = None,
    *,
    background: bool = True,
    masks: bool = False,
    unlabelled: bool = False,
    reading: ReadOptions = ReadOptions(),
) -> TorchDataset:
    """A map-style torch dataset of `(image, target)` pairs, which `transforms` is called on.

    The image is upright RGB in uint8. The target has xyxy `boxes`, `labels` and `image_id`, and
    with `masks` one mask for each box. Labels count from 1, because torchvision's detectors keep 0
    for the background. With `background=False` they count from 0, as transformers' models expect.

    Unlabelled images would teach a model that their objects are background. They are left out,
    unless `unlabelled` is set.
    """
    notes = Notes()
    dataset = read_images(dataset, reading) if unlabelled else ensure_dataset(dataset, reading)
    dataset = _usable_images(dataset, unlabelled, reading.skip_invalid, notes)
    targets = _trainable_boxes(dataset, notes)
    if masks:
        _require_shapes(targets)
    findings = notes.findings()
    log_findings(findings)
    return TorchDataset(dataset, targets, transforms, findings, background=background, masks=masks)


def _usable_images(dataset: Dataset, unlabelled: bool, skip_invalid: bool, notes: Notes) -> Dataset:
    if not unlabelled:
        if not dataset.labelled.any():
            raise DataError("No image is labelled. To predict on them, pass unlabelled=True.")
        notes.add_images(_UNLABELLED, dataset, ~dataset.labelled)
        dataset = dataset.select_images(dataset.labelled)
    notes.add_images(_NO_FILE, dataset, ~dataset.has_pixels)
    if not dataset.has_pixels.any() or not (dataset.has_pixels.all() or skip_invalid):
        paths = dataset.images["path"].filter(~dataset.has_pixels).to_pylist()
        raise DataError(
            f"There is no readable file for {count_text(len(paths), 'image')}: {list_text(paths)}. "
            "image_dir says where they are, and skip_invalid=True goes on without them."
        )
    return dataset.select_images(dataset.has_pixels)


def _trainable_boxes(dataset: Dataset, notes: Notes) -> Dataset:
    """torchvision's detectors take a crowd for one object, and refuse a box without area."""
    xyxy = dataset.boxes(BoxFormat.XYXY)
    clipped = xyxy.clip(0, np.tile(dataset.frames_wh, 2))
    is_crowd = dataset.has("crowd")
    is_empty = ~is_crowd & (box_areas(clipped) == 0)
    keep = ~is_crowd & ~is_empty
    notes.add_boxes(_CROWD, dataset, is_crowd)
    notes.add_boxes(_NO_AREA, dataset, is_empty)
    notes.add_boxes(_CLIPPED, dataset, keep & reaches_outside(xyxy, dataset.frames_wh))
    return dataset.with_corners(clipped).select_annotations(keep)


def _require_shapes(dataset: Dataset) -> None:
    lacking = ~dataset.has("polygons") & ~dataset.has("rle")
    if lacking.any():
        paths = dataset.images["path"].take(np.unique(dataset.image_ids[lacking])).to_pylist()
        raise DataError(
            f"There is no polygon or mask for {count_text(int(lacking.sum()), 'box')}, "
            f"in {list_text(paths)}."
        )


def _mask(annotation: Annotation, size_wh: tuple[int, int]) -> Mask:
    if annotation.rle is not None:
        return mask_of(asdict(annotation.rle))
    return polygon_mask(annotation.polygons or (), size_wh)
