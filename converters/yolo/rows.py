"""YOLO rows, parsed for many files at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from annot.arrays import Floats, Ints, Mask, concatenated_ranges
from annot.converters.parsing import values
from annot.converters.parsing.columns import number_column
from annot.converters.reading.box_guess import fits
from annot.converters.reading.class_lists import MAX_CLASSES
from annot.converters.reading.draft import Draft
from annot.converters.yolo.config import Config
from annot.errors import DataError
from annot.findings import place
from annot.notes import Note
from annot.schema import rules, shapes
from annot.schema.box_formats import BoxFormat, convert_boxes
from annot.schema.rules import DECIMALS

NOT_RECTANGLES = Note(
    "obb-as-polygon", "oriented box", "whose corners make no rectangle read as polygons"
)
_IF_AN_ANGLE = "If it is an angle, the boxes are not turned by it"
SIXTH_AS_SCORE = Note(
    "column-guessed", "row", f"whose sixth column was read as a score. {_IF_AN_ANGLE}"
)
SIXTH_AS_TRACK = Note(
    "column-guessed", "row", f"whose sixth column was read as a track id. {_IF_AN_ANGLE}"
)
BOX_FIRST = Note("column-guessed", "row", "read as a box and then its polygon", "info")
# As a share of the image.
_EDGE_TOLERANCE = 0.01
# A normalized value can stray past 1, but not this far.
SURELY_PIXELS = 4
# The numbers in each kind of row, with its class index.
_BOX_LENGTH = 5
_TRIANGLE_LENGTH = 7
_OBB_LENGTH = 9
_MAX_TRAILING = 2  # a score and a track id
_VISIBLE = 2.0  # as COCO counts a keypoint's visibility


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
        return self.flat[concatenated_ranges(self.starts[which] + first, counts[which])]


def parse_rows(texts: Sequence[str], images: Sequence[int]) -> Rows:
    per_file = pc.split_pattern(pa.array(texts, pa.large_string()), "\n")
    files = pc.list_parent_indices(per_file).to_numpy()
    numbers = np.arange(len(files)) - per_file.offsets.to_numpy()[files] + 1
    lines = per_file.flatten()
    if any("," in text or ";" in text or "\xa0" in text for text in texts):
        lines = _normalize_separators(lines)
    lines = pc.utf8_trim_whitespace(lines)
    keep = (pc.binary_length(lines).to_numpy() > 0) & ~np.asarray(pc.starts_with(lines, "#"))
    lines = lines.filter(keep)
    tokens = pc.ascii_split_whitespace(lines)
    try:
        flat = tokens.flatten().cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        flat = number_column(tokens.flatten().to_pylist())
    offsets = tokens.offsets.to_numpy().astype(np.int64)
    image_rows = np.array(images, dtype=np.int64)[files[keep]]
    return Rows(lines, flat, offsets[:-1], np.diff(offsets), image_rows, numbers[keep])


def _normalize_separators(lines: pa.Array) -> pa.Array:
    """Commas are decimal marks in a line that has other separators and no point."""
    lines = pc.utf8_trim_whitespace(pc.replace_substring_regex(lines, "[;\xa0]", " "))
    decimal = pc.invert(pc.match_substring_regex(lines, r"\.|,\s|^\S*$"))
    return pc.if_else(decimal, *(pc.replace_substring(lines, ",", mark) for mark in (".", " ")))


def _guess_keypoint_shape(rows: Rows) -> tuple[int, int] | None:
    """Pose rows without a config: equally long, with 0, 1 or 2 in each visibility column."""
    length = int(rows.lengths[0])
    count, remainder = divmod(length - _BOX_LENGTH, 3)
    if (rows.lengths != length).any() or count < 2 or remainder:
        return None
    visibility = rows.flat.reshape(-1, length)[:, _BOX_LENGTH:][:, 2::3]
    if np.isin(visibility, (0, 1, 2)).all() and visibility.any():
        return count, 3
    return None


def add_rows(
    draft: Draft, config: Config, rows: Rows, class_ids: Callable[[Ints, Ints, Ints], Ints]
) -> None:
    """`class_ids` turns images, class indices and lines into the draft's classes."""
    if not len(rows.starts):
        return
    task = draft.options.yolo_task or config.task
    shape = None
    if task in (None, "pose"):
        shape = config.keypoint_shape or _guess_keypoint_shape(rows)
    coordinates, outlined = _count_coordinates(rows, task, shape)
    trailing = rows.lengths - 1 - coordinates
    indices = rows.column(0)
    boxes = np.column_stack([rows.column(position) for position in range(1, _BOX_LENGTH)])
    _refuse_a_second_column(draft, rows, boxes)
    valid = _check_rows(draft, rows, boxes, trailing, expected=coordinates[0] if shape else 4)

    sizes = draft.images.sizes_wh(rows.images)
    full_scale = draft.box_format.full_scale
    scale = sizes / full_scale if full_scale else np.ones_like(sizes)
    usable = valid & ~np.isnan(scale[:, 0])
    outlined &= usable
    columns = _scores_and_track_ids(draft, rows, coordinates, trailing)
    formats: BoxFormat | list[BoxFormat] = draft.box_format
    if shape:
        columns["keypoints"] = _keypoints(rows, usable, shape, scale)
    if outlined.any():
        skipped = (
            4 if task != "obb" and _starts_with_its_box(draft, rows, outlined, coordinates) else 0
        )
        polygons = _polygons(rows, outlined, 1 + skipped, coordinates - skipped, scale)
        extents = shapes.polygon_extents(polygons)
        if task == "obb":
            columns |= _rectangles(draft, rows, polygons, extents)
        else:
            columns["polygons"] = polygons
        boxes[outlined] = extents[outlined]
        box_format = draft.box_format
        formats = [BoxFormat.XYXY if each else box_format for each in outlined.tolist()]
    categories = np.full(len(valid), -1)
    categories[valid] = class_ids(
        rows.images[valid], indices[valid].astype(np.int64), rows.lines[valid]
    )
    draft.add_boxes(rows.images, categories, boxes, formats, rows.lines, columns)


