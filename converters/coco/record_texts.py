"""COCO annotations and results as JSON text, put together column by column."""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from annot.arrays import Floats, Ints
from annot.converters.coco.annotations import ATTRIBUTE_FLAGS, Row
from annot.converters.parsing.columns import joined, joined_lists, number_texts
from annot.converters.reading.draft import BATCH
from annot.runtime.parallel import in_threads
from annot.runtime.progress import track
from annot.schema import extras
from annot.schema.box_formats import BoxFormat, box_areas, convert_boxes
from annot.schema.dataset import Dataset
from annot.schema.rle import runs_of
from annot.schema.shapes import polygon_areas


def _json(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def _lists(lists: pa.Array) -> pa.Array:
    """Lists of numbers, or lists of those."""
    items = lists.flatten()
    texts = _lists(items) if pa.types.is_list(items.type) else number_texts(items.to_numpy(), None)
    return joined("[", joined_lists(lists, texts, ","), "]")


class RecordTexts:
    def __init__(self, dataset: Dataset, images: list[Row], categories: list[Row]) -> None:
        self._table, self._xyxy = dataset.annotations, dataset.boxes(BoxFormat.XYXY)
        self._image_ids, self._category_ids = (
            pa.array(
                [each["id"] if isinstance(each["id"], int) else _json(each["id"]) for each in rows]
            ).cast(pa.string())
            for rows in (images, categories)
        )

    def lines(self, ids: Ints | None, *, keypoints: bool = True) -> Iterator[bytes]:
        """Batches of annotations with these ids, or without ids, of results."""

        def batch(start: int) -> bytes:
            span = slice(start, start + 2 * BATCH)
            part = self._table[span]
            columns = {name: part[name].combine_chunks() for name in part.column_names}
            fields = self._fields(columns, self._xyxy[span], None if ids is None else ids[span])
            texts = joined("{", *fields, *_optional(columns, keypoints), "}")
            whole = pa.ListArray.from_arrays([0, len(texts)], texts)
            return bytes(pc.binary_join(whole, ",\n")[0].as_buffer())

        starts = range(0, len(self._table), 2 * BATCH)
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
            yield joined(',"segmentation":', outlines).fill_null("")
        else:
            yield from (',"area":', number_texts(areas, None))
            yield pc.if_else(columns["crowd"], ',"iscrowd":1', ',"iscrowd":0')
            yield from (',"segmentation":', outlines.fill_null("[]"))
        if scores.null_count < len(scores):
            yield joined(',"score":', scores.cast(pa.string())).fill_null("")


def _outlines(columns: dict[str, pa.Array], areas: Floats) -> tuple[pa.Array, Floats]:
    """Each `segmentation` or null, and the area: the stated one, else the outline's, else the box's."""
    polygons, masks, stated = columns["polygons"], columns["rle"], columns["area"]
    outlines = pa.nulls(len(areas), pa.string())
    if polygons.null_count < len(polygons):
        outlines = _lists(polygons)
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


def _optional(columns: dict[str, pa.Array], with_keypoints: bool) -> Iterator[pa.Array]:
    keypoints = columns["keypoints"]
    posed = keypoints.is_valid()
    if with_keypoints and keypoints.null_count < len(keypoints):
        owners = pc.list_parent_indices(keypoints).to_numpy()[2::3]
        seen = np.bincount(owners, keypoints.flatten().to_numpy()[2::3] > 0, len(keypoints))
        counts = pa.array(seen.astype(np.int64)).cast(pa.string())
        yield joined(',"keypoints":', _lists(keypoints), ',"num_keypoints":', counts).fill_null("")
    own = columns["extras"].fill_null("").dictionary_encode()
    kinds = own.indices.to_numpy().astype(np.int64)
    for flags in (posed, *(columns[name] for name in ATTRIBUTE_FLAGS)):
        kinds = 2 * kinds + np.asarray(flags)
    distinct, texts = pa.array(kinds).dictionary_encode(), own.dictionary.to_pylist()
    tails = [
        _rest(texts[kind >> 4], *(kind >> bit & 1 for bit in (3, 2, 1, 0)))
        for kind in distinct.dictionary.to_pylist()
    ]
    yield pa.array(tails).take(distinct.indices)


def _rest(own: str, posed: int, *flags: int) -> str:
    """The fields that came with a box, and its flags."""
    row = extras.unpack(own).get("coco", {})
    if posed:
        row.pop("num_keypoints", None)
    for name, raised in zip(ATTRIBUTE_FLAGS, flags):
        if raised:
            _raise_flag(row, name)
    return f",{_json(row)[1:-1]}" if row else ""


def _raise_flag(row: Row, flag: str) -> None:
    """Where the source had the flag; else `ignore` for difficult, and under `attributes`."""
    attributes = row.get("attributes", {})
    nested = isinstance(attributes, dict) and flag in attributes
    own_keys = [key for key in (flag, "ignore" if flag == "difficult" else flag) if key in row]
    if not own_keys and not nested:
        own_keys = (
            ["ignore"] if flag == "difficult" else [] if isinstance(attributes, dict) else [flag]
        )
        nested = isinstance(attributes, dict)
    row.update(dict.fromkeys(own_keys, 1))
    if nested:
        row["attributes"] = {**attributes, flag: True}
