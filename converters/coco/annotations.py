"""A list of COCO annotations or results, read column by column."""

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
from annot.converters.coco import rotated
from annot.converters.parsing import values
from annot.converters.parsing.json_files import Records, load_object, loads
from annot.converters.reading.box_batches import add_boxes
from annot.converters.reading.draft import BATCH, Draft
from annot.notes import Note
from annot.runtime.progress import track
from annot.schema import rules, tables
from annot.schema.box_formats import BoxFormat, convert_boxes
from annot.schema.rle import mask_extent, rle_from_counts
from annot.schema.shapes import Xyxy, extent, visible_extent

ATTRIBUTE_FLAGS = ("difficult", "truncated", "occluded")
"""Flags that COCO has no field for go under `attributes`, where CVAT puts them."""

SHORT_RINGS = Note("polygon-too-short", "polygon", "of under three points dropped", loss=True)
BOX_FROM_SHAPE = Note(
    "box-from-shape", "annotation", "without a bbox given its shape's extent", "info"
)
_MODELLED = frozenset(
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
Row = dict[str, Any]


def decoded(
    draft: Draft, file: str, records: Records, boxes: int = 0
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


def ids_of(records: Records, *fields: str) -> dict[str, pa.ChunkedArray]:
    """A quick look at some kinds of id. Broken records are left to `add_annotations`."""
    chunks: dict[str, list[pa.Array]] = {field: [] for field in fields}
    for start in range(0, len(records.raws), BATCH):
        text = b"[%s]" % b",".join(records.raws[start : start + BATCH])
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
    records: Records,
    images: Mapping[Any, int],
    classes: Mapping[Any, int],
    additions: Mapping[str | None, Row] | None = None,
    fields: tuple[str, str] = ("image_id", "category_id"),
) -> None:
    """`images` and `classes` give the draft's row for each value of the two `fields`.

    `additions` has more fields for the annotations of some ids.
    """
    image_field, class_field = fields
    draft.box_format = BoxFormat(draft.options.box_format or BoxFormat.XYWH)
    for start in track(range(0, len(records.raws), BATCH), "Reading COCO"):
        batch = Records(records.raws[start : start + BATCH], records.lines[start : start + BATCH])
        rows, lines = decoded(draft, file, batch, boxes=1)
        keys = set().union(*rows, ("keypoints", "num_keypoints") if additions else ())
        ids = _identifiers(_column(rows, "id")) if "id" in keys else pa.nulls(len(rows))
        if additions:
            rows = [{**additions.get(key, {}), **row} for key, row in zip(ids.to_pylist(), rows)]
        owners = _lookup(rows, image_field, images)
        categories = _lookup(rows, class_field, classes)
        for index in np.flatnonzero((owners < 0) | (categories < 0)).tolist():
            field, kind = (image_field, "image") if owners[index] < 0 else (class_field, "category")
            value = rules.shown(rows[index].get(field))
            draft.error(file, lines[index], f"{field} {value} names no {kind}", 1)
        columns: dict[str, Any] = {name: _column(rows, name) for name in keys & {"score", "area"}}
        if keys & rotated.FIELDS:
            columns["rotation"] = _rotations(draft, file, rows, lines, categories)
        shapes = _shapes(draft, file, rows, lines, categories, keys)
        if "iscrowd" in keys and any(crowd := _column(rows, "iscrowd")):
            columns["crowd"] = [values.flag(value) if value else False for value in crowd]
        if keys - _MODELLED:
            columns |= _unmodelled(draft, rows, keys)
        add_boxes(
            draft,
            owners,
            categories,
            _column(rows, "bbox"),
            draft.box_format,
            np.asarray(lines),
            source_id=ids,
            **shapes,
            **columns,
        )


def _identifiers(given: list[Any]) -> pa.Array:
    with suppress(OverflowError, TypeError):  # anything but whole numbers
        return pa.array(np.asarray(array("q", given))).cast(pa.string())
    return pa.array(map(values.identifier, given), pa.string())


def _lookup(rows: list[Row], field: str, known: Mapping[str | None, int]) -> Ints:
    ids = _identifiers(_column(rows, field)).fill_null("").dictionary_encode()
    found = [known.get(key, -1) for key in ids.dictionary.to_pylist()]
    return np.array(found, dtype=np.int64).take(np.asarray(ids.indices))


def _unmodelled(draft: Draft, rows: list[Row], keys: set[str]) -> dict[str, Any]:
    """Flags and extras. A raised flag moves to its column; a lowered one stays, to be written again."""
    columns: dict[str, Any] = {name: [False] * len(rows) for name in ATTRIBUTE_FLAGS}
    columns["extras"] = []
    wanted = sorted(keys - _MODELLED)
    for index, row in enumerate(rows):
        rest = {key: row[key] for key in wanted if key in row}
        attributes = rest.get("attributes")
        for holder in (rest, attributes) if isinstance(attributes, dict) else (rest,):
            for key in ("ignore", *ATTRIBUTE_FLAGS):
                if key in holder:
                    raised = values.flag(holder[key])
                    columns["difficult" if key == "ignore" else key][index] |= raised
                    holder[key] = 0 if key == "ignore" else False
        columns["extras"].append(draft.pack(rest))
    return columns


def _rotations(
    draft: Draft, file: str, rows: list[Row], lines: Sequence[int], categories: Ints
) -> list[Row | None]:
    """A row with a rotated box and no `bbox` gets one. If it is broken, its category is set to -1."""
    rotations: list[Row | None] = [None] * len(rows)
    for index, row in enumerate(rows):
        if row.get("bbox") or rotated.FIELDS.isdisjoint(row):
            continue
        category, categories[index] = categories[index], -1
        with draft.record(file, lines[index], boxes=int(category >= 0)):
            xyxy, rotations[index] = rotated.rotated_box_of(row)
            row["bbox"] = convert_boxes(xyxy, BoxFormat.XYXY, draft.box_format).tolist()
            rows[index], categories[index] = values.others(row, *rotated.FIELDS), category
    return rotations


def _shapes(
    draft: Draft, file: str, rows: list[Row], lines: Sequence[int], categories: Ints, keys: set[str]
) -> dict[str, Any]:
    """The shape columns. A row whose shape is broken is reported, and its category set to -1."""
    if not any(any(_column(rows, field)) for field in keys & {"segmentation", "keypoints"}):
        return {}
    given = [row.get("segmentation") or None for row in rows]
    polygons = [None if isinstance(value, dict) else value for value in given]
    keypoints = [row.get("keypoints") or None for row in rows]
    columns: dict[str, Any] = {
        "polygons": _well_formed(polygons, "polygons", rules.RING_LENGTH) or polygons,
        "keypoints": _well_formed(keypoints, "keypoints", rules.KEYPOINTS_LENGTH) or keypoints,
        "rle": [None] * len(rows),
    }
    for index, row in enumerate(rows):
        outline, points, is_mask = polygons[index], keypoints[index], isinstance(given[index], dict)
        mend_outline = outline and columns["polygons"] is polygons
        mend_points = points and columns["keypoints"] is keypoints
        box = row.get("bbox")
        boxless = not box or (isinstance(box, list) and not any(map(values.float_or_nan, box)))
        if not (is_mask or mend_outline or mend_points or boxless):
            continue
        polygons[index] = keypoints[index] = None
        category, categories[index] = categories[index], -1
        with draft.record(file, lines[index], boxes=int(category >= 0)):
            if is_mask:
                columns["rle"][index] = mask_from(row["segmentation"])
            rings = outline and rings_from(draft, file, lines[index], outline)
            points = points and keypoints_from(points)
            polygons[index], keypoints[index] = rings or None, points
            if boxless and (xyxy := _extent(rings, columns["rle"][index], points)):
                row["bbox"] = convert_boxes(xyxy, BoxFormat.XYXY, draft.box_format).tolist()
                draft.note(BOX_FROM_SHAPE, file, lines[index])
            elif not box and (is_mask or points):
                raise values.RecordError(
                    "there is no bbox, and no pixel or visible keypoint gives one"
                )
            categories[index] = category
    return columns


def _well_formed(given: list[Any], column: str, length: rules.Rule) -> pa.Array | None:
    """The whole column at once, or None if some row needs a closer look."""
    try:
        whole = pa.array(given, tables.ANNOTATIONS.field(column).type)
    except (pa.ArrowException, OverflowError, TypeError):
        return None
    lists = whole.flatten() if column == "polygons" else whole.drop_null()
    lengths = pc.list_value_length(lists).fill_null(1).to_numpy()
    numbers = lists.flatten().to_numpy(zero_copy_only=False)
    return whole if length.holds(lengths).all() and rules.COORDINATE.holds(numbers).all() else None


def rings_from(draft: Draft, file: str, line: int | None, outline: Any) -> list[list[float]]:
    outline = values.expect(outline, list, "segmentation")
    nested = outline if isinstance(outline[0], list) else [outline]
    rings = [values.coordinates(ring, "segmentation") for ring in nested if ring]
    if any(len(ring) % 2 for ring in rings):
        raise values.RecordError("a polygon has an odd number of coordinates")
    draft.note(SHORT_RINGS, file, line, count=sum(len(ring) < 6 for ring in rings))
    return [ring for ring in rings if len(ring) >= 6]


def mask_from(given: dict[str, Any]) -> dict[str, Any]:
    """From COCO's `size` and `counts`."""
    size = values.whole_numbers(values.required(given, "size"), "the mask's size")
    if len(size) != 2:
        raise values.RecordError(f"the mask's size must be a height and a width; got {size}")
    return rle_from_counts(values.required(given, "counts"), *size)


def keypoints_from(given: Any) -> list[float]:
    points = values.coordinates(given, "keypoints")
    rules.KEYPOINTS_LENGTH.check("the length of keypoints", len(points))
    return points


def _extent(rings: Any, rle: Any, keypoints: Any) -> Xyxy | None:
    if rings:
        return extent([value for ring in rings for value in ring])
    if rle and any(spanned := mask_extent(rle)):
        return spanned
    if keypoints and max(keypoints[2::3]) > 0:
        return visible_extent(keypoints)
    return None
