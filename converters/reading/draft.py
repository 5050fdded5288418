"""The dataset that a reader builds up, with every record that it could not read."""

import csv
from collections.abc import Callable, Iterator, Sequence
from itertools import repeat
from types import TracebackType
from typing import Any, Self

import msgspec
import numpy as np
import pyarrow as pa

from annot.converters.parsing import values
from annot.converters.reading.box_batches import add_boxes
from annot.converters.reading.class_lists import unnamed_class
from annot.converters.reading.image_records import ImageRecord, ImageRecords
from annot.converters.reading.source import Outline, Source
from annot.converters.spec import Format
from annot.errors import AmbiguityError, AnnotError, SetupError, UsageError
from annot.findings import Finding
from annot.notes import Note, Notes
from annot.schema import extras, rules, tables
from annot.schema.box_formats import BoxFormat
from annot.schema.rows import Category
from annot.schema.shapes import extent

BATCH = 5000
"""How many boxes may be Python objects at a time. So few stay in the processor's cache."""

ROUND_AS_BOX = Note("round-shapes-as-boxes", "round shape", "read as the bounding box", loss=True)
EMPTY_MASK = Note("empty-mask", "mask", "without a pixel read as the box that frames it")
SHAPES = Note("shapes-without-area", "shape", "without area kept as extras, not as boxes", "info")
NAMELESS = Note(
    "class-unnamed", "class", "with a blank line or no name in the list named after the index"
)
SAME_NAME = Note("classes-joined", "class", "with the name of another joined to it")
# What the libraries that decode files raise. Anything else is a fault of the reader.
_UNDECODABLE = (UnicodeDecodeError, csv.Error, msgspec.DecodeError, pa.ArrowException)
_FATAL = (AmbiguityError, SetupError, UsageError)


class _Record:
    """Turns what is wrong with one record into a located error.

    `boxes` is how many boxes go with the record. The block may set it once it knows.
    """

    __slots__ = ("boxes", "draft", "file", "line")

    def __init__(
        self, draft: "Draft", file: str, line: int | None, boxes: int | Callable[[], int]
    ) -> None:
        self.draft, self.file, self.line, self.boxes = draft, file, line, boxes

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> bool:
        if error is None or isinstance(error, _FATAL):
            return False
        if isinstance(error, AnnotError):
            message = error.message
        elif isinstance(error, OSError):
            message = error.strerror or str(error)
        elif isinstance(error, RecursionError):
            message = "the record is nested too deeply"
        elif isinstance(error, _UNDECODABLE):
            message = f"the record is not laid out as {self.draft.format.name} has it ({error})"
        else:
            return False
        boxes = self.boxes() if callable(self.boxes) else self.boxes
        self.draft.error(self.file, getattr(error, "line", None) or self.line, message, boxes)
        return True


class Draft:
    """Files are named relative to `source.tree`."""

    def __init__(self, source: Source, format: Format) -> None:
        self.source, self.format, self.options = source, format, source.options
        self.notes = Notes()
        self.errors: list[Finding] = []
        self.findings: list[Finding] = []
        self.annotators: set[str] = set()
        self.images = ImageRecords(source, self.notes)
        self.classes: dict[str, int] = {}
        self.declared: dict[str, Category] = {}
        self.indexed = False
        self.extras: dict[str, Any] = {}
        self.box_format = format.box_format
        self.convention: str | None = None
        self.batches: list[pa.Table] = []
        self.damaged: set[int] = set()
        self.loaded: Any = None
        self.moved_away: list[int] = []  # images of `loaded` whose absence is reported already
        self._pending: list[tuple[int, int, Any, BoxFormat, int | None, dict[str, Any]]] = []

    def move_to(self, source: Source) -> None:
        """Read from another place. Only before the first image is added."""
        self.source = self.images.source = source

    def record(
        self, file: str, line: int | None = None, boxes: int | Callable[[], int] = 0
    ) -> _Record:
        """A `with` block for one record, which is left out if the block raises a `RecordError`."""
        return _Record(self, file, line, boxes)

    def box_record(self, image: ImageRecord, line: int | None) -> _Record:
        image.boxes_seen += 1
        return _Record(self, image.label_file, line or image.line, 1)

    def error(self, file: str, line: int | None, message: str, boxes: int = 0) -> None:
        shown = self.source.tree.shown(file)
        self.errors.append(
            Finding("invalid-record", "error", message, shown, line, loss=True, boxes_dropped=boxes)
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

    def declare_indexed(self, categories: Sequence[Category]) -> list[int]:
        """Add the list that the labels' indices count in. Gives the class id of each index."""
        self.indexed, seen = True, set()
        for index, category in enumerate(categories):
            if category.name in seen:
                self.notes.add(SAME_NAME, detail=category.name)
            elif category.name == unnamed_class(index):
                self.notes.add(NAMELESS, detail=category.name)
            seen.add(category.name)
        return list(map(self.declare, categories))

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
            add_boxes(self, np.array(images), np.array(categories), boxes, each, lines, **columns)


def add_unlabelled_images(draft: Draft) -> None:
    """For formats with one label file per image: the images that have none."""
    if len(draft.images) or draft.source.tree.marker:
        for file in draft.images.unclaimed():
            with draft.record(file.relative):
                draft.images.add_unclaimed(file, labelled=False)
