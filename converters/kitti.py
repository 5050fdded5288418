"""KITTI object labels. The 3D fields are kept as extras; `DontCare` regions are crowds."""

import re
from functools import lru_cache

import numpy as np

from annot.converters.parsing import values
from annot.converters.parsing.text_files import read_head, read_lines
from annot.converters.reading.class_lists import is_class_list
from annot.converters.reading.draft import Draft
from annot.converters.reading.image_records import ImageRecord
from annot.converters.reading.source import Source
from annot.converters.spec import Feature, Format, one_line
from annot.converters.writing.fit import CROWD_DROPPED, drop_boxes
from annot.converters.writing.job import Job, join_lines
from annot.files.names import stem_and_suffix
from annot.runtime.progress import track
from annot.schema.box_formats import BoxFormat
from annot.schema.rows import Annotation

# A class name and 14 numbers, or 15 with a score.
_ROW = re.compile(r"(?m)^[ \t]*[^\s\d#]\S*([ \t]+[-+.\deE]++(,[\deE+-]+)?){14,15}[ \t\r]*$")
# What KITTI's devkit has for an unknown alpha, dimensions, location and rotation.
_NO_3D = ("-10", "-1", "-1", "-1", "-1000", "-1000", "-1000", "-10")
_COLUMNS = 15  # and one more for a score
# Of the occlusion levels, 0 is fully visible and 3 is unknown.
_OCCLUDED_LEVELS = (1, 2)
_DONT_CARE = "dontcare"


def _detect(source: Source) -> str | None:
    tree = source.tree
    return next(
        (file for file in tree.sample(".txt") if _ROW.search(read_head(tree.path(file)))), None
    )


def _read(draft: Draft) -> None:
    for file in track(draft.label_files(".txt"), "Reading KITTI"):
        if not _is_label_file(draft.source, file):
            continue
        with draft.record(file) as record:
            lines = read_lines(draft.source.tree.path(file))
            record.boxes = len(lines)
            image = draft.images.add_for_label_file(file)
            for number, line in lines:
                with draft.box_record(image, number):
                    _add_row(draft, image, line.split(), number)
    draft.images.add_unlabelled()


def _is_label_file(source: Source, file: str) -> bool:
    folders = file.lower().split("/")[:-1]
    if is_class_list(file) or "calib" in folders or "imagesets" in folders:
        return False
    if source.finder.has_stem(file[: -len(".txt")]):
        return True
    text = read_head(source.tree.path(file)).strip()
    return bool(_ROW.search(text)) if text else "label_2" in folders


def _add_row(draft: Draft, image: ImageRecord, row: list[str], line: int) -> None:
    """A row is the class, truncation, occlusion, alpha, four corners and seven more 3D fields."""
    if len(row) not in (_COLUMNS, _COLUMNS + 1):
        raise values.RecordError(f"a row must have 15 or 16 columns; got {len(row)}")
    truncated, occluded = (
        values.parse_number(row[1], "truncated"),
        values.parse_number(row[2], "occluded"),
    )
    rest: dict[str, object] = {}
    if truncated not in (0, 1):
        rest["truncation"] = truncated
    if occluded not in (0, 1):
        rest["occlusion"] = occluded
    if fields_3d := _parse_3d(row[3], *row[8:_COLUMNS]):
        rest["3d"] = fields_3d
    draft.add_box(
        image,
        row[0],
        row[4:8],
        BoxFormat.XYXY,
        line,
        score=row[_COLUMNS] if len(row) > _COLUMNS else None,
        crowd=row[0].lower() == _DONT_CARE,
        truncated=truncated > 0,
        occluded=occluded in _OCCLUDED_LEVELS,
        extras=rest,
    )


@lru_cache(maxsize=1)  # most tools write the same placeholder in every row
def _parse_3d(*texts: str) -> list[float] | None:
    fields_3d = [values.parse_number(text, "a 3D field") for text in texts]
    return fields_3d if any(fields_3d) and fields_3d != list(map(float, _NO_3D)) else None


def _prepare(job: Job) -> None:
    dataset = job.dataset
    ignored = np.array([name.lower() == _DONT_CARE for name in dataset.class_names], dtype=bool)
    drop_boxes(job, CROWD_DROPPED, dataset.has("crowd") & ~ignored[dataset.category_ids])
    job.holds |= {Feature.CROWD}


def _write(job: Job) -> None:
    job.write_class_list()
    for name, part in job.splits():
        job.place_images(part, f"{name}/image_2")
        job.write_files(
            (
                f"{name}/label_2/{stem_and_suffix(sample.path)[0]}.txt",
                join_lines(_row(job, each) for each in sample.annotations),
            )
            for sample in track(part, "Writing KITTI")
            if sample.labelled
        )


def _row(job: Job, annotation: Annotation) -> str:
    rest = job.extras_of(annotation)
    # The source's levels are written again, unless the flag has been edited since.
    truncation = rest.get("truncation", 0)
    if (truncation > 0) != annotation.truncated:
        truncation = int(annotation.truncated)
    occlusion = rest.get("occlusion", 0)
    if (occlusion in _OCCLUDED_LEVELS) != annotation.occluded:
        occlusion = int(annotation.occluded)
    levels = map(values.number_text, (truncation, occlusion))
    alpha, *fields_3d = map(values.number_text, rest["3d"]) if "3d" in rest else _NO_3D
    box = map(values.number_text, annotation.box.xyxy)
    score = [] if annotation.score is None else [repr(annotation.score)]
    return " ".join([annotation.label, *levels, alpha, *box, *fields_3d, *score])


KITTI = Format(
    name="kitti",
    summary="KITTI object labels",
    family="kitti",
    box_format=BoxFormat.XYXY,
    holds=frozenset(
        {Feature.SCORES, Feature.TRUNCATED, Feature.OCCLUDED, Feature.EMPTY, Feature.UNLABELLED}
    ),
    detect=_detect,
    read=_read,
    prepare=_prepare,
    write=_write,
    label_files="per image",
    class_name=lambda name: re.sub(r"\s", "_", one_line(name)),
)
