"""From batches of boxes as a file has them to checked columns of pixels."""

from collections.abc import Callable, Mapping, Sequence
from itertools import repeat
from typing import Any, TypedDict

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from annot.arrays import Floats, Ints
from annot.converters.parsing import values
from annot.converters.parsing.columns import box_column, number_column
from annot.converters.reading.image_records import ImageRecords
from annot.converters.reading.log import ReadLog
from annot.notes import Note
from annot.schema import rules, tables
from annot.schema.box_formats import BoxFormat, convert_boxes
from annot.schema.rules import DECIMALS

SWAPPED = Note("swapped-corners", "box", "with swapped corners put in order")
# Looser than the rule for corners, which comes after conversion: a width, or a count of
# thousandths of the image, may be larger than any corner in pixels.
FOUR_NUMBERS = rules.Rule("four finite numbers", lambda v: abs(v) <= 1000 * rules.MAX_COORDINATE)
# Six decimals, or six significant digits, leave an edge wrong by up to this share of the image.
_ROUNDING_ERROR = 2e-6

_Reject = Callable[[ArrayLike, Callable[[int], str]], None]
"""Takes a mask of bad rows, and a function that says what is wrong with one of them."""


class BoxFields(TypedDict, total=False):
    """What a box may have besides its label and its four numbers. Shapes are in pixels."""

    score: float | str | None
    area: float | str | None
    crowd: bool
    difficult: bool
    truncated: bool
    occluded: bool
    polygons: list[list[float]] | None
    rle: dict[str, Any] | None
    keypoints: list[float] | None
    rotation: dict[str, Any] | None
    source_id: str | None
    extras: dict[str, Any] | None


