"""YOLO rows, parsed for many files at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from annot.arrays import Floats, Ints, Mask, spans
from annot.converters.parsing import values
from annot.converters.parsing.columns import number_column
from annot.converters.reading.box_batches import add_boxes
from annot.converters.reading.class_lists import MAX_CLASSES
from annot.converters.reading.draft import Draft
from annot.converters.yolo.config import Config
from annot.notes import Note
from annot.schema import rules, shapes
from annot.schema.box_formats import BoxFormat
from annot.schema.rules import DECIMALS

NOT_RECTANGLES = Note(
    "obb-as-polygon", "oriented box", "whose corners make no rectangle read as polygons"
)
# A normalized value can stray past 1, but not this far.
_SURELY_PIXELS = 4


@dataclass
class Rows:
    """Row i has the numbers `flat[starts[i]:][:lengths[i]]`, and is a line of an image's file."""

    texts: pa.Array
    flat: Floats
    starts: Ints
    lengths: Ints
    images: Ints
    lines: Ints

    def column(self, index: int | Ints) -> Floats:
        """One number of each row; the last one where a row is too short."""
        return self.flat[self.starts + np.minimum(index, self.lengths - 1)]

    def span(self, which: Mask, first: int, counts: Ints) -> Floats:
        """`counts[i]` numbers from each chosen row, from position `first` on, end to end."""
        return self.flat[spans(self.starts[which] + first, counts[which])]


def parse(texts: Sequence[str], images: Sequence[int]) -> Rows:
    per_file = pc.split_pattern(pa.array(texts, pa.large_string()), "\n")
    files = pc.list_parent_indices(per_file).to_numpy()
    numbers = np.arange(len(files)) - per_file.offsets.to_numpy()[files] + 1
    lines = per_file.flatten()
    if any("," in text or ";" in text or "\xa0" in text for text in texts):
        lines = _spaced(lines)
    lines = pc.utf8_trim_whitespace(lines)
    keep = (pc.binary_length(lines).to_numpy() > 0) & ~np.asarray(pc.starts_with(lines, "#"))
    lines = lines.filter(keep)
    tokens = pc.ascii_split_whitespace(lines)
    try:
        flat = tokens.flatten().cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        flat = number_column(tokens.flatten().to_pylist())
    offsets = tokens.offsets.to_numpy().astype(np.int64)
    owners = np.array(images, dtype=np.int64)[files[keep]]
    return Rows(lines, flat, offsets[:-1], np.diff(offsets), owners, numbers[keep])


def _spaced(lines: pa.Array) -> pa.Array:
    """Commas are decimal marks in a line that has other separators and no point."""
    lines = pc.utf8_trim_whitespace(pc.replace_substring_regex(lines, "[;\xa0]", " "))
    decimal = pc.invert(pc.match_substring_regex(lines, r"\.|,\s|^\S*$"))
    return pc.if_else(decimal, *(pc.replace_substring(lines, ",", mark) for mark in ". "))


