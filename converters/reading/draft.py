"""The dataset that a reader builds up, with every record that it could not read."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, Unpack

import pyarrow as pa

from annot.arrays import Floats, Ints
from annot.converters.options import ReadOptions
from annot.converters.reading.box_batches import BoxBatches, BoxFields
from annot.converters.reading.class_lists import ClassTable
from annot.converters.reading.image_records import ImageRecord, ImageRecords
from annot.converters.reading.log import ReadLog, RecordGuard
from annot.converters.reading.source import Outline, Source
from annot.converters.spec import Format
from annot.findings import Finding
from annot.notes import Note
from annot.schema import extras, rules
from annot.schema.box_formats import BoxFormat
from annot.schema.dataset import Dataset
from annot.schema.shapes import extent

BOXES_PER_BATCH = 5000
"""How many boxes may be Python objects at a time. So few stay in the processor's cache."""

ROUND_AS_BOX = Note("round-shapes-as-boxes", "round shape", "read as the bounding box", loss=True)
EMPTY_MASK = Note("empty-mask", "mask", "without a pixel read as the box that frames it")
NO_AREA = Note("shapes-without-area", "shape", "without area kept as extras, not as boxes", "info")


@dataclass(frozen=True, kw_only=True)
class FinishedDraft:
    """What a reader leaves for `assemble`. The ids in `boxes` refer to `images` and `classes`."""

    source: Source
    format: Format
    images: ImageRecords
    classes: ClassTable
    boxes: pa.Table
    box_format: BoxFormat
    convention: str | None
    extras: dict[str, Any]
    annotators: frozenset[str]
    log: ReadLog
    stored: Dataset | None
    """A dataset that was read whole, which takes the place of the images, classes and boxes."""
    reported_missing: Sequence[int]
    """The images of `stored` whose missing files the reader has reported."""


