"""Applying what was done to one image in the App to its objects, and listing what changed."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from annot.arrays import Floats
from annot.differences.changes import BoxRecord, Change, box_record, make_change
from annot.errors import SchemaError
from annot.notes import Note, Notes, loss
from annot.schema.box_formats import FLOAT_NOISE, BoxFormat, same_box
from annot.schema.rows import Annotation, Box, Sample
from annot.schema.rules import DECIMALS
from annot.schema.shapes import corners_of, extent
from annot.viewer.documents import (
    FIXES,
    FLAG_FIELDS,
    KEYPOINTS,
    OUTLINES,
    PREDICTIONS,
    TRUTH,
    UNSURE,
    Document,
)

BOXES_REMOVED = Note("boxes-removed", "box", "removed in the review", "info", drops_boxes=True)
_OUTLINE_LOST = loss(
    "outline-dropped", "box", "edited in the review lost the mask, polygon or rotation that it had"
)


class ImageEditor:
    """One image's objects, by their rows in the original dataset, as the review changes them."""

    def __init__(self, sample: Sample, first_row: int) -> None:
        self._sample = sample
        self._size_wh = sample.width or 0, sample.height or 0
        self._before = dict(enumerate(sample.annotations, first_row))
        self._after: dict[int, Annotation] = {}
        self._added: list[Annotation] = []

    def apply(self, fields: dict[str, list[Document]]) -> Sample:
        """The image as reviewed. `fields` has the labels in each field that the review has."""
        for box in _not_removed(fields[TRUTH]):
            # A copy that was made in the App has the row of its original, but is a new box.
            row = None if box.get("row") in self._after else box.get("row")
            flags = {flag: bool(box.get(field)) for flag, field in FLAG_FIELDS.items()}
            self._apply_box(box, row, flags)
        for field in (OUTLINES, KEYPOINTS):
            if field in fields:
                self._apply_shapes(field, _not_removed(fields[field]))
        for field in (FIXES, PREDICTIONS, UNSURE):
            for box in fields.get(field, ()):
                if _has_tag(box, "accept"):
                    self._accept(box)
        objects = (*(self._after[row] for row in self._before if row in self._after), *self._added)
        labelled = self._sample.labelled or bool(objects)
        return replace(self._sample, annotations=objects, labelled=labelled)

    def list_changes(self, notes: Notes) -> list[Change]:
        """What `apply` changed. Removed boxes and lost outlines are also counted in `notes`."""
        path = self._sample.path
        changes = []
        for row, before in self._before.items():
            after = self._after.get(row)
            if after is None:
                notes.add(BOXES_REMOVED, detail=path)
                changes.append(make_change(path, _record(before), None))
            elif after != before:
                if _moved_without_outline(before, after) or (before.rle and not after.rle):
                    notes.add(_OUTLINE_LOST, detail=path)
                action = _describe_edit(before, after)
                changes.append(make_change(path, _record(before), _record(after), action))
        return changes + [make_change(path, None, _record(each)) for each in self._added]

    def _accept(self, box: Document) -> None:
        if box.get("removes"):
            self._after.pop(box["replaces"], None)
        else:
            self._apply_box(box, box.get("replaces"), flags={})

    def _apply_box(self, box: Document, row: int | None, flags: dict[str, Any]) -> None:
        place = Box.from_format(box["bounding_box"], BoxFormat.XYWH_NORMALIZED, self._size_wh)
        if row is None or row not in self._before:
            new = Annotation(box["label"], place, **flags)
            if new not in self._added:  # a prediction and the fix made of it may both be accepted
                self._added.append(new)
            return
        current = self._after.get(row, self._before[row])
        if not same_box(place.xyxy, current.box.xyxy, FLOAT_NOISE):
            # An outline that was drawn for the old box would be stale.
            current = replace(current, box=place, area=None, polygons=None, rle=None, rotation=None)
        self._after[row] = replace(current, label=box["label"], **flags)

    def _apply_shapes(self, field: str, shapes: list[Document]) -> None:
        by_row: dict[int, Document] = {}
        for shape in shapes:
            if shape.get("row") in self._before and shape["row"] not in by_row:
                by_row[shape["row"]] = shape
            elif field == OUTLINES:
                self._added.append(_object_from_outline(shape, self._size_wh))
            else:
                raise SchemaError("keypoints were drawn that belong to no box")
        apply_edit = _with_outline if field == OUTLINES else _with_keypoints
        for row, edited in self._after.items():
            self._after[row] = apply_edit(self._before[row], edited, by_row.get(row), self._size_wh)


