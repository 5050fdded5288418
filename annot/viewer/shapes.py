"""Outlines, keypoints and masks as the App draws them, and what an edit to one of them means."""

import zlib
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from annot.arrays import Floats, Ints, Mask
from annot.errors import SchemaError
from annot.schema import tables
from annot.schema.box_formats import FLOAT_NOISE
from annot.schema.dataset import Dataset
from annot.schema.rle import mask_of, rle_from_patch
from annot.schema.rows import Annotation, Box, Category, Rle
from annot.schema.rules import DECIMALS
from annot.schema.shapes import corners_of, extent
from annot.viewer.fields import KEYPOINTS, OUTLINES, Document, new_ids

SizeWh = tuple[int, int]
# COCO's flag for a keypoint that is labelled and can be seen.
_VISIBLE = 2


class Skeleton(NamedTuple):
    """The App has one skeleton for a field, so those of all classes are joined end to end.

    `starts` has the index of each class's first point.
    """

    names: list[str]
    edges: list[list[int]]
    starts: list[int]


def joined_skeleton(classes: Sequence[Category]) -> Skeleton:
    joined, start_of = Skeleton([], [], []), {}
    for each in classes:
        names = tuple(each.keypoint_names or ())
        edges = tuple(map(tuple, each.skeleton or ()))
        if (names, edges) not in start_of:
            start = start_of[names, edges] = len(joined.names)
            count = max([len(names), *(point for edge in edges for point in edge)])
            joined.names.extend([*names, *map(str, range(len(names) + 1, count + 1))])
            # COCO counts the points of a skeleton from 1.
            joined.edges.extend([start + point - 1 for point in edge] for edge in edges)
        joined.starts.append(start_of[names, edges])
    # The points of a class without a skeleton come last, where no edge joins them.
    for row, each in enumerate(classes):
        if not (each.keypoint_names or each.skeleton):
            joined.starts[row] = len(joined.names)
    return joined


def shape_fields(dataset: Dataset, box_rows: Ints) -> dict[int, dict[str, list[Document]]]:
    """The outlines and keypoints of each image that has any."""
    has_shape = dataset.has("polygons") | dataset.has("rotation") | dataset.has("keypoints")
    sizes_wh, starts = dataset.sizes_wh, joined_skeleton(dataset.classes).starts
    ids = new_ids()
    by_image: dict[int, dict[str, list[Document]]] = {}
    for row in dataset.annotations.filter(has_shape).to_pylist():
        size_wh = sizes_wh[row["image_id"]]
        fields = by_image.setdefault(row["image_id"], {})
        common = {
            "tags": [],
            "label": dataset.class_names[row["category_id"]],
            "row": int(box_rows[row["id"]]),
        }
        if points := _shown_rings(row, size_wh):
            outline = {"_cls": "Polyline", "points": points, "closed": True, "filled": False}
            fields.setdefault(OUTLINES, []).append({"_id": next(ids), **outline, **common})
        if points := _shown_keypoints(row, size_wh, starts[row["category_id"]]):
            keypoint = {"_cls": "Keypoint", "points": points}
            fields.setdefault(KEYPOINTS, []).append({"_id": next(ids), **keypoint, **common})
    return by_image


def _shown_rings(row: dict[str, Any], size_wh: Floats) -> list[Any]:
    """An object's polygons, else the corners of its rotated box, as fractions of the image."""
    rings = row["polygons"] or []
    if not rings and row["rotation"]:
        rings = [corners_of([row[name] for name in tables.CORNERS], row["rotation"])]
    return [(np.reshape(ring, (-1, 2)) / size_wh).tolist() for ring in rings]


def _shown_keypoints(row: dict[str, Any], size_wh: Floats, start: int) -> list[Any]:
    """The App leaves out a point that is NaN, and the edges to it."""
    keypoints = np.reshape(row["keypoints"] or (), (-1, 3))
    labelled = keypoints[:, 2:] > 0
    if not labelled.any():
        return []
    points = np.where(labelled, keypoints[:, :2] / size_wh, np.nan)
    return list(np.pad(points, ((start, 0), (0, 0)), constant_values=np.nan).tolist())


def add_masks(dataset: Dataset, boxes: list[Document]) -> None:
    from fiftyone.core.utils import serialize_numpy_array

    rows = np.flatnonzero(dataset.has("rle"))
    for row in dataset.annotations.take(rows).select(["id", "rle", *tables.CORNERS]).to_pylist():
        patch = _mask_in_box(row["rle"], [row[name] for name in tables.CORNERS])
        stored = serialize_numpy_array(patch)
        boxes[row["id"]] |= {"mask": stored, "mask_checksum": zlib.crc32(stored)}


def _whole_pixels(xyxy: Sequence[float]) -> tuple[int, int, int, int]:
    left, top, right, bottom = map(round, xyxy)
    return left, top, max(right, left + 1), max(bottom, top + 1)


def _mask_in_box(rle: dict[str, Any], xyxy: Sequence[float]) -> Mask:
    """The App stretches a mask over its box."""
    return np.asarray(Image.fromarray(mask_of(rle)).crop(_whole_pixels(xyxy)))


