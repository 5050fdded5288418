"""Geometry of polygons and rotated rectangles, in pixels with y pointing down."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from annot.arrays import Floats, Ints
from annot.schema.rules import DECIMALS

Xyxy = tuple[float, float, float, float]
# Pixels by which four corners, rounded as files have them, may be off a true rectangle.
_RECTANGLE_TOLERANCE = 0.05


def extent(points: ArrayLike) -> Xyxy:
    """Of flat x, y numbers, or of any array of them."""
    flat: Any = points
    if not (isinstance(flat, list) and flat and isinstance(flat[0], float)):
        flat = np.asarray(points, dtype=np.float64).ravel().tolist()
    xs, ys = flat[0::2], flat[1::2]
    return min(xs), min(ys), max(xs), max(ys)


def visible_extent(keypoints: Sequence[float]) -> Xyxy:
    points = np.reshape(keypoints, (-1, 3))
    return extent(points[points[:, 2] > 0, :2])


def vertices(polygons: pa.Array) -> tuple[Floats, Ints]:
    """All vertices of a `polygons` column, shape (V, 2), and the row that each belongs to."""
    rings = pc.list_flatten(polygons)
    rows = pc.list_parent_indices(polygons).to_numpy()
    lengths = pc.list_value_length(rings).to_numpy() // 2
    return pc.list_flatten(rings).to_numpy().reshape(-1, 2), np.repeat(rows, lengths)


def polygon_extents(polygons: pa.Array) -> Floats:
    """The xyxy extent of each row of a `polygons` column; NaN where it has none."""
    extents = np.full((4, len(polygons)), np.nan)
    rings = polygons.flatten()
    rows = pc.list_parent_indices(polygons).to_numpy()
    counts = pc.list_value_length(rings).to_numpy() // 2
    first = np.flatnonzero(np.diff(rows, prepend=-1))
    starts = (counts.cumsum() - counts)[first]
    for axis, values in enumerate(rings.flatten().to_numpy().reshape(-1, 2).T):
        extents[axis, rows[first]] = np.minimum.reduceat(values, starts)
        extents[axis + 2, rows[first]] = np.maximum.reduceat(values, starts)
    return extents.T


def polygon_areas(polygons: pa.Array) -> Floats:
    """The area of each row of a `polygons` column; 0 where it has none."""
    x, y = vertices(polygons)[0].T
    lengths = pc.list_value_length(polygons.flatten()).to_numpy() // 2
    starts = lengths.cumsum() - lengths
    following = np.arange(1, len(x) + 1)
    following[starts + lengths - 1] = starts
    # The shoelace formula.
    rings = np.abs(np.add.reduceat(x * y[following] - x[following] * y, starts)) / 2
    rows = pc.list_parent_indices(polygons).to_numpy()
    return np.bincount(rows, rings, len(polygons)).round(DECIMALS).astype(np.float64)


def join_rings(rings: Sequence[Sequence[float]]) -> list[float]:
    """Several rings as one, linked at their nearest vertices by bridges of no width."""
    whole = np.reshape(rings[0], (-1, 2))
    for ring in rings[1:]:
        piece = np.reshape(ring, (-1, 2))
        distances = ((whole[:, None] - piece[None]) ** 2).sum(axis=2)
        here, there = np.unravel_index(distances.argmin(), distances.shape)
        whole = np.concatenate([whole[: here + 1], piece[there:], piece[: there + 1], whole[here:]])
    return list(whole.ravel().tolist())


def corners_of(xyxy: Sequence[float], rotation: Mapping[str, float] | None = None) -> Floats:
    """Four corners, shape (4, 2), clockwise from the one that is top-left before turning."""
    x1, y1, x2, y2 = xyxy
    if rotation is None:
        return np.array([[x1, y1], [x2, y1], [x2, y2], [x1, y2]], dtype=np.float64)
    half = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2
    offsets = rotate_vectors(half * [rotation["width"], rotation["height"]], rotation["degrees"])
    return np.asarray(offsets + np.array([x1 + x2, y1 + y2]) / 2).round(DECIMALS)


def rotate_vectors(offsets: ArrayLike, degrees: float) -> Floats:
    """Vectors of shape (..., 2), turned clockwise."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.asarray(np.asarray(offsets) @ np.array([[cos, sin], [-sin, cos]]), dtype=np.float64)


