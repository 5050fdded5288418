"""The dataset that a reader builds up, with every record that it could not read."""

import csv
from collections.abc import Callable, Iterator, Sequence
from itertools import repeat
from types import TracebackType
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from annot.converters.common import values
from annot.converters.common.columns import number_column, quadruples
from annot.converters.common.image_records import ImageRecord, ImageRecords
from annot.converters.common.notes import Note, Notes
from annot.converters.common.source import Outline, Source
from annot.converters.spec import Format
from annot.schema import extras, rules, tables
from annot.schema.box_formats import BoxFormat, Floats, Ints, convert_boxes
from annot.schema.errors import AmbiguityError, AnnotError, UsageError
from annot.schema.findings import Finding
from annot.schema.rows import Category
from annot.schema.rules import DECIMALS
from annot.schema.shapes import extent

BATCH = 5000
"""How many boxes may be Python objects at a time. So few stay in the processor's cache."""

SWAPPED = Note("swapped-corners", "box", "with swapped corners put in order")
SHAPES = Note("shapes-without-area", "shape", "without area kept as extras, not as boxes", "info")
FOUR_NUMBERS = rules.Rule("four finite numbers", rules.COORDINATE.holds)
# Six decimals, or six significant digits, leave an edge up to this share of the image astray.
_ROUNDING = 2e-6
_MALFORMED = (
    *(AnnotError, OSError, csv.Error, pa.ArrowException, RecursionError),
    *(ArithmeticError, AttributeError, LookupError, TypeError, ValueError),
)
_FATAL = (AmbiguityError, UsageError)


class _Record:
    """Turns whatever goes wrong with one record into a located error."""

    __slots__ = ("boxes", "draft", "file", "line")

    def __init__(self, draft: "Draft", file: str, line: int | None, boxes: int) -> None:
        self.draft, self.file, self.line, self.boxes = draft, file, line, boxes

    def __enter__(self) -> None:
        pass

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> bool:
        if error is None or not isinstance(error, _MALFORMED) or isinstance(error, _FATAL):
            return False
        if isinstance(error, AnnotError):
            message = error.message
        elif isinstance(error, KeyError):
            message = f"the field {error} is missing"
        elif isinstance(error, OSError):
            message = error.strerror or str(error)
        else:
            message = f"the record is not laid out as {self.draft.format.name} has it ({error})"
        self.draft.error(self.file, getattr(error, "line", None) or self.line, message, self.boxes)
        return True


