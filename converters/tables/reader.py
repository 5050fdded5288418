"""Reading box tables."""

import csv
import io
import os
import re
from collections.abc import Iterator, Sequence
from itertools import batched
from typing import Any

import numpy as np

from annot.converters.parsing import values
from annot.converters.parsing.columns import box_column
from annot.converters.parsing.json_files import parse_cell
from annot.converters.parsing.text_files import read_head, read_text
from annot.converters.reading.box_guess import GUESSED, guess_box_format, looks_normalized
from annot.converters.reading.draft import BOXES_PER_BATCH, Draft
from annot.converters.reading.image_records import ImageRecord
from annot.converters.reading.source import Source
from annot.converters.tables.dialect import Header, find_header, unescape_formula
from annot.converters.tables.workbooks import box_sheets, is_workbook
from annot.notes import Note
from annot.runtime.progress import track
from annot.schema import extras, tables
from annot.schema.box_formats import BoxFormat
from annot.schema.rows import Category
from annot.schema.splits import split_name

SUFFIXES = (".csv", ".tsv", ".xlsx")
NO_CLASS = Note("class-unnamed", "table", "without a class column read as the one class `object`")
NORMALIZED = Note(
    "normalized-boxes", "table", "with values from 0 to 1 read as fractions of the image", "info"
)
NOT_A_TABLE = Note("file-not-read", "table", "without image and box columns passed over")
CORNER_GUESSED = Note(
    "column-guessed",
    "table",
    "whose x and y were read as the top left corner; for the centre, pass --box-format",
    "info",
)
# Beside an empty box, these say that the image has no object.
_NO_OBJECT = frozenset(
    {"no finding", "no findings", "background", "negative", "none", "nothing", "empty", "normal"}
)
_HEAD_SIZE = 65536  # how much of a file is searched for a header
Row = tuple[int, list[str]]


def _is_descriptions(file: str) -> bool:
    return re.search(r"(?i)class.?descriptions|(^|/)classes\.csv", file) is not None


def _head(path: str) -> str:
    if not is_workbook(path):
        return read_head(path, _HEAD_SIZE)
    try:
        return next(iter(box_sheets(path, head_only=True).values()), "")
    except values.RecordError, OSError:
        return ""


def _detect(source: Source, *, open_images: bool) -> str | None:
    for file in source.tree.sample(*SUFFIXES):
        header = find_header(_head(source.tree.path(file)).splitlines())
        if header and header.is_open_images == open_images and not _is_imagefolder(source, file):
            return file
    return None


def _is_imagefolder(source: Source, file: str) -> bool:
    """A Hugging Face imagefolder's table has lists of boxes, not a row for each."""
    return file.endswith("metadata.csv") and "[[" in read_head(source.tree.path(file))


def detect_plain(source: Source) -> str | None:
    return _detect(source, open_images=False)


def detect_open_images(source: Source) -> str | None:
    return _detect(source, open_images=True)


def read(draft: Draft) -> None:
    tree = draft.source.tree
    open_images = False
    files = tree.files if tree.is_file else tree.with_suffix(*SUFFIXES)
    for file in files:
        with draft.record(file):
            path = tree.path(file)
            sheets = box_sheets(path) if is_workbook(path) else {"": read_text(path)}
            headers = {
                name: find_header(text[:_HEAD_SIZE].split("\n")) for name, text in sheets.items()
            }
            for name, header in headers.items():
                if header:
                    _TableReader(draft, file, header, name).read(sheets[name])
                    open_images |= header.is_open_images
            if any(headers.values()):
                continue
            if tree.is_file:
                raise values.RecordError(
                    "no header names an image and a box, as filename, class, xmin, ymin, xmax, ymax do",
                    1,
                )
            elif not _is_descriptions(file):
                draft.note(NOT_A_TABLE, file)
    if open_images:  # which gives its ground truth a confidence of 1
        draft.drop_scores_if_all_equal(1)


def _class_descriptions(draft: Draft) -> dict[str, str]:
    """Open Images' names for its label ids, from the source or the folder of a lone file."""
    tree = draft.source.tree
    files = sorted(os.listdir(tree.root)) if tree.is_file else tree.with_suffix(".csv")
    names: dict[str, str] = {}
    for file in filter(_is_descriptions, files):
        with draft.record(file):
            for row in csv.reader(io.StringIO(read_text(tree.path(file)))):
                if len(row) > 1 and row[0] != "LabelName":
                    names[unescape_formula(row[0])] = unescape_formula(row[1])
    return names


