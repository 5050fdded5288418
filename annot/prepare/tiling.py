"""Cutting and resizing images, with their labels following."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from annot.arrays import Floats
from annot.converters.options import Data, ReadOptions
from annot.converters.reading.api import read_with
from annot.duplicates.related import tile_name
from annot.errors import DataError
from annot.files.names import split_suffix
from annot.files.scratch import scratch_path
from annot.findings import listed
from annot.images.decoding import load_upright, read_header
from annot.notes import Note, Notes
from annot.prepare.options import TileOptions
from annot.prepare.outcome import recorded
from annot.runtime.parallel import in_threads
from annot.runtime.progress import track
from annot.schema import rle, shapes
from annot.schema.box_formats import box_areas
from annot.schema.dataset import Dataset
from annot.schema.extras import OWN
from annot.schema.rows import Annotation, Box, Rle, Rotation, Sample
from annot.schema.rules import DECIMALS

LOST = Note(
    "boxes-in-no-tile",
    "box",
    "in no tile, as none shows enough; raise --size or --overlap",
    loss=True,
    drops_boxes=True,
)
UNTURNED = Note(
    "rotation-dropped", "rotated box", "cut by a tile's edge reduced to the bounding box", loss=True
)
FLATTENED = Note(
    "image-flattened",
    "image",
    "with more than 8 bits, more than three bands or an alpha channel made 8-bit RGB",
)
Window = tuple[int, int, int, int]


class _Cut(NamedTuple):
    """An image's tiles, how many boxes are in none, and how many lost their rotation."""

    tiles: list[Sample]
    lost: int = 0
    unturned: int = 0
    flattened: bool = False


def tile(
    dataset: Data, *, settings: TileOptions = TileOptions(), reading: ReadOptions = ReadOptions()
) -> Dataset:
    """The new images last until the process ends, so write the result."""
    dataset, notes = read_with(dataset, reading), Notes()
    if settings.size is None and settings.resize is None:
        settings = replace(settings, size=640)
    samples = list(dataset)
    if absent := [sample.path for sample in samples if sample.file is None or sample.width is None]:
        raise DataError(
            f"Tiling needs every image, and some are missing or unreadable: {listed(absent)}."
        )
    pieces: list[Sample] = []
    # A large image takes gigabytes while it is cut.
    done = in_threads(lambda each: _cut(each, settings), samples, most=8)
    for sample, cut in zip(track(samples, "Tiling"), done):
        pieces += cut.tiles
        notes.add(LOST, detail=sample.path, count=cut.lost)
        notes.add(UNTURNED, detail=sample.path, count=cut.unturned)
        if cut.flattened:
            notes.add(FLATTENED, detail=sample.path)
    result = Dataset.from_samples(pieces, dataset.classes)
    result = replace(
        result, manifest=dataset.manifest, findings=dataset.findings, format=dataset.format
    )
    return recorded(result, notes, "tile", **asdict(settings))


def _cut(sample: Sample, settings: TileOptions) -> _Cut:
    before = np.array([sample.width, sample.height], dtype=np.float64)
    width, height = (
        (before * (settings.resize or max(before)) / max(before))
        .round()
        .clip(min=1)
        .astype(int)
        .tolist()
    )
    windows = shapes.tile_windows(
        (width, height), settings.size or max(width, height), settings.overlap
    )
    plain = read_header(str(sample.file)).plain
    whole = len(windows) == 1 and (width, height) == tuple(before)
    if whole and plain:
        return _Cut([sample])
    image = load_upright(str(sample.file), max(width, height)).resize(
        (width, height), Image.Resampling.LANCZOS
    )
    stem, suffix = split_suffix(sample.path)
    suffix = suffix if suffix.lower() in (".jpg", ".jpeg") else ".png"
    if whole:
        file = _saved(image, suffix)
        return _Cut([replace(sample, path=f"{stem}{suffix}", file=file)], flattened=True)
    scale, tiles, placed, unturned = np.array([width, height]) / before, [], set(), 0
    masks = {
        row: _scaled_mask(each.rle, image.size)
        for row, each in enumerate(sample.annotations)
        if each.rle
    }
    xyxy = np.reshape([each.box.xyxy for each in sample.annotations], (-1, 4)) * np.tile(scale, 2)
    for window in windows:
        objects = []
        for row in _shown(xyxy, window, image.size, settings.min_visible):
            old = sample.annotations[row]
            objects.append(_moved(old, scale, window, masks.get(row)))
            placed.add(row)
            unturned += bool(old.rotation and not objects[-1].rotation)
        file = _saved(_cropped(image, window), suffix)
        name = (stem if len(windows) == 1 else tile_name(stem, *window[:2])) + suffix
        size = window[2] - window[0], window[3] - window[1]
        tiles.append(
            Sample(
                name,
                *size,
                objects,
                split=sample.split,
                labelled=sample.labelled,
                file=file,
                source_format=sample.source_format,
                extras={key: value for key, value in sample.extras.items() if key == OWN},
            )
        )
    return _Cut(tiles, len(sample.annotations) - len(placed), unturned, flattened=not plain)


