"""COCO annotations and results as JSON text, put together column by column."""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from annot.arrays import Floats, Ints
from annot.converters.coco.annotations import ATTRIBUTE_FLAGS, Row
from annot.converters.parsing.columns import concat_texts, join_lists, number_texts
from annot.converters.reading.draft import BOXES_PER_BATCH
from annot.runtime.parallel import in_threads
from annot.runtime.progress import track
from annot.schema import extras
from annot.schema.box_formats import BoxFormat, box_areas, convert_boxes
from annot.schema.dataset import Dataset
from annot.schema.rle import runs_of
from annot.schema.shapes import polygon_areas

# Larger than a reader's batch, as these boxes never become Python objects.
_BATCH = 2 * BOXES_PER_BATCH


def _json(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def _json_lists(lists: pa.Array) -> pa.Array:
    """Lists of numbers, or lists of those."""
    items = lists.flatten()
    texts = (
        _json_lists(items) if pa.types.is_list(items.type) else number_texts(items.to_numpy(), None)
    )
    return concat_texts("[", join_lists(lists, texts, ","), "]")


def _id_texts(rows: list[Row]) -> pa.Array:
    ids = [row["id"] if isinstance(row["id"], int) else _json(row["id"]) for row in rows]
    return pa.array(ids).cast(pa.string())


class RecordTexts:
    def __init__(self, dataset: Dataset, images: list[Row], categories: list[Row]) -> None:
        self._table = dataset.annotations
        self._xyxy = dataset.boxes(BoxFormat.XYXY)
        self._image_ids = _id_texts(images)
        self._category_ids = _id_texts(categories)

    def lines(self, ids: Ints | None, *, keypoints: bool = True) -> Iterator[bytes]:
        """Batches of annotations with these ids. Without ids, batches of results."""

        def batch(start: int) -> bytes:
            span = slice(start, start + _BATCH)
            part = self._table[span]
            columns = {name: part[name].combine_chunks() for name in part.column_names}
            fields = self._fields(columns, self._xyxy[span], None if ids is None else ids[span])
            texts = concat_texts("{", *fields, *_keypoints_and_extras(columns, keypoints), "}")
            whole = pa.ListArray.from_arrays([0, len(texts)], texts)
            return bytes(pc.binary_join(whole, ",\n")[0].as_buffer())

        starts = range(0, len(self._table), _BATCH)
        return track(in_threads(batch, starts), "Writing COCO", len(starts))

    def _fields(
        self, columns: dict[str, pa.Array], xyxy: Floats, ids: Ints | None
    ) -> Iterator[Any]:
        if ids is not None:
            yield from ('"id":', pa.array(ids).cast(pa.string()), ",")
        yield from ('"image_id":', self._image_ids.take(columns["image_id"]))
        yield from (',"category_id":', self._category_ids.take(columns["category_id"]))
        x, y, width, height = map(
            number_texts, convert_boxes(xyxy, BoxFormat.XYXY, BoxFormat.XYWH).T
        )
        yield from (',"bbox":[', x, ",", y, ",", width, ",", height, "]")
        outlines, areas = _outlines(columns, box_areas(xyxy))
        scores = columns["score"]
        if ids is None:
            scores = scores.fill_null(1.0)
            yield concat_texts(',"segmentation":', outlines).fill_null("")
        else:
            yield from (',"area":', number_texts(areas, None))
            yield pc.if_else(columns["crowd"], ',"iscrowd":1', ',"iscrowd":0')
            yield from (',"segmentation":', outlines.fill_null("[]"))
        if scores.null_count < len(scores):
            yield concat_texts(',"score":', scores.cast(pa.string())).fill_null("")


def _outlines(columns: dict[str, pa.Array], areas: Floats) -> tuple[pa.Array, Floats]:
    """Each `segmentation` or null, and the area: the stated one, else the outline's, else the box's."""
    polygons, masks, stated = columns["polygons"], columns["rle"], columns["area"]
    outlines = pa.nulls(len(areas), pa.string())
    if polygons.null_count < len(polygons):
        outlines = _json_lists(polygons)
        if stated.null_count:
            areas = np.where(polygons.is_valid(), polygon_areas(polygons), areas)
    if masks.null_count < len(masks):
        texts = []
        for row, rle in zip(np.flatnonzero(masks.is_valid()), masks.drop_null().to_pylist()):
            runs = runs_of(**rle)
            # As in COCO itself, only crowds have their runs uncompressed.
            counts = runs.tolist() if columns["crowd"][row].as_py() else rle["counts"]
            texts.append(_json({"size": [rle["height"], rle["width"]], "counts": counts}))
            areas[row] = runs[1::2].sum()
        outlines = pc.replace_with_mask(outlines, masks.is_valid(), pa.array(texts))
    return outlines, np.where(stated.is_valid(), stated.to_numpy(zero_copy_only=False), areas)


def _keypoints_and_extras(columns: dict[str, pa.Array], with_keypoints: bool) -> Iterator[pa.Array]:
    keypoints = columns["keypoints"]
    has_keypoints = keypoints.is_valid()
    if with_keypoints and keypoints.null_count < len(keypoints):
        rows = pc.list_parent_indices(keypoints).to_numpy()[2::3]
        visible = np.bincount(rows, keypoints.flatten().to_numpy()[2::3] > 0, len(keypoints))
        counts = pa.array(visible.astype(np.int64)).cast(pa.string())
        points = _json_lists(keypoints)
        yield concat_texts(',"keypoints":', points, ',"num_keypoints":', counts).fill_null("")
    # Most boxes share their extras and flags, so each combination is turned into text once.
    packed = columns["extras"].fill_null("").dictionary_encode()
    flags = [has_keypoints, *(columns[name] for name in ATTRIBUTE_FLAGS)]
    shape = len(packed.dictionary), *[2] * len(flags)
    codes = np.ravel_multi_index([np.asarray(each) for each in (packed.indices, *flags)], shape)
    distinct = pa.array(codes).dictionary_encode()
    texts = packed.dictionary.to_pylist()
    combinations = np.transpose(np.unravel_index(distinct.dictionary.to_numpy(), shape)).tolist()
    tails = [_extra_fields(texts[index], *flag_values) for index, *flag_values in combinations]
    yield pa.array(tails).take(distinct.indices)


def _extra_fields(packed: str, has_keypoints: int, *flags: int) -> str:
    """The fields that came with a box, and its flags."""
    row = extras.unpack(packed).get("coco", {})
    if has_keypoints:
        row.pop("num_keypoints", None)
    for name, is_set in zip(ATTRIBUTE_FLAGS, flags):
        if is_set:
            _set_flag(row, name)
    return f",{_json(row)[1:-1]}" if row else ""


def _set_flag(row: Row, flag: str) -> None:
    """Where the source had the flag; else under `attributes`, and difficult as `ignore` too."""
    attributes = row.get("attributes", {})
    can_nest = isinstance(attributes, dict)
    spellings = (flag, "ignore") if flag == "difficult" else (flag,)
    top_keys = [key for key in spellings if key in row]
    nested = can_nest and flag in attributes
    if not top_keys and not nested:
        nested = can_nest
        if flag == "difficult":
            top_keys = ["ignore"]
        elif not can_nest:
            top_keys = [flag]
    row.update(dict.fromkeys(top_keys, 1))
    if nested:
        row["attributes"] = {**attributes, flag: True}