class Draft:
    """All that a format's `read` works with.

    A reader finds its files in `source`, adds to `images`, and then adds their boxes. Classes that
    it does not declare in `classes` are made from the labels. Files are named relative to
    `source.tree`. Whoever makes a draft does so in a `with` block, which ends its workers.
    """

    def __init__(self, source: Source, format: Format) -> None:
        self._source = source
        self._format = format
        self._log = ReadLog(source.tree, format.name)
        self._images = ImageRecords(source, self._log)
        self._classes = ClassTable(self._log)
        self._boxes = BoxBatches(self._images, self._log)
        self._pending: list[tuple[int, int, Any, BoxFormat, int | None, Any]] = []
        self._box_format = format.box_format
        self._convention: str | None = None
        self._extras: dict[str, Any] = {}
        self._annotators: set[str] = set()
        self._stored: Dataset | None = None
        self._reported_missing: Sequence[int] = ()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._images.close()

    @property
    def source(self) -> Source:
        return self._source

    @property
    def format(self) -> Format:
        return self._format

    @property
    def options(self) -> ReadOptions:
        return self._source.options

    @property
    def images(self) -> ImageRecords:
        return self._images

    @property
    def classes(self) -> ClassTable:
        return self._classes

    @property
    def box_format(self) -> BoxFormat:
        return self._box_format

    @property
    def has_errors(self) -> bool:
        return bool(self._log.errors)

    # Finding files

    def label_files(self, suffix: str) -> list[str]:
        """For formats with a label file for each image."""
        files = self._source.tree.with_suffix(suffix)
        self._images.read_ahead(file[: -len(suffix)] for file in files)
        return files

    def json_files(self, wanted: Callable[[Outline], object]) -> Iterator[str]:
        """The JSON files of one kind. A broken one may be of that kind, so it is an error."""
        for file in self._source.json_like():
            outline = self._source.outline(file)
            if outline.error:
                self.error(file, outline.error.line, outline.error.message)
            elif wanted(outline):
                yield file

    def move_to(self, source: Source) -> None:
        """Read from another place. Only before the first image is added."""
        self._source = source
        self._images.move_to(source)
        self._log.move_to(source.tree)

    # Reporting

    def record(
        self, file: str, line: int | None = None, boxes: int | Callable[[], int] = 0
    ) -> RecordGuard:
        """A `with` block for one record, which is left out if the block raises a `RecordError`."""
        return RecordGuard(self._log, file, line, boxes)

    def box_record(self, image: ImageRecord, line: int | None) -> RecordGuard:
        """The same for one box. An image that loses all its boxes becomes unlabelled."""
        return RecordGuard(self._log, image.label_file, line or image.line, 1, image)

    def error(self, file: str, line: int | None, message: str, boxes: int = 0) -> None:
        """Report a record that is left out, with so many boxes."""
        self._log.error(file, line, message, boxes)

    def note(
        self,
        note: Note,
        file: str | None = None,
        line: int | None = None,
        detail: str | None = None,
        count: int = 1,
    ) -> None:
        """Count `count` cases, which may be none. All cases of one note make one finding."""
        self._log.note(note, file, line, detail, count)

    def add_findings(self, findings: Iterable[Finding]) -> None:
        self._log.add_findings(findings)

    # Adding boxes

    def add_box(
        self,
        image: ImageRecord,
        label: Any,
        box: Any,
        box_format: BoxFormat,
        line: int | None,
        **fields: Unpack[BoxFields],
    ) -> None:
        """Add one box as the file has it. Its numbers are checked later, in a batch."""
        columns: Any = fields
        own = fields.get("extras")
        columns["extras"] = self.pack_extras(own) if own else None
        category = self._classes.id_of(label)
        self._pending.append((image.row, category, box, box_format, line or image.line, columns))
        if len(self._pending) >= BOXES_PER_BATCH:
            self._flush()

    def add_polygon(
        self,
        image: ImageRecord,
        label: Any,
        ring: list[float],
        line: int | None,
        **fields: Unpack[BoxFields],
    ) -> None:
        """Add the box around `ring`, which is x1, y1, x2, y2 and so on, in pixels."""
        rules.RING_LENGTH.check("the number of a polygon's coordinates", len(ring))
        fields["polygons"] = [ring]
        self.add_box(image, label, extent(ring), BoxFormat.XYXY, line, **fields)

    def add_shape_without_area(self, image: ImageRecord, shape: Any, line: int | None) -> None:
        """Keep a point or a line among the image's extras."""
        image.extras.setdefault(extras.SHAPES, []).append(shape)
        self.note(NO_AREA, image.label_file, line)

    def add_boxes(
        self,
        image_rows: Ints,
        class_ids: Ints,
        boxes: Sequence[Any] | Floats,
        box_format: BoxFormat | Sequence[BoxFormat],
        lines: Sequence[int | None] | Ints,
        columns: Mapping[str, Any],
        shift: Floats | None = None,
    ) -> None:
        """Add many boxes at once, which is faster. `BoxBatches.add` explains the arguments."""
        self._boxes.add(image_rows, class_ids, boxes, box_format, lines, columns, shift)

    def pack_extras(self, fields: dict[str, Any] | None) -> str | None:
        """A value for the `extras` column of `add_boxes`."""
        return extras.pack({self._format.family: fields}) if fields else None

    def has_boxes_of(self, class_name: str) -> bool:
        self._flush()
        return self._boxes.has_class(self._classes.id_of(class_name))

    def drop_scores_if_all_equal(self, score: float) -> None:
        """For formats that give ground truth a fixed score."""
        self._flush()
        self._boxes.drop_scores_if_all_equal(score)

    def _flush(self) -> None:
        if self._pending:
            self._boxes.add_rows(self._pending)
            self._pending = []

    # Describing the whole dataset

    def set_box_format(self, box_format: BoxFormat) -> None:
        """For a source whose boxes are not in the format's default."""
        self._box_format = box_format

    def set_convention(self, convention: str) -> None:
        """Say in the manifest how the source counts pixels."""
        self._convention = convention

    def add_extras(self, fields: Mapping[str, Any]) -> None:
        """Keep fields in the manifest. Two dicts under one key are merged."""
        for key, value in fields.items():
            earlier = self._extras.get(key)
            self._extras[key] = earlier | value if isinstance(earlier, dict) else value

    def add_annotators(self, names: Iterable[str]) -> None:
        self._annotators.update(names)

    def use_stored(self, dataset: Dataset, reported_missing: Sequence[int] = ()) -> None:
        """For a format that holds a finished dataset, in place of adding images and boxes."""
        self._stored = dataset
        self._reported_missing = reported_missing

    def finish(self) -> FinishedDraft:
        """Hand everything over, once `read` has returned. The draft is of no use afterwards."""
        self._flush()
        return FinishedDraft(
            source=self._source,
            format=self._format,
            images=self._images,
            classes=self._classes,
            boxes=self._boxes.pop_table(),
            box_format=self._box_format,
            convention=self._convention,
            extras=self._extras,
            annotators=frozenset(self._annotators),
            log=self._log,
            stored=self._stored,
            reported_missing=self._reported_missing,
        )