def _cropped(image: Image.Image, window: Window) -> Image.Image:
    """As `crop`, which applies the process's pixel limit and so would refuse a large window."""
    size = window[2] - window[0], window[3] - window[1]
    shift = (1, 0, window[0], 0, 1, window[1])
    return image.transform(size, Image.Transform.AFFINE, shift)


def _saved(image: Image.Image, suffix: str) -> Path:
    file = scratch_path(suffix)
    image.save(file, quality=95, subsampling=0, compress_level=3)
    return file


def _shown(xyxy: Floats, window: Window, size_wh: tuple[int, int], least: float) -> list[int]:
    """The boxes of which the window has enough, out of what the image has of them."""
    whole = xyxy.clip(0, np.tile(size_wh, 2))
    part = xyxy.clip(np.tile(window[:2], 2), np.tile(window[2:], 2))
    areas, within = box_areas(whole), (part == whole).all(axis=1)
    return list(
        np.flatnonzero(within | ((areas > 0) & (box_areas(part) >= least * areas))).tolist()
    )


def _scaled_mask(mask: Rle, size_wh: tuple[int, int]) -> Image.Image:
    pixels = rle.mask_of(asdict(mask))
    return Image.fromarray(pixels).resize(size_wh, Image.Resampling.NEAREST)


def _moved(old: Annotation, scale: Floats, window: Window, mask: Image.Image | None) -> Annotation:
    size = window[2] - window[0], window[3] - window[1]

    def placed(points: Any) -> Floats:
        return np.asarray(np.reshape(points, (-1, 2)) * scale - window[:2]).round(DECIMALS)

    corners = placed(old.box.xyxy)
    inside = corners.clip(0, size)
    cut, zoom = not np.array_equal(corners, inside), float(scale.mean())
    fields: dict[str, Any] = {"box": Box(*inside.ravel().tolist()), "source_id": None}
    fields["area"] = None if cut or old.area is None else old.area * float(scale.prod())
    if old.polygons:
        rings = [
            ring
            for each in old.polygons
            if len(ring := shapes.clipped_ring(placed(each), size)) >= 6
        ]
        fields["polygons"] = rings
        if cut and rings:  # what is left of the object can be smaller than what is left of its box
            fields["box"] = Box(*shapes.extent([value for ring in rings for value in ring]))
    if mask:
        fields["rle"] = Rle(**rle.rle_from_patch(np.asarray(_cropped(mask, window)), 0, 0, size))
    if old.keypoints:
        given = np.reshape(old.keypoints, (-1, 3))
        points = placed(given[:, :2])
        seen = (given[:, 2] > 0) & ((points >= 0) & (points <= size)).all(axis=1)
        fields["keypoints"] = (
            np.where(seen[:, None], np.column_stack([points, given[:, 2]]), 0).ravel().tolist()
        )
    if turn := old.rotation:
        fields["rotation"] = (
            None if cut else Rotation(turn.width * zoom, turn.height * zoom, turn.degrees)
        )
    return replace(old, truncated=old.truncated or cut, **fields)