class _TableReader:
    def __init__(self, draft: Draft, file: str, header: Header, sheet: str) -> None:
        self.draft = draft
        self.file = file
        self.header = header
        self.images: dict[tuple[str, str], ImageRecord] = {}
        self.split = draft.source.tree.split_among(sheet) or draft.source.tree.split_of_file(
            file.replace("-annotations-bbox", "")
        )
        self.box_format = BoxFormat(draft.options.box_format) if draft.options.box_format else None
        self.descriptions = _class_descriptions(draft) if header.is_open_images else {}
        if header.is_open_images:
            self.box_format = self.box_format or BoxFormat.XYXY_NORMALIZED
        if "label" not in header.columns:
            draft.note(NO_CLASS, file)

    def read(self, text: str) -> None:
        # A rough first look, for reading ahead alone.
        cells = (line.split(self.header.delimiter) for line in io.StringIO(text))
        column = self.header.columns["file"]
        self.draft.images.read_ahead(
            row[column].strip('"\n ') for row in cells if len(row) > column
        )
        for batch in track(batched(self._rows(text), BOXES_PER_BATCH), "Reading the table"):
            self._add(batch)

    def _rows(self, text: str) -> Iterator[Row]:
        header = self.header
        width = len(header.names)
        needed = max(*header.box, header.columns["file"], header.columns.get("label", 0)) + 1
        body = text.split("\n", header.line)[header.line :]
        reader = csv.reader(
            io.StringIO("".join(body)),
            delimiter=header.delimiter,
            skipinitialspace=True,
            strict=True,
        )
        while True:
            line = header.line + reader.line_num + 1
            try:
                cells = list(map(str.strip, next(reader)))
            except StopIteration:
                return
            except csv.Error as error:
                self.draft.error(self.file, line, f"the row is malformed: {error}", 1)
                continue
            if not any(cells) or cells == header.names:
                continue
            if len(cells) < needed or any(cells[width:]):
                self.draft.error(
                    self.file, line, f"the row has {len(cells)} cells, and the header {width}", 1
                )
            else:
                yield line, cells + [""] * (width - len(cells))

    def _image(self, line: int, cells: list[str]) -> ImageRecord:
        header = self.header
        columns = header.columns
        name = cells[columns["file"]]
        split = cells[columns["split"]] if "split" in columns else ""
        if (name, split) not in self.images:
            has_size = "width" in columns and "height" in columns
            size = None
            if has_size:
                size = values.declared_size(cells[columns["width"]], cells[columns["height"]])
            self.images[name, split] = self.draft.images.add(
                values.parse_label(unescape_formula(name), header.names[columns["file"]]),
                self.file,
                line,
                is_stem=header.is_open_images,
                split=split_name(unescape_formula(split)) or self.split,
                declared_size=size,
                expects_size=has_size,
            )
        return self.images[name, split]

    def _class_name(self, cells: list[str]) -> str:
        classes = self.draft.classes
        column = self.header.columns.get("label")
        key = "object"
        if column is not None:
            key = values.parse_label(unescape_formula(cells[column]), self.header.names[column])
        name = self.descriptions.get(key, key)
        if name != key and name not in classes.declared:
            classes.declare(Category(name, extras={"csv": {"LabelName": key}}))
        return name

    def _add(self, batch: Sequence[Row]) -> None:
        draft = self.draft
        header = self.header
        label_column = header.columns.get("label")
        kept = []
        for line, cells in batch:
            with draft.record(self.file, line, boxes=1) as record:
                record.image = image = self._image(line, cells)
                box = [cells[index] for index in header.box]
                label = "" if label_column is None else cells[label_column].lower()
                is_blank = all(cell.lower() in ("", "nan", "[]") for cell in box)
                if is_blank and (not label or label in _NO_OBJECT):  # the row lists an empty image
                    continue
                if header.order is None and "{" in box[0]:
                    self._add_named_boxes(image, line, cells)
                    continue
                if header.order is None:
                    box = re.findall(r"[^\s,;\[\]()]+", box[0])
                elif header.delimiter == ";":
                    box = [value.replace(",", ".") for value in box]
                class_id = draft.classes.id_of(self._class_name(cells))
                kept.append((image.row, class_id, box, line, cells))
        if not kept:
            return
        images, classes, boxes, lines, rows = zip(*kept)
        if self.box_format is None:
            self.box_format = self._find_box_format(boxes, images)
        draft.set_box_format(self.box_format)
        columns = self._other_columns(rows)
        draft.add_boxes(np.array(images), np.array(classes), boxes, self.box_format, lines, columns)

    def _add_named_boxes(self, image: ImageRecord, line: int, cells: list[str]) -> None:
        """A cell with one box or a list of them, each an object with named sides."""
        given = parse_cell(cells[self.header.box[0]])
        own = {name: column[0] for name, column in self._other_columns([cells]).items()}
        own["extras"] = extras.unpack(own.get("extras")).get(self.draft.format.family)
        for each in given if isinstance(given, list) else [given]:
            with self.draft.box_record(image, line):
                box = values.named_box(values.expect(each, dict, "a box"))
                label = next(
                    filter(None, map(each.get, ("label", "class", "category", "name"))), None
                )
                label = label or self._class_name(cells)
                self.draft.add_box(image, label, box, BoxFormat.XYXY, line, **own)

    def _other_columns(self, rows: Sequence[list[str]]) -> dict[str, Any]:
        header = self.header
        columns: dict[str, Any] = {}
        for meaning, index in header.columns.items():
            if meaning in tables.FLAGS:
                columns[meaning] = [values.parse_flag(row[index]) for row in rows]
            elif meaning == "score":
                columns[meaning] = [row[index] for row in rows]
        if extra_columns := [
            (unescape_formula(header.names[i]), i) for i in header.extra_columns()
        ]:
            blank = ("", "-1") if header.is_open_images else ("",)
            unknown = (
                {
                    name: unescape_formula(row[index])
                    for name, index in extra_columns
                    if row[index] not in blank
                }
                for row in rows
            )
            columns["extras"] = list(map(self.draft.pack_extras, unknown))
        return columns

    def _find_box_format(self, boxes: Any, images: Any) -> BoxFormat:
        numbers = box_column(boxes)
        if self.header.order is None:
            sizes = self.draft.images.sizes_wh(np.array(images))
            shown = self.draft.source.tree.display_path(self.file)
            guessed = guess_box_format(numbers, sizes, np.full(len(numbers), np.nan), shown)
            self.draft.note(GUESSED, self.file, detail=guessed)
            return guessed
        if self.header.is_guess:
            self.draft.note(CORNER_GUESSED, self.file)
        if looks_normalized(numbers) and not self.draft.source.tree.marker:
            self.draft.note(NORMALIZED, self.file)
            return BoxFormat(f"{self.header.order}_normalized")
        return BoxFormat(self.header.order)
