"""What the formats share that have a text file for each image, with a row for each object."""

import re
from collections.abc import Callable, Iterator

from annot.converters.parsing.text_files import read_head, read_lines
from annot.converters.reading.draft import Draft
from annot.converters.reading.image_records import ImageRecord
from annot.converters.reading.source import Source
from annot.runtime.progress import track


def starts_with(source: Source, file: str, row: re.Pattern[str]) -> bool:
    return row.match(read_head(source.tree.path(file)).lstrip()) is not None


def find_text_file(source: Source, row: re.Pattern[str]) -> str | None:
    """For a format's `detect`: the first file of a sample that starts with such a row."""
    return next(
        (file for file in source.tree.sample(".txt") if starts_with(source, file, row)), None
    )


def has_image(source: Source, file: str) -> bool:
    return source.finder.has_stem(file.rpartition(".")[0])


def read_text_labels(
    draft: Draft,
    row: re.Pattern[str],
    add_row: Callable[[ImageRecord, str, int], None],
) -> None:
    """Read the files that start with such a `row`, and those that have an image of their name."""
    source = draft.source
    for file in track(list(_label_files(draft, row)), f"Reading {draft.format.name}"):
        with draft.record(file) as record:
            lines = read_lines(source.tree.path(file))
            record.boxes = len(lines)
            image = draft.images.add_for_label_file(file)
            for number, line in lines:
                with draft.box_record(image, number):
                    add_row(image, line, number)
    draft.images.add_unlabelled()


def _label_files(draft: Draft, row: re.Pattern[str]) -> Iterator[str]:
    source = draft.source
    files = draft.label_files(".txt")
    with_rows = {file for file in files if starts_with(source, file, row)}
    folders = {file.rpartition("/")[0] for file in with_rows}
    for file in files:
        if file in with_rows or has_image(source, file):
            yield file
        elif file.rpartition("/")[0] in folders and not read_head(source.tree.path(file)).strip():
            yield file  # an empty image, whose picture is elsewhere
