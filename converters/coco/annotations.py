"""A list of COCO annotations or results, read column by column."""

import math
from array import array
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import repeat
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from annot.arrays import Ints
from annot.converters.parsing import values
from annot.converters.parsing.json_files import JsonRecords, load_object, loads
from annot.converters.reading.coco_shapes import parse_keypoints, parse_mask, parse_polygons
from annot.converters.reading.draft import BOXES_PER_BATCH, Draft
from annot.notes import Note
from annot.runtime.progress import track
from annot.schema import rules, tables
from annot.schema.box_formats import BoxFormat, convert_boxes
from annot.schema.rle import mask_extent
from annot.schema.shapes import Xyxy, extent, rectangle_of, rotated_box, turned_box, visible_extent

ATTRIBUTE_FLAGS = ("difficult", "truncated", "occluded")
"""Flags that COCO has no field for go under `attributes`, where CVAT puts them."""
KEYPOINT_FIELDS = ("keypoints", "num_keypoints")

BOX_FROM_SHAPE = Note(
    "box-from-shape", "annotation", "without a bbox given its shape's extent", "info"
)
_KNOWN_FIELDS = frozenset(
    {
        "id",
        "image_id",
        "category_id",
        "bbox",
        "area",
        "iscrowd",
        "score",
        "segmentation",
        "keypoints",
    }
)
# Ultralytics' results for rotated boxes have these in place of a `bbox`.
_ROTATED_FIELDS = frozenset({"poly", "rbox"})
Row = dict[str, Any]


def decode_objects(
    draft: Draft, file: str, records: JsonRecords, boxes: int = 0
) -> tuple[list[Row], Sequence[int]]:
    """The records that are JSON objects, with their lines. The others are errors."""
    with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        rows = msgspec.json.decode(b"[%s]" % b",".join(records.raws), type=list[Row])
        return rows, records.lines
    rows, lines = [], []
    for raw, line in records.each():
        with draft.record(file, line, boxes):
            rows.append(load_object(raw))
            lines.append(line)
    return rows, lines


class _Ids(msgspec.Struct, gc=False):
    id: Any = None
    image_id: Any = None
    category_id: Any = None
    file_name: Any = None
    category_name: Any = None


def id_columns(records: JsonRecords, *fields: str) -> dict[str, pa.ChunkedArray]:
    """A quick look at some kinds of id. Broken records are left to `add_annotations`."""
    chunks: dict[str, list[pa.Array]] = {field: [] for field in fields}
    for start in range(0, len(records.raws), BOXES_PER_BATCH):
        text = b"[%s]" % b",".join(records.raws[start : start + BOXES_PER_BATCH])
        rows = loads(text, list[_Ids | list[Any] | str | float | bool | None])
        for field in fields:
            given = list(map(getattr, rows, repeat(field), repeat(None)))
            chunks[field].append(_identifiers(given))
    return {field: pa.chunked_array(each, pa.string()) for field, each in chunks.items()}


def _column(rows: list[Row], field: str) -> list[Any]:
    return list(map(dict.get, rows, repeat(field)))


def add_annotations(
    draft: Draft,
    file: str,
    records: JsonRecords,
    images: Mapping[Any, int],
    classes: Mapping[Any, int],
    keypoints_by_id: Mapping[str | None, Row] | None = None,
    fields: tuple[str, str] = ("image_id", "category_id"),
) -> None:
    """`images` and `classes` give the draft's row and class id for each value of the two `fields`.

    `keypoints_by_id` has the keypoint fields that another file gives to some annotations.
    """
    image_field, class_field = fields
    draft.set_box_format(BoxFormat(draft.options.box_format or BoxFormat.XYWH))
    for start in track(range(0, len(records.raws), BOXES_PER_BATCH), "Reading COCO"):
        batch = JsonRecords(
            records.raws[start : start + BOXES_PER_BATCH],
            records.lines[start : start + BOXES_PER_BATCH],
        )
        rows, lines = decode_objects(draft, file, batch, boxes=1)
        keys: set[str] = set().union(*rows)
        ids = _identifiers(_column(rows, "id")) if "id" in keys else pa.nulls(len(rows))
        if keypoints_by_id:
            keys.update(KEYPOINT_FIELDS)
            rows = [keypoints_by_id.get(key, {}) | row for key, row in zip(ids.to_pylist(), rows)]
        image_rows = _lookup(rows, image_field, images)
        class_ids = _lookup(rows, class_field, classes)
        for index in np.flatnonzero((image_rows < 0) | (class_ids < 0)).tolist():
            if image_rows[index] < 0:
                field, kind = image_field, "image"
            else:
                field, kind = class_field, "category"
            value = rules.short_repr(rows[index].get(field))
            draft.error(file, lines[index], f"{field} {value} names no {kind}", boxes=1)

        columns: dict[str, Any] = {name: _column(rows, name) for name in keys & {"score", "area"}}
        columns["source_id"] = ids
        if keys & {*_ROTATED_FIELDS, "attributes"} or _has_odd_boxes(rows):
            columns["rotation"] = _rotations(draft, file, rows, lines, class_ids)
        if any(any(_column(rows, field)) for field in keys & {"segmentation", "keypoints"}):
            columns |= _shapes(draft, file, rows, lines, class_ids)
        if "iscrowd" in keys and any(crowd := _column(rows, "iscrowd")):
            columns["crowd"] = [values.parse_flag(value) if value else False for value in crowd]
        if keys - _KNOWN_FIELDS:
            columns |= _flags_and_extras(draft, rows, keys)
        boxes = _column(rows, "bbox")
        draft.add_boxes(image_rows, class_ids, boxes, draft.box_format, np.asarray(lines), columns)


