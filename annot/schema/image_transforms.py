"""Labels for images that have been resized or turned upright."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image

from annot.arrays import Floats, Ints
from annot.schema.box_formats import BoxFormat
from annot.schema.dataset import Dataset
from annot.schema.rle import mask_of, rle_from_patch
from annot.schema.rules import DECIMALS


def same_aspect_ratio(first_wh: tuple[int, int], second_wh: tuple[int, int]) -> bool:
    """Whether one size is the other one scaled, give or take the rounding to whole pixels."""
    small, large = sorted((first_wh, second_wh), key=max)
    scale = max(small) / max(large)
    return all(abs(side * scale - other) <= 1 for side, other in zip(large, small))


def resize_labels(dataset: Dataset, sizes_wh: Floats) -> Dataset:
    """The images at new sizes, with boxes and shapes scaled. `sizes_wh` is NaN where one stays."""
    changed = ~np.isnan(sizes_wh[:, 0])
    scales = np.where(changed[:, None], sizes_wh / dataset.sizes_wh, 1)[dataset.image_ids]
    masks = dataset.annotations["rle"].to_pylist()
    for row in np.flatnonzero(dataset.has("rle") & changed[dataset.image_ids]).tolist():
        width, height = sizes_wh[dataset.image_ids[row]].astype(int).tolist()
        masks[row] = resize_mask(masks[row], (width, height))
    xyxy = dataset.boxes(BoxFormat.XYXY) * np.tile(scales, 2)
    scaled = dataset.with_annotations(rle=None).with_boxes(xyxy.round(DECIMALS), BoxFormat.XYXY)
    return with_sizes(scaled.with_annotations(rle=masks), sizes_wh)


def with_sizes(dataset: Dataset, sizes_wh: Floats) -> Dataset:
    """The images at new sizes, with their labels left as they are."""
    columns = np.where(np.isnan(sizes_wh), dataset.sizes_wh, sizes_wh).T
    width, height = (pa.array(column, mask=np.isnan(column)) for column in columns)
    return dataset.with_images(width=width, height=height)


def resize_mask(rle: dict[str, Any], size_wh: tuple[int, int]) -> dict[str, Any]:
    pixels = Image.fromarray(mask_of(rle)).resize(size_wh, Image.Resampling.NEAREST)
    return rle_from_patch(np.asarray(pixels), 0, 0, size_wh)


# The EXIF orientations that swap the axes, and whether each then mirrors x and y.
_MIRRORS = {5: (False, False), 6: (True, False), 7: (True, True), 8: (False, True)}


def turn_labels_upright(dataset: Dataset, orientations: Ints) -> Dataset:
    """`orientations` has the EXIF value for each image whose labels are to turn, else 0."""
    box_orientations = orientations[dataset.image_ids]
    frames = dataset.frames_wh
    rows = np.flatnonzero(box_orientations).tolist()

    def points(flat: Any, row: int) -> Floats:
        swapped = np.reshape(flat, (-1, 2))[:, ::-1]
        return np.where(_MIRRORS[box_orientations[row]], frames[row] - swapped, swapped).round(
            DECIMALS
        )

    def keypoints(flat: list[float], row: int) -> list[float]:
        given = np.reshape(flat, (-1, 3))
        given[given[:, 2] > 0, :2] = points(given[given[:, 2] > 0, :2], row)
        return list(given.ravel().tolist())

    def mask(rle: dict[str, Any], row: int) -> dict[str, Any]:
        across, down = (-1 if mirrored else 1 for mirrored in _MIRRORS[box_orientations[row]])
        pixels = mask_of(rle).T[::down, ::across]
        return rle_from_patch(pixels, 0, 0, (rle["height"], rle["width"]))

    def rotation(old: dict[str, float], row: int) -> dict[str, float]:
        sign = 1 if box_orientations[row] in (6, 8) else -1
        return old | {"degrees": (90 + sign * old["degrees"]) % 360}

    xyxy = dataset.boxes(BoxFormat.XYXY)
    for row in rows:
        xyxy[row] = np.sort(points(xyxy[row], row), axis=0).ravel()
    movers: dict[str, Callable[[Any, int], Any]] = {
        "polygons": lambda rings, row: [points(ring, row).ravel().tolist() for ring in rings],
        "keypoints": keypoints,
        "rle": mask,
        "rotation": rotation,
    }
    columns = {}
    for name, move in movers.items():
        if dataset.annotations[name].null_count < len(box_orientations):
            values = columns[name] = dataset.annotations[name].to_pylist()
            for row in rows:
                if values[row]:
                    values[row] = move(values[row], row)
    return dataset.with_corners(xyxy, **columns)
