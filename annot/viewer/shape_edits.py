"""Edits to the outlines and keypoints of one image, taken back onto its objects."""

from dataclasses import asdict, replace

import numpy as np

from annot.arrays import Floats
from annot.errors import SchemaError
from annot.schema.box_formats import FLOAT_NOISE
from annot.schema.rows import Annotation, Box
from annot.schema.rules import DECIMALS
from annot.schema.shapes import corners_of, extent
from annot.viewer.documents import Document


def _pixels(points: object, size_wh: tuple[int, int]) -> Floats:
    return (np.array(points, dtype=np.float64).reshape(-1, 2) * size_wh).round(DECIMALS)


def _same(first: Floats, second: Floats) -> bool:
    return first.shape == second.shape and np.allclose(first, second, rtol=0, atol=FLOAT_NOISE)


def drawn_outline(shown: Document, size_wh: tuple[int, int]) -> Annotation:
    rings = [_pixels(ring, size_wh).ravel().tolist() for ring in shown["points"]]
    box = Box(*extent([value for ring in rings for value in ring]))
    return Annotation(shown["label"], box, polygons=rings)


def with_outline(
    before: Annotation, now: Annotation, shown: Document | None, size_wh: tuple[int, int]
) -> Annotation:
    """`now` has the edits to the box. An edited outline brings the box along, unless that moved too."""
    if not (before.polygons or before.rotation):
        return now
    if shown is None:
        return replace(now, polygons=None, rotation=None)
    new = drawn_outline(shown, size_wh)
    now = now if new.label == before.label else replace(now, label=new.label)
    turn = asdict(before.rotation) if before.rotation else None
    old = before.polygons or [corners_of(before.box.xyxy, turn).ravel().tolist()]
    if _same(
        *(np.concatenate([np.ravel(ring) for ring in each or ()]) for each in (old, new.polygons))
    ):
        return now
    box = new.box if now.box == before.box else now.box
    return replace(now, box=box, polygons=new.polygons, rotation=None, rle=None, area=None)


def with_keypoints(
    before: Annotation, now: Annotation, shown: Document | None, size_wh: tuple[int, int]
) -> Annotation:
    """The App has only the visible points, in their order."""
    joints = np.array(before.keypoints or (), dtype=np.float64).reshape(-1, 3)
    visible = joints[:, 2] > 0
    if not visible.any():
        return now
    if shown is None:
        return replace(now, keypoints=None)
    points = _pixels(shown["points"], size_wh)
    if len(points) != visible.sum():
        raise SchemaError("keypoints can be moved, but not added or deleted one by one")
    now = now if shown["label"] == before.label else replace(now, label=shown["label"])
    if _same(points, joints[visible, :2]):
        return now
    joints[visible, :2] = points
    return replace(now, keypoints=joints.ravel().tolist())
