"""Cutting and resizing images, with their labels following."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from annot.arrays import Floats, Mask
from annot.converters.options import Data, ReadOptions
from annot.converters.reading.api import ensure_dataset
from annot.duplicates.related import tile_name
from annot.errors import DataError
from annot.files.names import stem_and_suffix
from annot.files.scratch import scratch_path
from annot.findings import list_text
from annot.images.decoding import load_upright, read_header
from annot.notes import Note, Notes
from annot.prepare.options import DEFAULT_TILE_SIZE, TileOptions
from annot.prepare.outcome import record_operation
from annot.runtime.parallel import in_threads
from annot.runtime.progress import track
from annot.schema import rle, shapes
from annot.schema.box_formats import box_areas
from annot.schema.dataset import Dataset
from annot.schema.extras import OWN
from annot.schema.rows import Annotation, Box, Rle, Rotation, Sample
from annot.schema.rules import DECIMALS, RING_LENGTH

IN_NO_TILE = Note(
    "boxes-in-no-tile",
    "box",
    "in no tile, as none shows enough; raise --size or --overlap",
    loss=True,
    drops_boxes=True,
)
ROTATION_DROPPED = Note(
    "rotation-dropped", "rotated box", "cut by a tile's edge reduced to the bounding box", loss=True
)
FLATTENED = Note(
    "image-flattened",
    "image",
    "with more than 8 bits, more than three bands or an alpha channel made 8-bit RGB",
)

# A large image takes gigabytes while it is cut, so few are cut at once.
_MAX_THREADS = 8

Window = tuple[int, int, int, int]
"""A tile's xyxy corners in the resized image."""


class _TiledImage(NamedTuple):
    tiles: list[Sample]
    boxes_in_no_tile: int = 0
    rotations_dropped: int = 0
    flattened: bool = False


def tile(
    dataset: Data, *, settings: TileOptions = TileOptions(), reading: ReadOptions = ReadOptions()
) -> Dataset:
    """Cut images into overlapping tiles, or resize them, with the labels following.

    The new image files last until the process ends, so write the result.
    """
    dataset = ensure_dataset(dataset, reading)
    if settings.size is None and settings.resize is None:
        settings = replace(settings, size=DEFAULT_TILE_SIZE)
    samples = list(dataset)
    if missing := [each.path for each in samples if each.file is None or each.width is None]:
        raise DataError(
            f"Tiling needs every image, and some are missing or unreadable: {list_text(missing)}."
        )
    notes = Notes()
    tiles: list[Sample] = []
    results = in_threads(lambda sample: _tile_image(sample, settings), samples, _MAX_THREADS)
    for sample, tiled in zip(track(samples, "Tiling"), results):
        tiles += tiled.tiles
        notes.add(IN_NO_TILE, detail=sample.path, count=tiled.boxes_in_no_tile)
        notes.add(ROTATION_DROPPED, detail=sample.path, count=tiled.rotations_dropped)
        if tiled.flattened:
            notes.add(FLATTENED, detail=sample.path)
    result = replace(
        Dataset.from_samples(tiles, dataset.classes),
        manifest=dataset.manifest,
        findings=dataset.findings,
        format=dataset.format,
    )
    return record_operation(result, notes, "tile", **asdict(settings))


def _tile_image(sample: Sample, settings: TileOptions) -> _TiledImage:
    original_wh = np.array([sample.width, sample.height], dtype=np.float64)
    size_wh = _resized(original_wh, settings.resize or max(original_wh))
    windows = shapes.tile_windows(size_wh, settings.size or max(size_wh), settings.overlap)
    is_plain = read_header(str(sample.file)).fits_rgb
    keeps_size = len(windows) == 1 and size_wh == tuple(original_wh)
    if keeps_size and is_plain:
        return _TiledImage([sample])

    image = load_upright(str(sample.file), max(size_wh)).resize(size_wh, Image.Resampling.LANCZOS)
    stem, suffix = stem_and_suffix(sample.path)
    if suffix.lower() not in (".jpg", ".jpeg"):
        suffix = ".png"
    if keeps_size:
        flattened = replace(sample, path=stem + suffix, file=_save_scratch(image, suffix))
        return _TiledImage([flattened], flattened=True)

    labels = _LabelCutter(sample.annotations, original_wh, size_wh, settings.min_visible)
    tiles = []
    for window in windows:
        name = stem if len(windows) == 1 else tile_name(stem, *window[:2])
        tiles.append(
            Sample(
                name + suffix,
                *_window_size(window),
                labels.cut(window),
                split=sample.split,
                labelled=sample.labelled,
                file=_save_scratch(_crop(image, window), suffix),
                source_format=sample.source_format,
                extras={key: value for key, value in sample.extras.items() if key == OWN},
            )
        )
    return _TiledImage(tiles, len(labels.in_no_tile), labels.rotations_dropped, not is_plain)