def with_mask(before: Annotation, edited: Annotation, box: Document, size_wh: SizeWh) -> Annotation:
    """`edited` with the mask of `box`, if that was painted or deleted."""
    from fiftyone.core.utils import deserialize_numpy_array

    stored = box.get("mask")
    if not stored:
        return replace(edited, rle=None) if "mask_checksum" in box else edited
    if zlib.crc32(stored) == box.get("mask_checksum"):
        return edited
    painted = deserialize_numpy_array(stored).squeeze() > 0
    if before.rle and np.array_equal(painted, _mask_in_box(asdict(before.rle), before.box.xyxy)):
        return edited
    left, top, right, bottom = _whole_pixels(edited.box.xyxy)
    patch = Image.fromarray(np.atleast_2d(painted)).resize((right - left, bottom - top))
    whole = Image.new("1", size_wh)
    whole.paste(patch, (left, top))
    rle = Rle(**rle_from_patch(np.asarray(whole), 0, 0, size_wh))
    return replace(edited, rle=rle, polygons=None, rotation=None, area=None)


def _to_pixels(points: object, size_wh: SizeWh) -> Floats:
    return (np.array(points, dtype=np.float64).reshape(-1, 2) * size_wh).round(DECIMALS)


def _same_points(first: Floats, second: Floats) -> bool:
    return first.shape == second.shape and np.allclose(first, second, rtol=0, atol=FLOAT_NOISE)


def shape_extent(shape: Document, size_wh: SizeWh) -> list[float]:
    """The corners around an outline or keypoints, however few their points."""
    parts = [_to_pixels(part, size_wh) for part in shape.get("points") or ()]
    points = np.concatenate([np.empty((0, 2)), *parts])
    points = points[np.isfinite(points).all(axis=1)]
    return list(extent(points)) if len(points) else [0, 0, 0, 0]


def object_from_outline(outline: Document, size_wh: SizeWh) -> Annotation:
    rings = [_to_pixels(ring, size_wh) for ring in outline.get("points") or ()]
    if not rings or min(map(len, rings)) < 3:
        raise SchemaError("an outline needs three points or more")
    polygons = [ring.ravel().tolist() for ring in rings]
    return Annotation(outline["label"], Box(*shape_extent(outline, size_wh)), polygons=polygons)


def _outline_points(annotation: Annotation) -> Floats:
    """What the App draws: the object's polygons, else the corners of its rotated box."""
    if annotation.polygons:
        return np.concatenate(annotation.polygons)
    rotation = asdict(annotation.rotation) if annotation.rotation else None
    return corners_of(annotation.box.xyxy, rotation).ravel()


def with_outline(
    before: Annotation, edited: Annotation, outline: Document | None, size_wh: SizeWh
) -> Annotation:
    """`edited` has the edits to the box. The box follows a changed outline, unless it moved too."""
    if not (before.polygons or before.rotation):
        return edited
    if outline is None:
        return replace(edited, polygons=None, rotation=None)
    drawn = object_from_outline(outline, size_wh)
    edited = _with_label_of(outline, before, edited)
    if _same_points(_outline_points(before), _outline_points(drawn)):
        return edited
    box = drawn.box if edited.box == before.box else edited.box
    return replace(edited, box=box, polygons=drawn.polygons, rotation=None, rle=None, area=None)


def with_keypoints(
    before: Annotation, edited: Annotation, shown: Document | None, size_wh: SizeWh
) -> Annotation:
    keypoints = np.array(before.keypoints or (), dtype=np.float64).reshape(-1, 3)
    labelled = keypoints[:, 2] > 0
    if not labelled.any():
        return edited
    if shown is None:
        return replace(edited, keypoints=None)
    edited = _with_label_of(shown, before, edited)
    points = _all_points(_to_pixels(shown["points"], size_wh), labelled)
    placed = np.isfinite(points).all(axis=1)
    if np.array_equal(placed, labelled) and _same_points(points[placed], keypoints[placed, :2]):
        return edited
    keypoints[placed, :2] = points[placed]
    keypoints[placed & ~labelled, 2] = _VISIBLE
    keypoints[labelled & ~placed] = 0
    return replace(edited, keypoints=keypoints.ravel().tolist())


def _all_points(shown: Floats, labelled: Mask) -> Floats:
    """One for each keypoint of the class, and NaN for those that are not labelled."""
    if len(shown) == labelled.sum():  # in a review of annot 0.1.0, the others are left out
        points = np.full((len(labelled), 2), np.nan)
        points[labelled] = shown
        return points
    padding, points = np.split(shown, [max(len(shown) - len(labelled), 0)])
    if len(points) != len(labelled) or np.isfinite(padding).any():
        raise SchemaError("it has another number of keypoints than its class")
    return points


def _with_label_of(shape: Document, before: Annotation, edited: Annotation) -> Annotation:
    if shape["label"] == before.label:
        return edited
    if edited.label not in (before.label, shape["label"]):
        raise SchemaError("its box was given another class")
    return replace(edited, label=shape["label"])
