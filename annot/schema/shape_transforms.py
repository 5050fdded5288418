"""Moving and scaling an object's shapes along with its box."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pyarrow as pa

from annot.arrays import Floats
from annot.schema.box_formats import FLOAT_NOISE, same_box
from annot.schema.rle import patch_of, rle_from_patch
from annot.schema.rows import Annotation, Box, Rle, Rotation
from annot.schema.rules import DECIMALS
from annot.schema.shapes import corners_of


class _BoxMap:
    """The map of one xyxy box onto another. A side of no length is moved and not scaled."""

    def __init__(self, old: Sequence[float], new: Sequence[float]) -> None:
        old_corner, old_end = np.reshape(old, (2, 2))
        new_corner, new_end = np.reshape(new, (2, 2))
        old_size = old_end - old_corner
        self.size_wh = new_end - new_corner
        self.scale = np.divide(self.size_wh, old_size, out=np.ones(2), where=old_size > 0)
        self.shift = new_corner - old_corner * self.scale

    def points(self, flat: Any) -> Floats:
        return np.asarray(np.reshape(flat, (-1, 2)) * self.scale + self.shift).round(DECIMALS)

    def area(self, area: float) -> float:
        return round(area * float(self.scale.prod()), DECIMALS)

    def polygons(self, rings: Sequence[Sequence[float]]) -> list[list[float]]:
        return [self.points(ring).ravel().tolist() for ring in rings]

    def keypoints(self, flat: Sequence[float]) -> list[float]:
        given = np.array(flat, dtype=np.float64).reshape(-1, 3)
        placed = given[:, 2] > 0
        given[placed, :2] = self.points(given[placed, :2])
        return list(given.ravel().tolist())

    def rle(self, rle: dict[str, Any]) -> dict[str, Any]:
        """Each pixel takes the value of the one that moved onto its centre."""
        patch, *corner = patch_of(rle)
        size_wh = rle["width"], rle["height"]
        starts, sources = [], []
        for axis, length in enumerate(patch.shape[::-1]):
            centres = np.arange(size_wh[axis]) + 0.5 - self.shift[axis]
            with np.errstate(divide="ignore", invalid="ignore"):
                source = np.floor(centres / self.scale[axis]) - corner[axis]
            covered = (source >= 0) & (source < length)
            starts.append(int(covered.argmax()))
            sources.append(source[covered].astype(np.int64))
        return rle_from_patch(patch[np.ix_(sources[1], sources[0])], starts[0], starts[1], size_wh)

    def rotation(self, rotation: dict[str, float]) -> dict[str, float]:
        """Stretching one axis skews a rectangle. Two corners slide along the box to square it."""
        corners = corners_of((0, 0, 0, 0), rotation)[:2] * self.scale
        if not math.isclose(*self.scale):
            long = int(self.size_wh.argmax())
            fixed = int(np.abs(corners[:, long]).argmax())
            sliding = corners[1 - fixed]
            # A rectangle's corners are equally far from its centre.
            reach = max(corners[fixed] @ corners[fixed] - sliding[1 - long] ** 2, 0)
            sliding[long] = math.copysign(math.sqrt(reach), sliding[long])
        along, across = corners[1] - corners[0], corners[1] + corners[0]
        degrees = math.degrees(math.atan2(along[1], along[0])) % 360
        exact = {"width": math.hypot(*along), "height": math.hypot(*across), "degrees": degrees}
        return {name: round(value, 6) for name, value in exact.items()}


_TRANSFORMS: dict[str, Callable[[_BoxMap, Any], Any]] = {
    "area": _BoxMap.area,
    "polygons": _BoxMap.polygons,
    "keypoints": _BoxMap.keypoints,
    "rle": _BoxMap.rle,
    "rotation": _BoxMap.rotation,
}


def move_shape_columns(annotations: pa.Table, old: Floats, new: Floats) -> dict[str, list[Any]]:
    """The shape and area columns that change when the xyxy boxes go from `old` to `new`."""
    changed = ~same_box(old, new, FLOAT_NOISE)
    columns = {}
    for name, move in _TRANSFORMS.items():
        rows = np.flatnonzero(changed & np.asarray(annotations[name].is_valid())).tolist()
        if rows:
            values = columns[name] = annotations[name].to_pylist()
            for row in rows:
                values[row] = move(_BoxMap(old[row], new[row]), values[row])
    return columns


def move_annotation(annotation: Annotation, box: Box) -> Annotation:
    """The object in a new box, with its polygons, mask, keypoints, rotation and area following.

    A mask is cut off at the edge of the image.
    """
    if same_box(annotation.box.xyxy, box.xyxy, FLOAT_NOISE):
        return replace(annotation, box=box)
    move = _BoxMap(annotation.box.xyxy, box.xyxy)
    fields: dict[str, Any] = {}
    for name, mover in _TRANSFORMS.items():
        value = getattr(annotation, name)
        if isinstance(value, Rle | Rotation):
            fields[name] = type(value)(**mover(move, asdict(value)))
        elif value is not None:
            fields[name] = mover(move, value)
    return replace(annotation, box=box, **fields)