def _identifiers(given: list[Any]) -> pa.Array:
    with suppress(OverflowError, TypeError):  # anything but whole numbers
        return pa.array(np.asarray(array("q", given))).cast(pa.string())
    return pa.array(map(values.parse_id, given), pa.string())


def _lookup(rows: list[Row], field: str, known: Mapping[str | None, int]) -> Ints:
    ids = _identifiers(_column(rows, field)).fill_null("").dictionary_encode()
    targets = [known.get(key, -1) for key in ids.dictionary.to_pylist()]
    return np.array(targets, dtype=np.int64).take(np.asarray(ids.indices))


def _flags_and_extras(draft: Draft, rows: list[Row], keys: set[str]) -> dict[str, Any]:
    """A flag's value moves to its column. Its key stays among the extras, to be written again."""
    columns: dict[str, Any] = {name: [False] * len(rows) for name in ATTRIBUTE_FLAGS}
    columns["extras"] = []
    unknown_keys = sorted(keys - _KNOWN_FIELDS)
    for index, row in enumerate(rows):
        rest = {key: row[key] for key in unknown_keys if key in row}
        attributes = rest.get("attributes")
        holders = (rest, attributes) if isinstance(attributes, dict) else (rest,)
        for holder in holders:
            if "ignore" in holder:
                columns["difficult"][index] |= values.parse_flag(holder["ignore"])
                holder["ignore"] = 0
            for name in ATTRIBUTE_FLAGS:
                if name in holder:
                    columns[name][index] |= values.parse_flag(holder[name])
                    holder[name] = False
        columns["extras"].append(draft.pack_extras(rest))
    return columns


def _rotations(
    draft: Draft, file: str, rows: list[Row], lines: Sequence[int], class_ids: Ints
) -> list[Row | None]:
    """A row whose box is given in another way gets a `bbox`. If it is broken, its class is set to -1."""
    rotations: list[Row | None] = [None] * len(rows)
    for index, row in enumerate(rows):
        is_rotated = not row.get("bbox") and not _ROTATED_FIELDS.isdisjoint(row)
        if not (is_rotated or _has_odd_boxes([row]) or _cvat_degrees(row)):
            continue
        class_id = class_ids[index]
        class_ids[index] = -1
        with draft.record(file, lines[index], boxes=_boxes_at_stake(class_id)):
            xyxy, rotations[index] = rotated_box_of(row) if is_rotated else _odd_box(draft, row)
            row["bbox"] = convert_boxes(xyxy, BoxFormat.XYXY, draft.box_format).tolist()
            if is_rotated:
                rows[index] = values.without_keys(row, *_ROTATED_FIELDS)
            class_ids[index] = class_id
    return rotations


def _has_odd_boxes(rows: list[Row]) -> bool:
    """A file has all its boxes in one form, so the first tells."""
    box = rows[0].get("bbox") if rows else None
    return isinstance(box, dict) or (isinstance(box, list) and len(box) == 5)


def _cvat_degrees(row: Row) -> float:
    """CVAT exports a turned box as it was before the turn, with the angle among its attributes."""
    attributes = row.get("attributes")
    degrees = attributes.get("rotation") if isinstance(attributes, dict) else 0
    is_box = row.get("bbox") and not row.get("segmentation")
    return degrees if is_box and isinstance(degrees, int | float) else 0


