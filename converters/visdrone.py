"""VisDrone-DET: left, top, width, height, score, class, truncation and occlusion."""

import re
from functools import partial

from annot.converters.parsing import values
from annot.converters.reading.draft import Draft
from annot.converters.reading.image_records import ImageRecord
from annot.converters.reading.text_labels import find_text_file, read_text_labels
from annot.converters.spec import Feature, Format
from annot.schema.box_formats import BoxFormat

_IGNORED_REGION = "ignored region"
# Classes 1 to 11.
_CLASSES = "pedestrian people bicycle car van truck tricycle awning-tricycle bus motor others"
_NAMES = (_IGNORED_REGION, *_CLASSES.split())
_LEVEL = r"(?:-1|[012])(?:\.0+)?"
_CELLS = [*[r"-?[\d.]+"] * 4, r"[01](?:\.\d+)?", r"(?:\d|1[01])(?:\.0+)?", _LEVEL, _LEVEL]
_ROW = re.compile("[,;] ?".join(_CELLS) + r"[,;]?[ \t]*(\n|$)")
_COLUMNS = 8


def _add_row(draft: Draft, image: ImageRecord, row: str, line: int) -> None:
    numbers = values.parse_coordinates(re.split("[,;]", row.rstrip(",;")), "the columns")
    if len(numbers) != _COLUMNS:
        raise values.RecordError(f"a row must have {_COLUMNS} columns; got {len(numbers)}")
    *xywh, score, index, truncation, occlusion = numbers
    if index not in range(len(_NAMES)):
        raise values.RecordError(f"the class must be from 0 to {len(_NAMES) - 1}; got {index:g}")
    # Results have -1 in the last two columns. In labels, a score of 0 means that the box is not scored.
    is_result = truncation < 0
    draft.add_box(
        image,
        _NAMES[int(index)],
        xywh,
        BoxFormat.XYWH,
        line,
        score=score if is_result else None,
        crowd=not is_result and (index == 0 or score == 0),
        truncated=truncation > 0,
        occluded=occlusion > 0,
        extras={"occlusion": int(occlusion)} if occlusion > 1 else None,
    )


def _read(draft: Draft) -> None:
    for name in _NAMES[1:]:
        draft.classes.declare(name)
    read_text_labels(draft, _ROW, partial(_add_row, draft))


VISDRONE = Format(
    name="visdrone",
    summary="VisDrone-DET",
    family="visdrone",
    box_format=BoxFormat.XYWH,
    holds=frozenset(
        {Feature.SCORES, Feature.CROWD, Feature.TRUNCATED, Feature.OCCLUDED, Feature.EMPTY}
    ),
    detect=lambda source: find_text_file(source, _ROW),
    read=_read,
    label_files="per image",
)