def rotated_box(
    centre: Sequence[float], width: float, height: float, degrees: float
) -> tuple[Xyxy, dict[str, Any] | None]:
    """The enclosing box and the `rotation` value. A multiple of 90° leaves an ordinary box."""
    rotation = {"width": abs(width), "height": abs(height), "degrees": degrees % 360}
    xyxy = extent(corners_of([*centre, *centre], rotation))
    return xyxy, rotation if round(degrees, DECIMALS) % 90 else None


def ellipse_extent(centre: Sequence[float], radii: Sequence[float], degrees: float) -> Xyxy:
    (x, y), (dx, dy) = centre, np.hypot(*rotate_vectors(np.diag(radii), degrees)).tolist()
    return x - dx, y - dy, x + dx, y + dy


def turned_box(xyxy: Sequence[float], degrees: float) -> tuple[Xyxy, dict[str, Any] | None]:
    """`rotated_box` from the corners that the box had before it was turned about its centre."""
    x1, y1, x2, y2 = map(float, xyxy)
    return rotated_box(((x1 + x2) / 2, (y1 + y2) / 2), x2 - x1, y2 - y1, degrees)


def rectangle_of(points: ArrayLike) -> tuple[Xyxy, dict[str, Any] | None] | None:
    """`rotated_box` from four corners; None if they are not those of a rectangle."""
    corners = np.asarray(points, dtype=np.float64).reshape(4, 2)
    along = (corners[1] - corners[0] + corners[2] - corners[3]) / 2
    across = (corners[3] - corners[0] + corners[2] - corners[1]) / 2
    width, height = math.hypot(*along), math.hypot(*across)
    # The longer side gives the steadier angle.
    dx, dy = along if width >= height else (across[1], -across[0])
    degrees = math.degrees(math.atan2(dy, dx))
    xyxy, rotation = rotated_box(corners.mean(axis=0).tolist(), width, height, degrees)
    gaps = np.abs(corners_of(xyxy, rotation)[:, None] - corners[None]).max(axis=2)
    worst_gap = max(gaps.min(axis=0).max(), gaps.min(axis=1).max())
    return (xyxy, rotation) if worst_gap <= _RECTANGLE_TOLERANCE else None


def clip_ring(points: Floats, size_wh: tuple[int, int]) -> list[float]:
    """The part of a polygon, shape (N, 2), that lies within an image; flat, and empty if none.

    This is Sutherland and Hodgman's clipping, against one edge of the image after another.
    """
    ring = list(points)
    for axis, limit, sign in ((0, 0, 1), (1, 0, 1), (0, size_wh[0], -1), (1, size_wh[1], -1)):
        kept = []
        for start, end in zip(ring, ring[1:] + ring[:1]):
            depths = sign * (start[axis] - limit), sign * (end[axis] - limit)
            if depths[0] >= 0:
                kept.append(start)
            if depths[0] * depths[1] < 0:
                kept.append(start + (end - start) * depths[0] / (depths[0] - depths[1]))
        ring = kept
    return list(np.round(ring, DECIMALS).ravel().tolist())


def tile_windows(
    size_wh: tuple[int, int], side: int, overlap: float
) -> list[tuple[int, int, int, int]]:
    """Evenly spread xyxy squares that cover an image, overlapping by at least this share."""
    spans = []
    for length in size_wh:
        spare = max(length - side, 0)
        count = math.ceil(spare / (side * (1 - overlap))) + 1
        starts = np.linspace(0, spare, count).round().astype(int)
        spans.append([(start, min(start + side, length)) for start in starts.tolist()])
    return [(left, top, right, bottom) for top, bottom in spans[1] for left, right in spans[0]]
