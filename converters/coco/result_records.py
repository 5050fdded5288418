"""A first look at a results list: which images and classes it names, and some of its boxes."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from annot.arrays import Floats, Ints
from annot.converters.coco.annotations import ids_of
from annot.converters.coco.rotated import rotated_box_of
from annot.converters.joining import evidence
from annot.converters.joining.class_numbers import Votes, count_votes
from annot.converters.parsing.columns import number_column, quadruples
from annot.converters.parsing.json_files import Records, loads
from annot.converters.parsing.values import RecordError
from annot.converters.reading.box_guess import looks_normalized
from annot.schema.box_formats import BoxFormat, convert_boxes
from annot.schema.dataset import Dataset


class Keys(NamedTuple):
    """The distinct values of a field, and which of them each record has; -1 for none."""

    values: list[str]
    of_records: Ints


class ResultRecords:
    def __init__(self, records: Records, fields: frozenset[str], box_format: BoxFormat) -> None:
        """`fields` are those that the first records have."""
        self.records, self._box_format = records, box_format
        names = [name for name in ("file_name", "category_name") if name in fields]
        self._keys = {}
        for field, column in ids_of(records, "image_id", "category_id", *names).items():
            encoded = column.combine_chunks().dictionary_encode()
            indices = np.asarray(encoded.indices.fill_null(-1), np.int64)
            self._keys[field] = Keys(encoded.dictionary.to_pylist(), indices)

    def keys(self, field: str) -> Keys:
        return self._keys[field]

    def all_have(self, field: str) -> bool:
        return field in self._keys and bool((self._keys[field].of_records >= 0).all())

    def beside(self, field: str, other: str) -> list[str | None]:
        """For each value of one field, what the other holds in a record that has it."""
        mine, theirs = self._keys[field], self._keys[other]
        rows = np.full(len(mine.values) + 1, -1)
        rows[mine.of_records] = theirs.of_records
        return [theirs.values[row] if row >= 0 else None for row in rows[:-1].tolist()]

    def boxes(self, rows: Ints) -> tuple[Floats, Floats]:
        """Corners as the file scales them, and scores. NaN for what cannot be read."""
        text = b"[%s]" % b",".join(self.records.raws[row] for row in rows.tolist())
        records: list[dict[str, Any]] = loads(text)
        numbers = quadruples([each.get("bbox") for each in records])
        xyxy = convert_boxes(numbers, self._box_format, BoxFormat.XYXY, np.ones((len(rows), 2)))
        for row in np.flatnonzero(np.isnan(xyxy).any(axis=1)).tolist():
            try:
                xyxy[row] = rotated_box_of(records[row])[0]
            except RecordError:
                continue
        return xyxy, np.nan_to_num(number_column([each.get("score") for each in records]), nan=1)


class Sampled:
    """Some of a list's boxes, to try readings on. `field` is the one that names their images."""

    def __init__(self, results: ResultRecords, field: str, truth: Dataset) -> None:
        self._results, self._owners, self._truth = results, results.keys(field).of_records, truth

    @cached_property
    def _boxes(self) -> tuple[Ints, Floats, Floats]:
        rows = evidence.sample(self._owners, self._truth)
        return rows, *self._results.boxes(rows)

    def _found(self, images: Ints) -> evidence.Found:
        rows, xyxy, scores = self._boxes
        owners = images[self._owners[rows]]
        if looks_normalized(xyxy / 2):  # a corner may be the sum of two fractions
            xyxy = xyxy * np.tile(np.nan_to_num(self._truth.sizes_wh[owners], nan=1), 2)
        return evidence.Found(owners, xyxy, scores)

    def overlaps(self, images: Ints) -> Floats:
        """`images` has the truth's row for each value of the field."""
        rows, _, scores = self._boxes
        ious = evidence.nearest(self._found(images), self._truth)[1]
        return np.asarray(ious[evidence.confident(self._owners[rows], scores)])

    def votes(self, images: Ints) -> Votes:
        numbers, of_records = self._results.keys("category_id")
        known = [*numbers, ""]
        predicted = [known[row] for row in of_records[self._boxes[0]].tolist()]
        return count_votes(predicted, self._found(images), self._truth)