def _check_rows(draft: Draft, rows: Rows, boxes: Floats, trailing: Ints, expected: int) -> Mask:
    """Report the bad rows, and return which are good. A row needs `expected` coordinates."""
    valid = np.ones(len(rows.starts), bool)

    def reject(wrong: ArrayLike, problem: str) -> None:
        for row in np.flatnonzero(np.asarray(wrong) & valid).tolist():
            file = draft.images[rows.images[row]].label_file
            text = rules.short_repr(rows.texts[row].as_py())
            draft.error(file, int(rows.lines[row]), f"{problem}; got {text}", boxes=1)
            valid[row] = False

    all_numbers = np.logical_and.reduceat(rules.COORDINATE.holds(rows.flat), rows.starts)
    reject(~all_numbers, "a row must be numbers")
    wrong_length = (trailing < 0) | (trailing > _MAX_TRAILING)
    reject(wrong_length, f"a row must be a class and {expected} numbers")
    indices = rows.column(0)
    with np.errstate(invalid="ignore"):
        is_index = (indices >= 0) & (indices < MAX_CLASSES) & (indices % 1 == 0)
    reject(~is_index, "the class must be a whole number from 0")
    if draft.box_format.full_scale == 1:
        in_pixels = (np.abs(boxes) > SURELY_PIXELS).any(axis=1) & valid
        advice = _advice_on_pixels(draft, rows, boxes, in_pixels) if in_pixels.any() else ""
        reject(in_pixels, f"values must be fractions of the image{advice}")
    return valid


def _advice_on_pixels(draft: Draft, rows: Rows, boxes: Floats, in_pixels: Mask) -> str:
    """It names only the box formats under which the boxes fit their images."""
    if rows.lengths[in_pixels].max() > _BOX_LENGTH + 1:
        return ""
    sizes_wh = draft.images.sizes_wh(rows.images[in_pixels])
    formats = (BoxFormat.CXCYWH, BoxFormat.XYXY, BoxFormat.XYWH)
    fitting = [each for each in formats if fits(boxes[in_pixels], each, sizes_wh)]
    return f" (for pixels, pass --box-format {' or '.join(fitting)})" if fitting else ""


def _refuse_a_second_column(draft: Draft, rows: Rows, boxes: Floats) -> None:
    """Rows of six, whose boxes lie inside their images only if they are the last four numbers."""
    if (
        draft.box_format is not BoxFormat.CXCYWH_NORMALIZED
        or (rows.lengths != _BOX_LENGTH + 1).any()
    ):
        return

    def share_outside(cxcywh: Floats) -> float:
        reach = np.abs(cxcywh[:, :2] - 0.5) + cxcywh[:, 2:] / 2
        return float((reach > 0.5 + _EDGE_TOLERANCE).any(axis=1).mean())

    last_four = np.column_stack([boxes[:, 1:], rows.column(_BOX_LENGTH)])
    if len(boxes) > 1 and share_outside(boxes) > 0.5 and not share_outside(last_four):
        file = draft.source.tree.display_path(draft.images[rows.images[0]].label_file)
        raise DataError(
            f"{place(file, int(rows.lines[0]))}: the columns seem to be class, a score or a track id, "
            "cx, cy, width and height. YOLO has the score or the id last, so move that column."
        )


def _starts_with_its_box(draft: Draft, rows: Rows, outlined: Mask, coordinates: Ints) -> bool:
    """Some exporters put cx, cy, width and height before the polygon that they enclose."""
    if draft.box_format.full_scale != 1 or coordinates[outlined].min() < 4 + _TRIANGLE_LENGTH - 1:
        return False
    rest = _polygons(rows, outlined, _BOX_LENGTH, coordinates - 4, np.ones((len(outlined), 2)))
    enclosing = convert_boxes(
        shapes.polygon_extents(rest)[outlined], BoxFormat.XYXY, BoxFormat.CXCYWH
    )
    given = rows.span(outlined, 1, np.full(len(outlined), 4)).reshape(-1, 4)
    if not (np.abs(enclosing - given) <= _EDGE_TOLERANCE).all():
        return False
    _note_rows(draft, BOX_FIRST, rows, outlined)
    return True