class Draft:
    """Files are named relative to `source.tree`."""

    def __init__(self, source: Source, format: Format) -> None:
        self.source, self.format, self.options = source, format, source.options
        self.notes = Notes()
        self.errors: list[Finding] = []
        self.images = ImageRecords(source, self.notes)
        self.classes: dict[str, int] = {}
        self.declared: dict[str, Category] = {}
        self.extras: dict[str, Any] = {}
        self.box_format = format.box_format
        self.convention: str | None = None
        self.batches: list[pa.Table] = []
        self.damaged: set[int] = set()
        self.loaded: Any = None
        self._pending: list[tuple[int, int, Any, BoxFormat, int | None, dict[str, Any]]] = []

    def move_to(self, source: Source) -> None:
        """Read from another place. Only before the first image is added."""
        self.source = self.images.source = source

    def record(self, file: str, line: int | None = None, boxes: int = 0) -> _Record:
        """A `with` block for one record, which is left out if the block fails."""
        return _Record(self, file, line, boxes)

    def box_record(self, image: ImageRecord, line: int | None) -> _Record:
        image.boxes_seen += 1
        return _Record(self, image.label_file, line or image.line, 1)

    def error(self, file: str, line: int | None, message: str, boxes: int = 0) -> None:
        shown = self.source.tree.shown(file)
        self.errors.append(
            Finding("invalid-record", "error", message, shown, line, boxes_dropped=boxes)
        )

    def note(
        self,
        note: Note,
        file: str,
        line: int | None = None,
        detail: str | None = None,
        count: int = 1,
    ) -> None:
        self.notes.add(note, self.source.tree.shown(file), line, detail, count)

    def label_files(self, suffix: str) -> list[str]:
        """For formats with a label file for each image."""
        files = self.source.tree.with_suffix(suffix)
        self.images.expect(file[: -len(suffix)] for file in files)
        return files

    def json_files(self, wanted: Callable[[Outline], object]) -> Iterator[str]:
        """The JSON files of one kind. A broken one may be of that kind, so it is an error."""
        for file in self.source.tree.with_suffix(".json"):
            outline = self.source.outline(file)
            if outline.error:
                self.error(file, outline.error.line, outline.error.message)
            elif wanted(outline):
                yield file

    def pack(self, fields: dict[str, Any] | None) -> str | None:
        """A value for an `extras` column."""
        return extras.pack({self.format.family: fields}) if fields else None

    def class_id(self, name: str) -> int:
        return self.classes.setdefault(name, len(self.classes))

    def declare(self, category: Category | str) -> int:
        """Add a class of the source's own list, which fixes its place in the order."""
        category = Category(category) if isinstance(category, str) else category
        self.declared.setdefault(category.name, category)
        return self.class_id(category.name)

    def add_shape_without_area(self, image: ImageRecord, shape: Any, line: int | None) -> None:
        image.extras.setdefault(extras.SHAPES, []).append(shape)
        image.boxes_seen -= 1
        self.note(SHAPES, image.label_file, line)

    def add_box(
        self,
        image: ImageRecord,
        label: Any,
        box: Any,
        box_format: BoxFormat,
        line: int | None,
        **fields: Any,
    ) -> None:
        """Add one box. `fields` are annotation columns, with `extras` as a dict."""
        own = fields.get("extras")
        fields["extras"] = self.pack(own) if own else None
        category = self.classes.get(label) if isinstance(label, str) else None
        if category is None:
            category = self.class_id(values.label(label))
        self._pending.append((image.row, category, box, box_format, line or image.line, fields))
        if len(self._pending) >= BATCH:
            self.flush()

    def add_polygon(
        self, image: ImageRecord, label: Any, ring: list[float], line: int | None, **fields: Any
    ) -> None:
        rules.RING_LENGTH.check("the number of a polygon's coordinates", len(ring))
        self.add_box(image, label, extent(ring), BoxFormat.XYXY, line, polygons=[ring], **fields)

    def flush(self) -> None:
        if self._pending:
            images, categories, boxes, formats, lines, fields = zip(*self._pending)
            self._pending = []
            columns: dict[str, Any] = {
                key: list(map(dict.get, fields, repeat(key))) for key in set().union(*fields)
            }
            for name in set(tables.FLAGS) & set(columns):
                columns[name] = list(map(bool, columns[name]))
            for name in set(columns) - set(tables.FLAGS):
                if columns[name].count(None) == len(images):
                    del columns[name]
            each = formats[0] if len(set(formats)) == 1 else formats
            self.add_boxes(np.array(images), np.array(categories), boxes, each, lines, **columns)

    def add_boxes(
        self,
        images: Ints,
        categories: Ints,
        boxes: Sequence[Any] | Floats,
        box_format: BoxFormat | Sequence[BoxFormat],
        lines: Sequence[int | None] | Ints,
        shift: Floats | None = None,
        **columns: Any,
    ) -> None:
        """Add a batch of boxes, with numbers as the file has them. Bad rows become errors.

        Rows whose image or category is -1 are dropped: the caller has reported them. `shift` is
        added to the corners once they are in order.
        """
        if not len(images):
            return
        valid = (images >= 0) & (categories >= 0)

        def reject(wrong: ArrayLike, message: Callable[[int], str]) -> None:
            for row in np.flatnonzero(np.asarray(wrong) & valid).tolist():
                line = None if lines[row] is None else int(lines[row])  # type: ignore[arg-type]
                self.error(self.images[images[row]].label_file, line, message(row), 1)
                valid[row] = False

        given = quadruples(boxes)
        wrong = ~FOUR_NUMBERS.holds(given).all(axis=1)
        reject(wrong, lambda row: values.complaint("the box", _plain(boxes[row]), FOUR_NUMBERS))
        xyxy = self._in_pixels(given, box_format, images)
        reject(np.isnan(xyxy).any(axis=1), lambda row: self.images[images[row]].size_complaint())
        reject(~FOUR_NUMBERS.holds(xyxy).all(axis=1), lambda row: "the box is over 1e9 pixels away")
        for name, rule in (("score", rules.SCORE), ("area", rules.EXTENT)):
            if (raw := columns.get(name)) is not None:
                parsed = number_column(raw)
                absent = np.isnan(parsed)
                absent[absent] = [raw[row] in (None, "") for row in np.flatnonzero(absent).tolist()]
                parsed = np.abs(parsed) if name == "area" else parsed  # swapped corners negate it
                reject(
                    ~absent & ~rule.holds(parsed),
                    lambda row: values.complaint(name, raw[row], rule),  # noqa: B023
                )
                columns[name] = pa.array(parsed, mask=absent)

        swapped = np.flatnonzero((xyxy[:, :2] > xyxy[:, 2:]).any(axis=1) & valid).tolist()
        shown = self.source.tree.shown
        places = (
            (shown(self.images[images[r]].label_file), _plain(lines[r]), None) for r in swapped
        )
        self.notes.add_many(SWAPPED, len(swapped), places)
        if swapped:
            xyxy = np.sort(xyxy.reshape(-1, 2, 2), axis=1).reshape(-1, 4)
        if shift is not None:
            xyxy = (xyxy + shift).round(DECIMALS)
        columns |= {"image_id": images, "category_id": categories, "line": lines}
        table = tables.build_table(tables.ANNOTATIONS, columns | dict(zip(tables.CORNERS, xyxy.T)))
        self.damaged.update(images[~valid].tolist())
        self.batches.append(table if valid.all() else table.filter(valid))

    def _in_pixels(
        self, given: Floats, box_format: BoxFormat | Sequence[BoxFormat], images: Ints
    ) -> Floats:
        if not isinstance(box_format, BoxFormat):
            for each in set(box_format):
                rows = np.array([other is each for other in box_format])
                given[rows] = self._in_pixels(given[rows], each, images[rows])
            return given
        if not box_format.full_scale:
            return convert_boxes(given, box_format, BoxFormat.XYXY)
        sizes = self.images.sizes_wh(images)
        xyxy = convert_boxes(given, box_format, BoxFormat.XYXY, sizes)
        far = np.tile(sizes, 2)
        inside = xyxy.clip(0, far)
        return np.where(np.abs(xyxy - inside) <= _ROUNDING * far, inside, xyxy)


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def add_unlabelled_images(draft: Draft) -> None:
    """For formats with one label file per image: the images that have none."""
    if len(draft.images) or draft.source.tree.marker:
        for file in draft.images.unclaimed():
            with draft.record(file.relative):
                draft.images.add_unclaimed(file, labelled=False)
