"""WIDER FACE: an image's path, its number of faces, and a row for each face."""

import re

from annot.converters.parsing import values
from annot.converters.parsing.text_files import read_lines
from annot.converters.reading.draft import Draft
from annot.converters.reading.image_records import ImageRecord
from annot.converters.reading.text_labels import find_text_file, starts_with
from annot.converters.spec import Feature, Format
from annot.files.names import stem_and_suffix
from annot.runtime.progress import track
from annot.schema.box_formats import BoxFormat

_START = re.compile(r"(?i).+\.(jpe?g|png)[ \t]*\n\s*\d+[ \t]*\n\s*(-?\d+[ \t]+){9}\d+[ \t]*(\n|$)")
# After x, y, width and height.
_ATTRIBUTES = ("blur", "expression", "illumination", "invalid", "occlusion", "pose")


def _read(draft: Draft) -> None:
    for file in draft.source.tree.with_suffix(".txt"):
        if starts_with(draft.source, file, _START):
            with draft.record(file):
                for block in track(_blocks(draft.source.tree.path(file)), "Reading WIDER FACE"):
                    with draft.record(file, block[0][0], boxes=max(len(block) - 2, 0)):
                        _add_image(draft, file, block)


def _blocks(path: str) -> list[list[tuple[int, str]]]:
    """The numbered lines of each image. A count that is wrong then spoils that image alone."""
    blocks: list[list[tuple[int, str]]] = []
    for number, text in read_lines(path):
        if stem_and_suffix(text)[1] or not blocks:
            blocks.append([])
        blocks[-1].append((number, text))
    return blocks


def _add_image(draft: Draft, file: str, block: list[tuple[int, str]]) -> None:
    (line, name), *rest = block
    count, rows = rest[0][1] if rest else "", rest[1:]
    if count == "0" and all(set(text.split()) == {"0"} for _, text in rows):
        rows = []  # an image without a face has a row of zeros
    if count != str(len(rows)):
        raise values.RecordError(f"the number of faces is {count!r}, but {len(rows)} follow")
    image = draft.images.add(name, file, line, split=draft.source.tree.split_of_file(file))
    for number, text in rows:
        with draft.box_record(image, number):
            _add_face(draft, image, values.parse_coordinates(text.split(), "the columns"), number)


def _add_face(draft: Draft, image: ImageRecord, numbers: list[float], line: int) -> None:
    if len(numbers) != 4 + len(_ATTRIBUTES):
        raise values.RecordError(
            f"a row must have {4 + len(_ATTRIBUTES)} numbers; got {len(numbers)}"
        )
    stated = {name: int(value) for name, value in zip(_ATTRIBUTES, numbers[4:]) if value}
    invalid = bool(stated.pop("invalid", 0))
    draft.add_box(
        image,
        "face",
        numbers[:4],
        BoxFormat.XYWH,
        line,
        difficult=invalid,
        occluded="occlusion" in stated,
        extras=stated,
    )


WIDER_FACE = Format(
    name="widerface",
    summary="WIDER FACE",
    family="widerface",
    box_format=BoxFormat.XYWH,
    holds=frozenset({Feature.DIFFICULT, Feature.OCCLUDED, Feature.EMPTY}),
    detect=lambda source: find_text_file(source, _START),
    read=_read,
)
