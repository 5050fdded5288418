"""A text file for each image, whose rows are a class name, perhaps a score, and four numbers.

Tools for mAP read and write these. Some mean corners, and others a corner and a size.
"""

import re
from typing import NamedTuple

import numpy as np

from annot.converters.parsing import values
from annot.converters.reading.box_guess import GUESSED, guess_box_format
from annot.converters.reading.draft import Draft
from annot.converters.reading.image_records import ImageRecord
from annot.converters.reading.source import Source
from annot.converters.reading.text_labels import has_image, read_text_labels, starts_with
from annot.converters.spec import Feature, Format
from annot.schema.box_formats import BoxFormat

_NUMBER = r"[ \t]+-?\d*\.?\d+(?:[eE][+-]?\d+)?"
_ROW = re.compile(
    rf"(?P<name>[^\W\d][^\s:=,]*(?: [^\W\d][^\s:=,]*){{0,4}}?)(?P<score>{_NUMBER})?(?P<box>(?:{_NUMBER}){{4}})"
    r"(?P<difficult>[ \t]+difficult)?[ \t]*(?:\n|$)"
)


# Those of the OIDv4 ToolKit, and of the script Cartucho/mAP.
_FOLDERS_WITH_CORNERS = (["Label"], ["ground-truth"], ["detection-results"])


class _Row(NamedTuple):
    image: ImageRecord
    line: int
    name: str
    score: str | None
    numbers: list[float]
    difficult: bool


def _detect(source: Source) -> str | None:
    """Such a row could be anything, so it counts only with an image or a ground truth."""
    files = (
        file
        for file in source.tree.sample(".txt")
        if source.reference is not None or has_image(source, file)
    )
    return next((file for file in files if starts_with(source, file, _ROW)), None)


def _shows_corners(row: _Row) -> bool:
    """The word `difficult` and these folders are of tools that write corners."""
    return row.difficult or row.image.label_file.split("/")[-2:-1] in _FOLDERS_WITH_CORNERS


def _read(draft: Draft) -> None:
    rows: list[_Row] = []

    def add_row(image: ImageRecord, text: str, line: int) -> None:
        if not (row := _ROW.match(text)):
            raise values.RecordError(
                "a row must be a class name, perhaps a score, and four numbers"
            )
        numbers = values.parse_coordinates(row["box"].split(), "the box")
        rows.append(_Row(image, line, row["name"], row["score"], numbers, bool(row["difficult"])))

    read_text_labels(draft, _ROW, add_row)
    if draft.options.box_format:
        draft.set_box_format(BoxFormat(draft.options.box_format))
    elif rows and not any(map(_shows_corners, rows)):
        sizes_wh = draft.images.sizes_wh(np.array([row.image.row for row in rows]))
        numbers, no_areas = np.array([row.numbers for row in rows]), np.full(len(rows), np.nan)
        draft.set_box_format(guess_box_format(numbers, sizes_wh, no_areas, draft.source.tree.name))
        draft.note(GUESSED, detail=draft.box_format)
    for image, line, name, score, box, difficult in rows:
        draft.add_box(
            image,
            name,
            box,
            draft.box_format,
            line,
            score=score and score.strip(),
            difficult=difficult,
        )


TEXT = Format(
    name="text",
    summary="A text file for each image, with rows like `cat 10 20 110 70`",
    family="text",
    box_format=BoxFormat.XYXY,
    holds=frozenset({Feature.SCORES, Feature.DIFFICULT, Feature.EMPTY}),
    detect=_detect,
    read=_read,
    label_files="per image",
)
