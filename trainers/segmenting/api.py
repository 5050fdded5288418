"""Giving each box of a dataset a polygon or a mask."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
import safetensors.numpy
import xxhash
from safetensors import SafetensorError

from annot.arrays import Floats, Ints, Mask
from annot.converters.options import Data, ReadOptions
from annot.converters.reading.api import ensure_dataset
from annot.converters.writing.fit import polygons_that_are_boxes
from annot.errors import DataError
from annot.feature_cache import FeatureCache
from annot.files.checksums import file_checksum
from annot.images.decoding import ImageError, load_upright
from annot.logs import logger
from annot.notes import Note, Notes
from annot.prepare.outcome import record_operation
from annot.runtime.progress import track
from annot.schema import extras
from annot.schema.box_formats import BoxFormat
from annot.schema.dataset import Dataset
from annot.schema.rle import rle_from_patch
from annot.schema.shapes import tile_windows
from annot.trainers.segmenting.doubts import DOUBT, DOUBTFUL, doubt_about
from annot.trainers.segmenting.outlines import polygons_of, without_specks
from annot.trainers.segmenting.sam import BoxMask, Sam
from annot.trainers.settings import SegmentSettings

_KEPT = Note("outline-kept", "box", "with a polygon or mask already left unchanged", "info")
_NOT_UPRIGHT = Note(
    "not-segmented", "crowd region or rotated box", "left without an outline", "info"
)
_NO_AREA = Note("box-too-small", "box", "under a pixel across in the image left without an outline")
_NO_PIXELS = Note("image-not-segmented", "box", "without a readable image left without an outline")
_EMPTY = Note("mask-empty", "box", "in which the model found nothing left without an outline")

# Change this when the same model, image and boxes would give other outlines.
_VERSION = 1
# A box that the model would see smaller than this, in pixels, is looked at in a tile instead.
_MIN_SEEN_SIDE = 32
_TILE_OVERLAP = 0.25


class _Outline(msgspec.Struct, array_like=True):
    """`shape` is a value for the column `polygons` or `rle`, and None if the mask is empty."""

    shape: Any
    doubt: str | None


def segment(
    data: Data,
    *,
    settings: SegmentSettings = SegmentSettings(),
    reading: ReadOptions = ReadOptions(),
) -> Dataset:
    """The dataset with a polygon, or with `masks` a mask, for each box that has neither.

    Boxes stay as they are. Each image's result is cached, so an interrupted call goes on where it
    was when it is made again.
    """
    dataset, notes = ensure_dataset(data, reading), Notes()
    if not len(dataset.annotations):
        raise DataError("The data has no boxes to segment. `annot predict` can make some.")
    xyxy = dataset.boxes(BoxFormat.XYXY).clip(0, np.tile(dataset.frames_wh, 2))
    wanted = _boxes_to_segment(dataset, xyxy, notes)
    outlines = dict(_outlines(dataset, xyxy, wanted, settings)) if wanted.any() else {}
    done = np.isin(np.arange(len(wanted)), list(outlines))
    notes.add_boxes(_NO_PIXELS, dataset, wanted & ~done)
    if wanted.any() and not outlines:
        raise DataError("None of the images can be read. --image-dir says where they are.")
    result = _with_outlines(dataset, outlines, "rle" if settings.masks else "polygons", notes)
    model = os.fspath(settings.model)
    return record_operation(result, notes, "segment", model=model, masks=settings.masks)


def _boxes_to_segment(dataset: Dataset, xyxy: Floats, notes: Notes) -> Mask:
    """A polygon that only repeats its box, as converters write it, counts as none."""
    outlined = (dataset.has("polygons") & ~polygons_that_are_boxes(dataset)) | dataset.has("rle")
    reasons = {
        _KEPT: outlined,
        _NOT_UPRIGHT: dataset.has("crowd") | dataset.has("rotation"),
        _NO_AREA: np.any(xyxy[:, 2:] - xyxy[:, :2] < 1, axis=1),
    }
    wanted = np.ones(len(xyxy), bool)
    for note, applies in reasons.items():
        notes.add_boxes(note, dataset, wanted & applies)
        wanted &= ~applies
    return wanted


def _outlines(
    dataset: Dataset, xyxy: Floats, wanted: Mask, settings: SegmentSettings
) -> Iterator[tuple[int, _Outline]]:
    """By the row of each box whose image can be read."""
    sam, cache = Sam(os.fspath(settings.model), settings.device), FeatureCache()
    if not cache.capacity():
        logger.warning("%s has no room, so this job cannot resume; see `annot cache`", cache.folder)
    files = dataset.images["file"].to_pylist()
    images = np.unique(dataset.image_ids[wanted])
    for image in track(images[dataset.has_pixels[images]].tolist(), "Segmenting"):
        start, stop = dataset.offsets[image : image + 2]
        rows = start + np.flatnonzero(wanted[start:stop])
        inputs = (
            _VERSION,
            sam.identity,
            settings.masks,
            file_checksum(os.path.realpath(files[image])),
        )
        key = xxhash.xxh3_128_hexdigest(repr(inputs).encode() + xyxy[rows].tobytes())
        if (outlines := _cached(cache, key)) is None:
            try:
                outlines = _segment_image(sam, files[image], xyxy[rows], settings.masks)
            except ImageError:
                continue
            content = np.frombuffer(msgspec.json.encode(outlines), np.uint8)
            cache.add(key, safetensors.numpy.save({"outlines": content}))
        yield from zip(rows.tolist(), outlines)


def _cached(cache: FeatureCache, key: str) -> list[_Outline] | None:
    with suppress(OSError, ValueError, SafetensorError):  # deleted just now, or cut short
        if file := cache.find(key):
            content = safetensors.numpy.load_file(file)["outlines"].tobytes()
            return msgspec.json.decode(content, type=list[_Outline])
    return None


def _segment_image(sam: Sam, file: str, xyxy: Floats, as_masks: bool) -> list[_Outline]:
    image = load_upright(file)
    outlines = {}
    for window, rows in _windows(image.size, xyxy, sam.side):
        corner = np.tile(window[:2], 2)
        for row, mask in zip(rows.tolist(), sam.masks(image.crop(window), xyxy[rows] - corner)):
            mask = mask._replace(left=mask.left + window[0], top=mask.top + window[1])
            outlines[row] = _outline_of(mask, xyxy[row], image.size, as_masks)
    return [outlines[row] for row in range(len(xyxy))]


def _windows(
    size_wh: tuple[int, int], xyxy: Floats, side: int
) -> Iterator[tuple[tuple[int, int, int, int], Ints]]:
    """The parts of an image that the model looks at, each with the rows of its boxes."""
    seen_sides = (xyxy[:, 2:] - xyxy[:, :2]).max(axis=1) * side / max(size_wh)
    for_tiles = (seen_sides < _MIN_SEEN_SIDE) & (max(size_wh) >= 2 * side)
    remaining = np.ones(len(xyxy), bool)
    for window in tile_windows(size_wh, side, _TILE_OVERLAP) if for_tiles.any() else ():
        inside = np.all((xyxy[:, :2] >= window[:2]) & (xyxy[:, 2:] <= window[2:]), axis=1)
        if (taken := for_tiles & remaining & inside).any():
            yield window, np.flatnonzero(taken)
            remaining &= ~taken
    if remaining.any():
        yield (0, 0, *size_wh), np.flatnonzero(remaining)


def _outline_of(mask: BoxMask, box: Floats, size_wh: tuple[int, int], as_mask: bool) -> _Outline:
    mask = mask._replace(pixels=without_specks(mask.pixels))
    if not mask.pixels.any():
        return _Outline(None, None)
    if as_mask:
        return _Outline(rle_from_patch(*mask[:3], size_wh), doubt_about(mask))
    return _Outline(polygons_of(*mask[:3], box), doubt_about(mask))


def _with_outlines(
    dataset: Dataset, outlines: dict[int, _Outline], column: str, notes: Notes
) -> Dataset:
    """An object's stated area was its box's, so it goes, and writers work out the outline's."""
    names = "polygons", "rle", "area", "extras"
    columns = dataset.annotations.select(names).to_pydict()
    empty, doubtful = np.zeros((2, len(dataset.annotations)), bool)
    for row, outline in outlines.items():
        empty[row], doubtful[row] = outline.shape is None, outline.doubt is not None
        if outline.shape is not None:
            columns["polygons"][row] = columns["area"][row] = None
            columns[column][row] = outline.shape
        if outline.doubt:
            fields = extras.unpack(columns["extras"][row])
            fields.setdefault(extras.OWN, {})[DOUBT] = outline.doubt
            columns["extras"][row] = extras.pack(fields)
    notes.add_boxes(_EMPTY, dataset, empty)
    notes.add_boxes(DOUBTFUL, dataset, doubtful)
    return dataset.with_annotations(**columns)