class BoxBatches:
    def __init__(self, images: ImageRecords, log: ReadLog) -> None:
        self._images = images
        self._log = log
        self._batches: list[pa.Table] = []

    def add_rows(self, rows: Sequence[tuple[int, int, Any, BoxFormat, int | None, Any]]) -> None:
        """Each row has the arguments of `add` for one box."""
        image_rows, class_ids, boxes, formats, lines, fields = zip(*rows)
        columns: dict[str, Any] = {}
        for name in set().union(*fields):
            column = list(map(dict.get, fields, repeat(name)))
            if name in tables.FLAGS:
                columns[name] = list(map(bool, column))
            elif column.count(None) < len(column):
                columns[name] = column
        box_format = formats[0] if len(set(formats)) == 1 else formats
        self.add(np.array(image_rows), np.array(class_ids), boxes, box_format, lines, columns)

    def add(
        self,
        image_rows: Ints,
        class_ids: Ints,
        boxes: Sequence[Any] | Floats,
        box_format: BoxFormat | Sequence[BoxFormat],
        lines: Sequence[int | None] | Ints,
        columns: Mapping[str, Any],
        shift: Floats | None = None,
    ) -> None:
        """Add a batch of boxes, with numbers as the file has them. Bad rows become errors.

        Rows whose image or class is -1 are dropped: the caller has reported them. `columns` has
        the keys of `BoxFields`, with `extras` packed. `shift` is added to the corners once they
        are in order.
        """
        if not len(image_rows):
            return
        valid = (image_rows >= 0) & (class_ids >= 0)

        def place_of(row: int) -> tuple[str, int | None]:
            return self._images[image_rows[row]].label_file, _to_python(lines[row])

        def reject(wrong: ArrayLike, message: Callable[[int], str]) -> None:
            for row in np.flatnonzero(np.asarray(wrong) & valid).tolist():
                self._log.error(*place_of(row), message(row), boxes=1)
                valid[row] = False

        xyxy = self._checked_corners(boxes, box_format, image_rows, reject)
        checked = {**columns, "image_id": image_rows, "category_id": class_ids, "line": lines}
        for name, rule in (("score", rules.SCORE), ("area", rules.EXTENT)):
            if columns.get(name) is not None:
                checked[name] = _checked_numbers(name, columns[name], rule, reject)

        swapped = np.flatnonzero((xyxy[:, :2] > xyxy[:, 2:]).any(axis=1) & valid).tolist()
        for row in swapped:
            self._log.note(SWAPPED, *place_of(row))
        if swapped:
            xyxy = np.sort(xyxy.reshape(-1, 2, 2), axis=1).reshape(-1, 4)
        if shift is not None:
            xyxy = (xyxy + shift).round(DECIMALS)

        table = tables.build_table(tables.ANNOTATIONS, checked | dict(zip(tables.CORNERS, xyxy.T)))
        for row in set(image_rows[~valid].tolist()) - {-1}:
            self._images[row].lost_boxes = True
        self._batches.append(table if valid.all() else table.filter(valid))

    def _checked_corners(
        self,
        boxes: Sequence[Any] | Floats,
        box_format: BoxFormat | Sequence[BoxFormat],
        image_rows: Ints,
        reject: _Reject,
    ) -> Floats:
        numbers = box_column(boxes)
        reject(
            ~FOUR_NUMBERS.holds(numbers).all(axis=1),
            lambda row: values.invalid_value_message(
                "the box", _to_python(boxes[row]), FOUR_NUMBERS
            ),
        )
        xyxy = self._to_pixels(numbers, box_format, image_rows)
        reject(
            np.isnan(xyxy).any(axis=1),
            lambda row: self._images[image_rows[row]].why_size_is_unknown(),
        )
        reject(
            ~rules.COORDINATE.holds(xyxy).all(axis=1), lambda row: "the box is over 1e9 pixels away"
        )
        return xyxy

    def _to_pixels(
        self, numbers: Floats, box_format: BoxFormat | Sequence[BoxFormat], image_rows: Ints
    ) -> Floats:
        if not isinstance(box_format, BoxFormat):
            for each in set(box_format):
                rows = np.array([other is each for other in box_format])
                numbers[rows] = self._to_pixels(numbers[rows], each, image_rows[rows])
            return numbers
        if not box_format.full_scale:
            return convert_boxes(numbers, box_format, BoxFormat.XYXY)
        sizes = self._images.sizes_wh(image_rows)
        xyxy = convert_boxes(numbers, box_format, BoxFormat.XYXY, sizes)
        limits = np.tile(sizes, 2)
        clipped = xyxy.clip(0, limits)
        return np.where(np.abs(xyxy - clipped) <= _ROUNDING_ERROR * limits, clipped, xyxy)

    def has_class(self, class_id: int) -> bool:
        return any((batch["category_id"].to_numpy() == class_id).any() for batch in self._batches)

    def drop_scores_if_all_equal(self, score: float) -> None:
        if all((batch["score"].to_numpy() == score).all() for batch in self._batches):
            self._batches = [tables.with_columns(batch, score=None) for batch in self._batches]

    def pop_table(self) -> pa.Table:
        """All the boxes. The batches are let go, so that no box is in memory twice."""
        table = pa.concat_tables(self._batches or [tables.ANNOTATIONS.empty_table()])
        self._batches = []
        for name in table.column_names:  # one at a time, each freeing its pieces
            table = tables.with_columns(table, **{name: table[name]})
        return table


def _checked_numbers(name: str, raw: Sequence[Any], rule: rules.Rule, reject: _Reject) -> pa.Array:
    """An optional column, with null where the file has no value."""
    numbers = number_column(raw)
    absent = np.isnan(numbers)
    absent[absent] = [raw[row] in (None, "") for row in np.flatnonzero(absent).tolist()]
    if name == "area":
        numbers = np.abs(numbers)  # swapped corners negate it
    reject(
        ~absent & ~rule.holds(numbers),
        lambda row: values.invalid_value_message(name, raw[row], rule),
    )
    return pa.array(numbers, mask=absent)


def _to_python(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value
