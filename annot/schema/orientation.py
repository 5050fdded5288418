"""Moving labels from an image's stored pixels onto the upright image."""

from collections.abc import Callable
from typing import Any

import numpy as np

from annot.schema.box_formats import BoxFormat, Floats, Ints
from annot.schema.dataset import Dataset
from annot.schema.rle import mask_of, rle_from_patch
from annot.schema.rules import DECIMALS

# The EXIF orientations that swap the axes, and whether each then mirrors x and y.
_MIRRORS = {5: (False, False), 6: (True, False), 7: (True, True), 8: (False, True)}


def turned_upright(dataset: Dataset, orientations: Ints) -> Dataset:
    """`orientations` has the EXIF value for each image whose labels are to turn, else 0."""
    turns, frames = orientations[dataset.image_ids], dataset.frames_wh
    rows = np.flatnonzero(turns).tolist()

    def points(flat: Any, row: int) -> Floats:
        swapped = np.reshape(flat, (-1, 2))[:, ::-1]
        return np.where(_MIRRORS[turns[row]], frames[row] - swapped, swapped).round(DECIMALS)

    def keypoints(flat: list[float], row: int) -> list[float]:
        given = np.reshape(flat, (-1, 3))
        given[given[:, 2] > 0, :2] = points(given[given[:, 2] > 0, :2], row)
        return list(given.ravel().tolist())

    def mask(rle: dict[str, Any], row: int) -> dict[str, Any]:
        across, down = (-1 if mirrored else 1 for mirrored in _MIRRORS[turns[row]])
        pixels = mask_of(rle).T[::down, ::across]
        return rle_from_patch(pixels, 0, 0, (rle["height"], rle["width"]))

    def rotation(turn: dict[str, float], row: int) -> dict[str, float]:
        sign = 1 if turns[row] in (6, 8) else -1
        return turn | {"degrees": (90 + sign * turn["degrees"]) % 360}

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
        if dataset.annotations[name].null_count < len(turns):
            values = columns[name] = dataset.annotations[name].to_pylist()
            for row in rows:
                values[row] = values[row] and move(values[row], row)
    return dataset.with_corners(xyxy, **columns)