def keypoint_shape(rows: Rows) -> tuple[int, int] | None:
    """Pose rows without a config: equally long, with 0, 1 or 2 in each visibility column."""
    lengths = set(rows.lengths.tolist())
    if len(lengths) != 1 or (length := lengths.pop()) < 11 or (length - 5) % 3:
        return None
    visibility = rows.flat.reshape(-1, length)[:, 7::3]
    return (
        ((length - 5) // 3, 3)
        if np.isin(visibility, (0, 1, 2)).all() and visibility.any()
        else None
    )


def add_rows(
    draft: Draft, config: Config, rows: Rows, class_ids: Callable[[Ints, Ints], Ints]
) -> None:
    """`class_ids` turns images and class indices into the draft's classes."""
    if not len(rows.starts):
        return
    valid = np.ones(len(rows.starts), bool)

    def reject(wrong: ArrayLike, problem: str) -> None:
        for row in np.flatnonzero(np.asarray(wrong) & valid).tolist():
            image = draft.images[rows.images[row]]
            text = rules.shown(rows.texts[row].as_py())
            draft.error(image.label_file, int(rows.lines[row]), f"{problem}; got {text}", 1)
            valid[row] = False

    task = draft.options.yolo_task or config.task
    shape = config.keypoint_shape or (keypoint_shape(rows) if task in (None, "pose") else None)
    shape = shape if task in (None, "pose") else None
    geometry, outlined = _geometry_lengths(rows, task, shape)
    index = rows.column(0)
    reject(
        ~np.logical_and.reduceat(rules.COORDINATE.holds(rows.flat), rows.starts),
        "a row must be numbers",
    )
    spare = rows.lengths - 1 - geometry
    reject(
        (spare < 0) | (spare > 2),
        f"a row must be a class and {geometry[0] if shape else 4} numbers",
    )
    with np.errstate(invalid="ignore"):
        is_index = (index >= 0) & (index < MAX_CLASSES) & (index % 1 == 0)
    reject(~is_index, "the class must be a whole number from 0")
    boxes = np.column_stack([rows.column(position) for position in range(1, 5)])
    if draft.box_format.full_scale == 1:
        reject(
            (np.abs(boxes) > _SURELY_PIXELS).any(axis=1),
            "values must be fractions of the image (for pixels, pass --box-format cxcywh or xyxy)",
        )

    sizes = draft.images.sizes_wh(rows.images)
    scale = (
        sizes / draft.box_format.full_scale if draft.box_format.full_scale else np.ones_like(sizes)
    )
    usable = valid & ~np.isnan(scale[:, 0])
    columns = _scores(draft, rows, geometry, spare)
    formats: BoxFormat | list[BoxFormat] = draft.box_format
    if shape:
        columns["keypoints"] = _keypoints(rows, usable, shape, scale)
    if (outlined := outlined & usable).any():
        points = rows.span(outlined, 1, geometry).reshape(-1, 2)
        points = (points * np.repeat(scale[outlined], geometry[outlined] // 2, axis=0)).round(
            DECIMALS
        )
        rings = pa.ListArray.from_arrays(np.append(0, geometry[outlined].cumsum()), points.ravel())
        polygons = pa.ListArray.from_arrays(
            np.append(0, outlined.cumsum()), rings, mask=pa.array(~outlined)
        )
        extents = shapes.polygon_extents(polygons)
        columns |= (
            _rectangles(draft, rows, polygons, extents) if task == "obb" else {"polygons": polygons}
        )
        boxes[outlined] = extents[outlined]
        formats = [BoxFormat.XYXY if each else draft.box_format for each in outlined.tolist()]
    categories = np.full(len(valid), -1)
    categories[valid] = class_ids(rows.images[valid], index[valid].astype(np.int64))
    add_boxes(draft, rows.images, categories, boxes, formats, rows.lines, **columns)


def _geometry_lengths(
    rows: Rows, task: str | None, shape: tuple[int, int] | None
) -> tuple[Ints, Mask]:
    """How many numbers of each row are coordinates, and which rows are outlines."""
    lengths = rows.lengths
    if shape:
        return np.full(len(lengths), 4 + shape[0] * shape[1]), np.zeros(len(lengths), bool)
    outlined = lengths >= 7
    last = rows.column(lengths - 1)[outlined]
    # Seven columns are a triangle, or a box with its score and track id.
    tracked = lengths.max() == 7 and bool(((last >= 1) & (last == last.round())).all())
    if task == "detect" or (task is None and tracked):
        outlined = lengths > 7
    if task == "obb":
        outlined = lengths >= 9
    return np.where(outlined, 8 if task == "obb" else (lengths - 1) // 2 * 2, 4), outlined


def _scores(draft: Draft, rows: Rows, geometry: Ints, spare: Ints) -> dict[str, Any]:
    """After the coordinates may come a score, a track id, or both."""
    if not (spare > 0).any():
        return {}
    first, last = rows.column(geometry + 1), rows.column(rows.lengths - 1)
    lone = (spare == 1) & ~np.isnan(first)
    ids_only = lone.any() and (first[lone] == first[lone].round()).all() and first[lone].max() > 1
    tracked, scored = (spare == 2) | (lone & ids_only), (spare > 0) & ~(lone & ids_only)
    return {
        "score": np.where(scored, first, None).tolist(),  # type: ignore[call-overload]
        "extras": [
            draft.pack({"track_id": values.identifier(key)}) if has else None
            for key, has in zip(last.tolist(), tracked.tolist())
        ],
    }


def _keypoints(rows: Rows, usable: Mask, shape: tuple[int, int], scale: Floats) -> pa.Array:
    count, width = shape
    given = rows.span(usable, 5, np.full(len(usable), count * width)).reshape(-1, count, width)
    visibility = given[..., 2:] if width == 3 else 2.0 * (given > 0).any(axis=2, keepdims=True)
    points = np.concatenate(
        [(given[..., :2] * scale[usable, None]).round(DECIMALS), visibility], axis=2
    )
    offsets = np.append(0, usable.cumsum() * count * 3)
    return pa.ListArray.from_arrays(offsets, points.ravel(), mask=pa.array(~usable))


def _rectangles(draft: Draft, rows: Rows, polygons: pa.Array, extents: Floats) -> dict[str, Any]:
    outlines, rotations = polygons.to_pylist(), [None] * len(polygons)
    columns: dict[str, Any] = {"polygons": outlines, "rotation": rotations}
    for row, rings in enumerate(outlines):
        if rings and (rectangle := shapes.rectangle_of(rings[0])):
            extents[row], columns["rotation"][row], outlines[row] = *rectangle, None
        elif rings:
            draft.note(
                NOT_RECTANGLES, draft.images[rows.images[row]].label_file, int(rows.lines[row])
            )
    return columns