def _has_tag(label: Document, tag: str) -> bool:
    return any(each.strip().lower() == tag for each in label.get("tags") or ())


def _not_removed(labels: list[Document]) -> list[Document]:
    return [each for each in labels if not _has_tag(each, "remove")]


def _record(annotation: Annotation) -> BoxRecord:
    return box_record(annotation.label, annotation.box.xyxy)


def _describe_edit(before: Annotation, after: Annotation) -> str:
    edits = []
    if before.label != after.label:
        edits.append("relabelled")
    if _moved_without_outline(before, after):
        edits.append("moved, without its outline")
    else:
        if before.box != after.box:
            edits.append("moved")
        if _outlines(before) != _outlines(after) or before.keypoints != after.keypoints:
            edits.append("reshaped")
    return " and ".join(edits) or "flagged"


def _outlines(annotation: Annotation) -> tuple[object, ...]:
    return annotation.polygons, annotation.rle, annotation.rotation


def _moved_without_outline(before: Annotation, after: Annotation) -> bool:
    return before.box != after.box and any(_outlines(before)) and not any(_outlines(after))


def _to_pixels(points: object, size_wh: tuple[int, int]) -> Floats:
    return (np.array(points, dtype=np.float64).reshape(-1, 2) * size_wh).round(DECIMALS)


def _same_points(first: Floats, second: Floats) -> bool:
    return first.shape == second.shape and np.allclose(first, second, rtol=0, atol=FLOAT_NOISE)


def _object_from_outline(outline: Document, size_wh: tuple[int, int]) -> Annotation:
    rings = [_to_pixels(ring, size_wh).ravel().tolist() for ring in outline["points"]]
    box = Box(*extent([value for ring in rings for value in ring]))
    return Annotation(outline["label"], box, polygons=rings)


def _outline_points(annotation: Annotation) -> Floats:
    """What the App draws: the object's polygons, else the corners of its rotated box."""
    if annotation.polygons:
        return np.concatenate(annotation.polygons)
    rotation = asdict(annotation.rotation) if annotation.rotation else None
    return corners_of(annotation.box.xyxy, rotation).ravel()


def _with_outline(
    before: Annotation, edited: Annotation, outline: Document | None, size_wh: tuple[int, int]
) -> Annotation:
    """`edited` has the edits to the box. The box follows a changed outline, unless it moved too."""
    if not (before.polygons or before.rotation):
        return edited
    if outline is None:
        return replace(edited, polygons=None, rotation=None)
    drawn = _object_from_outline(outline, size_wh)
    if drawn.label != before.label:
        edited = replace(edited, label=drawn.label)
    if _same_points(_outline_points(before), _outline_points(drawn)):
        return edited
    box = drawn.box if edited.box == before.box else edited.box
    return replace(edited, box=box, polygons=drawn.polygons, rotation=None, rle=None, area=None)


def _with_keypoints(
    before: Annotation, edited: Annotation, shown: Document | None, size_wh: tuple[int, int]
) -> Annotation:
    """The App has only the visible points, in their order."""
    keypoints = np.array(before.keypoints or (), dtype=np.float64).reshape(-1, 3)
    visible = keypoints[:, 2] > 0
    if not visible.any():
        return edited
    if shown is None:
        return replace(edited, keypoints=None)
    points = _to_pixels(shown["points"], size_wh)
    if len(points) != visible.sum():
        raise SchemaError("keypoints can be moved, but not added or deleted one by one")
    if shown["label"] != before.label:
        edited = replace(edited, label=shown["label"])
    if _same_points(points, keypoints[visible, :2]):
        return edited
    keypoints[visible, :2] = points
    return replace(edited, keypoints=keypoints.ravel().tolist())