def _odd_box(draft: Draft, row: Row) -> tuple[Any, Row | None]:
    box = row["bbox"]
    if isinstance(box, dict):
        return values.named_box(box), None
    numbers = values.parse_coordinates(box, "bbox")
    if len(numbers) != 4:
        raise values.RecordError(
            "the box must be four numbers. Five are rotated COCO, whose tools disagree on the origin "
            f"and on the unit of the angle; got {rules.short_repr(box)}"
        )
    degrees = values.parse_number(_cvat_degrees(row), "rotation")
    row["attributes"]["rotation"] = 0.0  # or it would turn the enclosing box once more
    return turned_box(convert_boxes(numbers, draft.box_format, BoxFormat.XYXY).tolist(), degrees)


def _boxes_at_stake(class_id: int) -> int:
    """A row without a class has been counted as lost already."""
    return 1 if class_id >= 0 else 0


def _shapes(
    draft: Draft, file: str, rows: list[Row], lines: Sequence[int], class_ids: Ints
) -> dict[str, Any]:
    """The shape columns. A row whose shape is broken is reported, and its class set to -1."""
    segmentations = [row.get("segmentation") or None for row in rows]
    polygons = [None if isinstance(value, dict) else value for value in segmentations]
    keypoints = [row.get("keypoints") or None for row in rows]
    masks: list[Row | None] = [None] * len(rows)
    valid_polygons = _valid_column(polygons, "polygons", rules.RING_LENGTH)
    valid_keypoints = _valid_column(keypoints, "keypoints", rules.KEYPOINTS_LENGTH)
    for index, row in enumerate(rows):
        outline, points = polygons[index], keypoints[index]
        is_mask = isinstance(segmentations[index], dict)
        unchecked = (outline and valid_polygons is None) or (points and valid_keypoints is None)
        box = row.get("bbox")
        needs_box = not box or (isinstance(box, list) and not any(map(values.float_or_nan, box)))
        if not (is_mask or unchecked or needs_box):
            continue
        polygons[index] = keypoints[index] = None
        class_id = class_ids[index]
        class_ids[index] = -1
        with draft.record(file, lines[index], boxes=_boxes_at_stake(class_id)):
            if is_mask:
                masks[index] = parse_mask(row["segmentation"])
            if outline:
                polygons[index] = parse_polygons(draft, file, lines[index], outline) or None
            if points:
                keypoints[index] = parse_keypoints(points)
            if needs_box and (xyxy := _extent(polygons[index], masks[index], keypoints[index])):
                row["bbox"] = convert_boxes(xyxy, BoxFormat.XYXY, draft.box_format).tolist()
                draft.note(BOX_FROM_SHAPE, file, lines[index])
            elif not box and (is_mask or points):
                raise values.RecordError(
                    "there is no bbox, and no pixel or visible keypoint gives one"
                )
            class_ids[index] = class_id
    return {
        "polygons": polygons if valid_polygons is None else valid_polygons,
        "keypoints": keypoints if valid_keypoints is None else valid_keypoints,
        "rle": masks,
    }


def _valid_column(given: list[Any], column: str, length: rules.Rule) -> pa.Array | None:
    """The whole column at once, or None if some row needs a closer look."""
    try:
        whole = pa.array(given, tables.ANNOTATIONS.field(column).type)
    except pa.ArrowException, OverflowError, TypeError:
        return None
    lists = whole.flatten() if column == "polygons" else whole.drop_null()
    lengths = pc.list_value_length(lists).fill_null(1).to_numpy()  # a null ring fails the rule
    numbers = lists.flatten().to_numpy(zero_copy_only=False)
    return whole if length.holds(lengths).all() and rules.COORDINATE.holds(numbers).all() else None


def _extent(rings: Any, rle: Any, keypoints: Any) -> Xyxy | None:
    if rings:
        return extent([value for ring in rings for value in ring])
    if rle and any(spanned := mask_extent(rle)):
        return spanned
    if keypoints and max(keypoints[2::3]) > 0:
        return visible_extent(keypoints)
    return None


def rotated_box_of(record: dict[str, Any]) -> tuple[Xyxy, dict[str, Any] | None]:
    """The enclosing box and the rotation. `poly` comes first: corners need no unit of angle."""
    if record.get("poly"):
        corners = values.parse_points(record["poly"], "poly")
        if len(corners) != 8:
            raise values.RecordError(f"poly must be four corners; got {len(corners) // 2}")
        return rectangle_of(corners) or (extent(corners), None)
    numbers = values.parse_coordinates(record.get("rbox"), "rbox")
    if len(numbers) != 5:
        raise values.RecordError("rbox must be a centre, a width, a height and an angle in radians")
    x, y, width, height, radians = numbers
    return rotated_box((x, y), width, height, math.degrees(radians))