def _note_rows(draft: Draft, note: Note, rows: Rows, which: Mask) -> None:
    if which.any():
        first = int(which.argmax())
        file = draft.images[rows.images[first]].label_file
        draft.note(note, file, int(rows.lines[first]), count=int(which.sum()))


def _count_coordinates(
    rows: Rows, task: str | None, shape: tuple[int, int] | None
) -> tuple[Ints, Mask]:
    """How many numbers of each row are coordinates, and which rows are outlines."""
    lengths = rows.lengths
    if shape:
        return np.full(len(lengths), 4 + shape[0] * shape[1]), np.zeros(len(lengths), bool)
    if task == "obb":
        outlined = lengths >= _OBB_LENGTH
        return np.where(outlined, _OBB_LENGTH - 1, 4), outlined
    if task == "detect" or (task is None and _ends_in_track_ids(rows)):
        outlined = lengths > _TRIANGLE_LENGTH
    else:
        outlined = lengths >= _TRIANGLE_LENGTH
    pairs = (lengths - 1) // 2
    return np.where(outlined, 2 * pairs, 4), outlined


def _ends_in_track_ids(rows: Rows) -> bool:
    """A box with its score and track id is as long as a triangle, but ends in a whole number."""
    if rows.lengths.max() != _TRIANGLE_LENGTH:
        return False
    last = rows.column(rows.lengths - 1)[rows.lengths == _TRIANGLE_LENGTH]
    return bool(((last >= 1) & (last == last.round())).all())


def _scores_and_track_ids(
    draft: Draft, rows: Rows, coordinates: Ints, trailing: Ints
) -> dict[str, Any]:
    """After the coordinates may come a score, a track id, or both."""
    if not (trailing > 0).any():
        return {}
    first = rows.column(coordinates + 1)
    last = rows.column(rows.lengths - 1)
    tracked = trailing == _MAX_TRAILING
    scored = trailing > 0
    single = (trailing == 1) & ~np.isnan(first)
    # Single numbers are track ids if they are all whole, and too large to be scores.
    if single.any() and (first[single] == first[single].round()).all() and first[single].max() > 1:
        tracked |= single
        scored &= ~single
    # Beside its ground truth, or as annot wrote it, the column is no guess.
    if draft.source.reference is None and not draft.source.tree.marker:
        sixth = single & (rows.lengths == _BOX_LENGTH + 1)
        _note_rows(draft, SIXTH_AS_SCORE, rows, sixth & scored)
        _note_rows(draft, SIXTH_AS_TRACK, rows, sixth & tracked)
    return {
        "score": np.where(scored, first, None).tolist(),  # type: ignore[call-overload]
        "extras": [
            draft.pack_extras({"track_id": values.parse_id(key)}) if has else None
            for key, has in zip(last.tolist(), tracked.tolist())
        ],
    }


def _keypoints(rows: Rows, usable: Mask, shape: tuple[int, int], scale: Floats) -> pa.Array:
    count, width = shape
    given = rows.span(usable, _BOX_LENGTH, np.full(len(usable), count * width))
    given = given.reshape(-1, count, width)
    visibility = given[..., 2:]
    if width == 2:  # without a column for it, a point at the origin is a missing one
        visibility = np.where((given > 0).any(axis=2, keepdims=True), _VISIBLE, 0.0)
    points = np.concatenate(
        [(given[..., :2] * scale[usable, None]).round(DECIMALS), visibility], axis=2
    )
    offsets = np.append(0, usable.cumsum() * count * 3)
    return pa.ListArray.from_arrays(offsets, points.ravel(), mask=pa.array(~usable))


def _polygons(rows: Rows, outlined: Mask, first: int, coordinates: Ints, scale: Floats) -> pa.Array:
    """In pixels, with null for the rows that are no outlines."""
    points = rows.span(outlined, first, coordinates).reshape(-1, 2)
    scales = np.repeat(scale[outlined], coordinates[outlined] // 2, axis=0)
    numbers = (points * scales).round(DECIMALS).ravel()
    rings = pa.ListArray.from_arrays(np.append(0, coordinates[outlined].cumsum()), numbers)
    return pa.ListArray.from_arrays(
        np.append(0, outlined.cumsum()), rings, mask=pa.array(~outlined)
    )


def _rectangles(draft: Draft, rows: Rows, polygons: pa.Array, extents: Floats) -> dict[str, Any]:
    """Turn the polygons that are rectangles into rotated boxes, and update their `extents`."""
    outlines = polygons.to_pylist()
    rotations: list[dict[str, Any] | None] = [None] * len(polygons)
    for row, rings in enumerate(outlines):
        if not rings:
            continue
        if rectangle := shapes.rectangle_of(rings[0]):
            extents[row], rotations[row] = rectangle
            outlines[row] = None
        else:
            file = draft.images[rows.images[row]].label_file
            draft.note(NOT_RECTANGLES, file, int(rows.lines[row]))
    return {"polygons": outlines, "rotation": rotations}
