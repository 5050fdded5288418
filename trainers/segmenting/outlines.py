"""From an object's pixels to polygons that reach the sides of its box."""

import numpy as np
from contourpy import contour_generator
from scipy import ndimage

from annot.arrays import Floats, Mask

# A piece with less than this share of the largest piece's area is a speck.
_MIN_PIECE_SHARE = 0.02
# A polygon may stray from the outline by this many pixels, or this share of a large object's side.
_TOLERANCE, _TOLERANCE_SHARE = 0.6, 0.002
_DECIMALS = 2


def without_specks(pixels: Mask) -> Mask:
    pieces, _ = ndimage.label(pixels)
    areas = np.bincount(pieces.ravel(), pixels.ravel())
    kept: Mask = (areas >= _MIN_PIECE_SHARE * areas.max())[pieces] & pixels
    return kept


def polygons_of(pixels: Mask, left: int, top: int, box: Floats) -> list[list[float]]:
    """A flat x, y ring around each piece, largest first. Polygons have no holes."""
    padded = np.pad(ndimage.binary_fill_holes(pixels), 1).astype(float)
    tolerance = max(_TOLERANCE, _TOLERANCE_SHARE * max(pixels.shape))
    outlines = sorted(
        map(np.asarray, contour_generator(z=padded).lines(0.5)), key=len, reverse=True
    )
    # A pixel's centre is half a pixel from its corner, and the padding is one.
    rings = [_simplified(each, tolerance) + np.array([left, top]) - 0.5 for each in outlines]
    rings = _reaching([ring.round(_DECIMALS).clip(box[:2], box[2:]) for ring in rings], box)
    return [ring.ravel().tolist() for ring in rings]


def _simplified(closed: Floats, tolerance: float) -> Floats:
    """Douglas and Peucker's method, for a ring whose last point is its first."""
    kept = np.zeros(len(closed), bool)
    farthest = int(np.hypot(*(closed - closed[0]).T).argmax())
    kept[[0, farthest]] = True
    spans = [(0, farthest), (farthest, len(closed) - 1)]
    while spans:
        start, end = spans.pop()
        (x, y), offsets = closed[end] - closed[start], closed[start:end] - closed[start]
        distances = abs(x * offsets[:, 1] - y * offsets[:, 0]) / np.hypot(x, y)
        if distances.max() > tolerance:
            kept[middle := start + int(distances.argmax())] = True
            spans += [(start, middle), (middle, end)]
    return closed[kept] if kept.sum() >= 3 else closed[:-1]


def _reaching(rings: list[Floats], box: Floats) -> list[Floats]:
    """Where the outline stops short of a side, a line of no width goes there and back.

    Most formats take an object's box from its polygon, so without that the box would shrink.
    """
    for side, edge in enumerate(box):
        axis = side % 2
        gaps = [abs(ring[:, axis] - edge) for ring in rings]
        nearest = int(np.argmin([each.min() for each in gaps]))
        ring, place = rings[nearest], int(gaps[nearest].argmin())
        tip = ring[place].copy()
        tip[axis] = edge
        if gaps[nearest][place] <= _TOLERANCE:
            ring[place] = tip
        else:
            rings[nearest] = np.vstack([ring[: place + 1], tip, ring[place:]])
    return rings
