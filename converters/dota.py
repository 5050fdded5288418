"""DOTA: the four corners of each object in pixels, its class, and whether it is difficult.

A score is an eleventh column, so that a prediction does not come back as a label.
"""

import re
from dataclasses import asdict
from functools import partial

import numpy as np

from annot.converters.parsing import values
from annot.converters.reading.draft import Draft
from annot.converters.reading.image_records import ImageRecord
from annot.converters.reading.text_labels import find_text_file, read_text_labels
from annot.converters.spec import Feature, Format, one_line
from annot.converters.writing.fit import drop_feature
from annot.converters.writing.job import Job, join_lines
from annot.files.names import stem_and_suffix
from annot.notes import Note
from annot.runtime.progress import track
from annot.schema import shapes
from annot.schema.box_formats import BoxFormat
from annot.schema.rows import Annotation

NOT_RECTANGLES = Note(
    "obb-as-polygon", "object", "whose corners make no rectangle read as polygons", "info"
)
_HEADER_KEYS = ("imagesource", "gsd")
_ROW = re.compile(
    r"(imagesource|gsd):|(-?[\d.]+(e[+-]?\d+)?[ \t]+){8}[^\s\d.-]\S*"
    r"([ \t]+[012]([ \t]+[\d.]+(e-?\d+)?)?)?[ \t]*(\n|$)"
)
_CORNERS = 8


def _add_row(draft: Draft, image: ImageRecord, row: str, line: int) -> None:
    key, _, value = row.partition(":")
    if key in _HEADER_KEYS:
        image.extras[key] = value
        return
    cells = row.split()
    if not _CORNERS < len(cells) <= _CORNERS + 3:
        raise values.RecordError(
            f"a row must be eight numbers, a class, and perhaps 0 or 1 and a score; got {len(cells)} columns"
        )
    points, (label, *rest) = values.parse_points(cells[:_CORNERS], "the corners"), cells[_CORNERS:]
    # The devkit gives an object that its tiles cut the flag 2.
    difficult = bool(rest) and values.parse_number(rest[0], "difficult") > 0
    score = values.parse_number(rest[1], "the score") if rest[1:] else None
    if rectangle := shapes.rectangle_of(points):
        box, rotation = rectangle
        draft.add_box(
            image,
            label,
            box,
            BoxFormat.XYXY,
            line,
            rotation=rotation,
            difficult=difficult,
            score=score,
        )
    else:
        draft.add_polygon(image, label, points, line, difficult=difficult, score=score)
        draft.note(NOT_RECTANGLES, image.label_file, line)


def _read(draft: Draft) -> None:
    read_text_labels(draft, _ROW, partial(_add_row, draft))


def _prepare(job: Job) -> None:
    """Of polygons it holds those of four corners."""
    rings = job.dataset.annotations["polygons"].to_pylist()
    other = [bool(each) and [len(ring) for ring in each] != [_CORNERS] for each in rings]
    drop_feature(job, Feature.POLYGONS, np.array(other, bool) & ~job.dataset.has("crowd"))


def _write(job: Job) -> None:
    job.write_class_list()
    for name, part in job.splits():
        job.place_images(part, f"{name}/images")
        for sample in track(part, "Writing DOTA"):
            if sample.labelled:
                header = [
                    f"{key}:{one_line(str(value))}"
                    for key, value in job.extras_of(sample).items()
                    if key in _HEADER_KEYS
                ]
                rows = [*header, *map(_row, sample.annotations)]
                job.write(
                    f"{name}/labelTxt/{stem_and_suffix(sample.path)[0]}.txt", join_lines(rows)
                )


def _row(annotation: Annotation) -> str:
    rotation = asdict(annotation.rotation) if annotation.rotation else None
    corners = shapes.corners_of(annotation.box.xyxy, rotation).ravel().tolist()
    if annotation.polygons and not rotation:
        corners = list(annotation.polygons[0])
    score = [] if annotation.score is None else [repr(annotation.score)]
    return " ".join(
        [
            *map(values.number_text, corners),
            annotation.label,
            str(int(annotation.difficult)),
            *score,
        ]
    )


DOTA = Format(
    name="dota",
    summary="DOTA: four corners for each object",
    family="dota",
    box_format=BoxFormat.XYXY,
    holds=frozenset(
        {
            Feature.SCORES,
            Feature.DIFFICULT,
            Feature.POLYGONS,
            Feature.ROTATION,
            Feature.EMPTY,
            Feature.UNLABELLED,
        }
    ),
    detect=lambda source: find_text_file(source, _ROW),
    read=_read,
    prepare=_prepare,
    write=_write,
    label_files="per image",
    class_name=lambda name: re.sub(r"\s", "-", one_line(name)),
)