def _resized(size_wh: Floats, longer_side: float) -> tuple[int, int]:
    width, height = (size_wh * longer_side / max(size_wh)).round().clip(min=1)
    return int(width), int(height)


def _window_size(window: Window) -> tuple[int, int]:
    return window[2] - window[0], window[3] - window[1]


def _crop(image: Image.Image, window: Window) -> Image.Image:
    """As `Image.crop`, which applies the process's pixel limit and so would refuse a large window."""
    shift = (1, 0, window[0], 0, 1, window[1])
    return image.transform(_window_size(window), Image.Transform.AFFINE, shift)


def _save_scratch(image: Image.Image, suffix: str) -> Path:
    file = scratch_path(suffix)
    image.save(file, quality=95, subsampling=0, compress_level=3)
    return file


class _LabelCutter:
    """Gives each window of a resized image its annotations, and keeps track of what is lost."""

    def __init__(
        self,
        annotations: Sequence[Annotation],
        original_wh: Floats,
        size_wh: tuple[int, int],
        min_visible: float,
    ) -> None:
        self._annotations = annotations
        self._min_visible = min_visible
        self._scale = np.array(size_wh) / original_wh
        xyxy = np.reshape([each.box.xyxy for each in annotations], (-1, 4))
        # What lies outside the image is in no tile, and does not count against a box.
        self._xyxy = (xyxy * np.tile(self._scale, 2)).clip(0, np.tile(size_wh, 2))
        self._masks = {
            row: _resize_mask(each.rle, size_wh) for row, each in enumerate(annotations) if each.rle
        }
        self.in_no_tile = set(range(len(annotations)))
        self.rotations_dropped = 0

    def cut(self, window: Window) -> list[Annotation]:
        annotations = []
        for row in np.flatnonzero(self._visible_in(window)).tolist():
            old = self._annotations[row]
            new = _move_into(window, old, self._scale, self._masks.get(row))
            annotations.append(new)
            self.in_no_tile.discard(row)
            if old.rotation and not new.rotation:
                self.rotations_dropped += 1
        return annotations

    def _visible_in(self, window: Window) -> Mask:
        visible = self._xyxy.clip(np.tile(window[:2], 2), np.tile(window[2:], 2))
        areas = box_areas(self._xyxy)
        wholly_inside = (visible == self._xyxy).all(axis=1)
        shows_enough = (areas > 0) & (box_areas(visible) >= self._min_visible * areas)
        return np.asarray(wholly_inside | shows_enough)


def _resize_mask(mask: Rle, size_wh: tuple[int, int]) -> Image.Image:
    pixels = rle.mask_of(asdict(mask))
    return Image.fromarray(pixels).resize(size_wh, Image.Resampling.NEAREST)


def _move_into(
    window: Window, old: Annotation, scale: Floats, mask: Image.Image | None
) -> Annotation:
    """The annotation in a tile's coordinates, with its shapes cut at the tile's edges."""
    size_wh = _window_size(window)

    def to_tile(points: Any) -> Floats:
        return np.asarray(np.reshape(points, (-1, 2)) * scale - window[:2]).round(DECIMALS)

    corners = to_tile(old.box.xyxy)
    clipped = corners.clip(0, size_wh)
    is_cut = not np.array_equal(corners, clipped)
    fields: dict[str, Any] = {"box": Box(*clipped.ravel().tolist()), "source_id": None}
    fields["area"] = None if is_cut or old.area is None else old.area * float(scale.prod())
    if old.polygons:
        rings = [shapes.clip_ring(to_tile(ring), size_wh) for ring in old.polygons]
        rings = fields["polygons"] = [ring for ring in rings if RING_LENGTH.holds(len(ring))]
        if is_cut and rings:  # the rest of the object can be smaller than the rest of its box
            fields["box"] = Box(*shapes.extent([value for ring in rings for value in ring]))
    if mask:
        fields["rle"] = Rle(**rle.rle_from_patch(np.asarray(_crop(mask, window)), 0, 0, size_wh))
    if old.keypoints:
        keypoints = np.reshape(old.keypoints, (-1, 3))
        points, visibility = to_tile(keypoints[:, :2]), keypoints[:, 2]
        in_tile = (visibility > 0) & ((points >= 0) & (points <= size_wh)).all(axis=1)
        moved = np.column_stack([points, visibility])
        fields["keypoints"] = np.where(in_tile[:, None], moved, 0).ravel().tolist()
    if rotation := old.rotation:
        zoom = float(scale.mean())
        scaled = Rotation(rotation.width * zoom, rotation.height * zoom, rotation.degrees)
        fields["rotation"] = None if is_cut else scaled
    return replace(old, truncated=old.truncated or is_cut, **fields)
