"""Reading box tables."""

import csv
import io
import os
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from annot.converters.parsing import values
from annot.converters.parsing.columns import quadruples
from annot.converters.parsing.text_files import head, read_text
from annot.converters.reading.box_batches import add_boxes
from annot.converters.reading.box_guess import guess_box_format, looks_normalized
from annot.converters.reading.draft import BATCH, Draft
from annot.converters.reading.image_records import ImageRecord
from annot.converters.reading.source import Source
from annot.converters.tables.cells import unguarded
from annot.converters.tables.header import Header, find_header
from annot.notes import Note
from annot.runtime.parallel import batched
from annot.runtime.progress import track
from annot.schema import tables
from annot.schema.box_formats import BoxFormat
from annot.schema.rows import Category
from annot.schema.splits import split_name

SUFFIXES = (".csv", ".tsv")
NO_CLASS = Note("class-unnamed", "table", "without a class column read as the one class `object`")
NORMALIZED = Note(
    "normalized-boxes", "table", "with values from 0 to 1 read as fractions of the image", "info"
)
NOT_A_TABLE = Note("file-not-read", "CSV file", "without image and box columns passed over")
Row = tuple[int, list[str]]


def _header(source: Source, file: str) -> Header | None:
    return find_header(head(source.tree.path(file), 65536).splitlines())


def _is_descriptions(file: str) -> bool:
    return re.search(r"(?i)class.?descriptions|(^|/)classes\.csv", file) is not None


def _detect(source: Source, open_images: bool) -> str | None:
    headers = ((file, _header(source, file)) for file in source.tree.sample(*SUFFIXES))
    return next(
        (
            f
            for f, h in headers
            if h and h.is_open_images == open_images and not is_metadata(source, f)
        ),
        None,
    )


def is_metadata(source: Source, file: str) -> bool:
    """A Hugging Face imagefolder's table has lists of boxes, not a row for each."""
    return file.endswith("metadata.csv") and "[[" in head(source.tree.path(file))


def detect_plain(source: Source) -> str | None:
    return _detect(source, False)


def detect_open_images(source: Source) -> str | None:
    return _detect(source, True)


def read(draft: Draft) -> None:
    tree, open_images = draft.source.tree, False
    files = tree.files if tree.is_file else tree.with_suffix(*SUFFIXES)
    for file in files:
        with draft.record(file):
            text = read_text(tree.path(file))
            if header := find_header(text[:65536].split("\n")):
                _Table(draft, file, header).read(text)
                open_images |= header.is_open_images
            elif tree.is_file:
                raise values.RecordError(
                    "no header names an image and a box, as filename, class, xmin, ymin, xmax, ymax do",
                    1,
                )
            elif not _is_descriptions(file):
                draft.note(NOT_A_TABLE, file)
    # Open Images gives its ground truth a confidence of 1.
    if open_images and all((batch["score"].to_numpy() == 1).all() for batch in draft.batches):
        draft.batches = [tables.with_columns(batch, score=None) for batch in draft.batches]


def _class_descriptions(draft: Draft) -> dict[str, str]:
    """Open Images' names for its label ids, from the source or the folder of a lone file."""
    source = draft.source
    tree = source.tree
    files = sorted(os.listdir(tree.root)) if tree.is_file else tree.with_suffix(".csv")
    names: dict[str, str] = {}
    for file in filter(_is_descriptions, files):
        with draft.record(file):
            rows = csv.reader(io.StringIO(read_text(tree.path(file))))
            names |= {
                unguarded(r[0]): unguarded(r[1]) for r in rows if len(r) > 1 and r[0] != "LabelName"
            }
    return names


class _Table:
    def __init__(self, draft: Draft, file: str, header: Header) -> None:
        self.draft, self.file, self.header = draft, file, header
        self.images: dict[tuple[str, str], ImageRecord | None] = {}
        self.split = draft.source.tree.split_of_file(file.replace("-annotations-bbox", ""))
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
        self.draft.images.expect(row[column].strip('"\n ') for row in cells if len(row) > column)
        for batch in track(batched(self._rows(text), BATCH), "Reading the table"):
            self._add(batch)

    def _rows(self, text: str) -> Iterator[Row]:
        header, width = self.header, len(self.header.names)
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

    def _image(self, line: int, cells: list[str]) -> ImageRecord | None:
        columns, draft = self.header.columns, self.draft
        key = cells[columns["file"]], cells[columns["split"]] if "split" in columns else ""
        if key not in self.images:
            fields: dict[str, Any] = {"split": split_name(unguarded(key[1])) or self.split}
            if "width" in columns and "height" in columns:
                fields["declared_size"] = values.declared_size(
                    cells[columns["width"]], cells[columns["height"]]
                )
            name = values.label(unguarded(key[0]), self.header.names[columns["file"]])
            self.images[key] = draft.images.add(
                name, self.file, line, is_stem=self.header.is_open_images, **fields
            )
        return self.images[key]

    def _class(self, cells: list[str]) -> int:
        column = self.header.columns.get("label")
        key = (
            "object"
            if column is None
            else values.label(unguarded(cells[column]), self.header.names[column])
        )
        name = self.descriptions.get(key, key)
        if name != key and name not in self.draft.declared:
            self.draft.declare(Category(name, extras={"csv": {"LabelName": key}}))
        return self.draft.class_id(name)

    def _add(self, batch: list[Row]) -> None:
        draft, header = self.draft, self.header
        kept = []
        for line, cells in batch:
            with draft.record(self.file, line, boxes=1):
                image, box = self._image(line, cells), [cells[index] for index in header.box]
                # A row with neither box nor class lists an empty image.
                if image and (
                    any(box) or ("label" in header.columns and cells[header.columns["label"]])
                ):
                    image.boxes_seen += 1
                    if header.order is None:
                        box = re.findall(r"[^\s,;\[\]()]+", box[0])
                    elif header.delimiter == ";":
                        box = [value.replace(",", ".") for value in box]
                    kept.append((image.row, self._class(cells), box, line, cells))
        if not kept:
            return
        images, classes, boxes, lines, rows = zip(*kept)
        columns: dict[str, Any] = {}
        for meaning, index in header.columns.items():
            if meaning in tables.FLAGS:
                columns[meaning] = [values.flag(row[index]) for row in rows]
            elif meaning == "score":
                columns[meaning] = [row[index] for row in rows]
        if unmodelled := header.unmodelled():
            blank = ("", "-1") if header.is_open_images else ("",)
            columns["extras"] = [
                draft.pack(
                    {
                        unguarded(header.names[i]): unguarded(row[i])
                        for i in unmodelled
                        if row[i] not in blank
                    }
                )
                for row in rows
            ]
        draft.box_format = self.box_format = self.box_format or self._box_format(boxes, images)
        add_boxes(
            draft, np.array(images), np.array(classes), boxes, self.box_format, lines, **columns
        )

    def _box_format(self, boxes: Any, images: Any) -> BoxFormat:
        numbers = quadruples(boxes)
        if self.header.order is None:
            sizes = self.draft.images.sizes_wh(np.array(images))
            shown = self.draft.source.tree.shown(self.file)
            return guess_box_format(numbers, sizes, np.full(len(numbers), np.nan), shown)
        if looks_normalized(numbers) and not self.draft.source.tree.marker:
            self.draft.note(NORMALIZED, self.file)
            return BoxFormat(f"{self.header.order}_normalized")
        return BoxFormat(self.header.order)
