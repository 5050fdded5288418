"""KITTI object labels. The 3D fields ride along; `DontCare` regions are crowds."""

import re
from functools import lru_cache

import numpy as np

from annot.converters.parsing import values
from annot.converters.parsing.text_files import head, read_lines
from annot.converters.reading.class_lists import is_class_list
from annot.converters.reading.draft import Draft, add_unlabelled_images
from annot.converters.reading.image_records import ImageRecord
from annot.converters.reading.source import Source
from annot.converters.spec import Feature, Format, one_line
from annot.converters.writing.fit import CROWD, drop_boxes
from annot.converters.writing.job import Job, as_lines
from annot.files.names import split_suffix
from annot.runtime.progress import track
from annot.schema.box_formats import BoxFormat
from annot.schema.rows import Annotation

_ROW = re.compile(r"(?m)^[ \t]*[^\s\d#]\S*([ \t]+[-+.,\deE]+){14,15}[ \t\r]*$")
_NO_3D = ("-10", "-1", "-1", "-1", "-1000", "-1000", "-1000", "-10")
_IGNORED = "dontcare"


def _detect(source: Source) -> str | None:
    tree = source.tree
    return next((file for file in tree.sample(".txt") if _ROW.search(head(tree.path(file)))), None)


def _read(draft: Draft) -> None:
    tree = draft.source.tree
    for file in track(draft.label_files(".txt"), "Reading KITTI"):
        folders = [part.lower() for part in file.split("/")[:-1]]
        if is_class_list(file) or "calib" in folders or "imagesets" in folders:
            continue
        paired = draft.source.finder.has_stem(file[:-4])
        start = "" if paired else head(tree.path(file)).strip()
        if paired or _ROW.search(start) or ("label_2" in folders and not start):
            with draft.record(file) as record:
                lines = read_lines(tree.path(file))
                record.boxes = len(lines)
                image = draft.images.add_for(file, split=tree.split_of_folder(file))
                for number, line in lines:
                    with draft.box_record(image, number):
                        _add_row(draft, image, line.split(), number)
    add_unlabelled_images(draft)


def _add_row(draft: Draft, image: ImageRecord, row: list[str], line: int) -> None:
    if len(row) not in (15, 16):
        raise values.RecordError(f"a row must have 15 or 16 columns; got {len(row)}")
    truncated, occluded = values.number(row[1], "truncated"), values.number(row[2], "occluded")
    rest: dict[str, object] = {}
    if truncated not in (0, 1):
        rest["truncation"] = truncated
    if occluded not in (0, 1):
        rest["occlusion"] = occluded
    if pose := _pose(row[3], *row[8:15]):
        rest["3d"] = pose
    draft.add_box(
        image,
        row[0],
        row[4:8],
        BoxFormat.XYXY,
        line,
        score=row[15] if len(row) == 16 else None,
        crowd=row[0].lower() == _IGNORED,
        truncated=truncated > 0,
        occluded=occluded in (1, 2),
        extras=rest,
    )


@lru_cache(maxsize=1)  # most tools write the same placeholder in every row
def _pose(*texts: str) -> list[float] | None:
    pose = [values.number(text, "a 3D field") for text in texts]
    return pose if any(pose) and pose != list(map(float, _NO_3D)) else None


def _prepare(job: Job) -> None:
    dataset = job.dataset
    ignored = np.array([name.lower() == _IGNORED for name in dataset.class_names], dtype=bool)
    drop_boxes(job, CROWD, dataset.has("crowd") & ~ignored[dataset.category_ids])
    job.holds |= {Feature.CROWD}


def _write(job: Job) -> None:
    job.write_class_list()
    for name, part in job.splits():
        job.place_images(part, f"{name}/image_2")
        job.write_files(
            (
                f"{name}/label_2/{split_suffix(sample.path)[0]}.txt",
                as_lines(_row(job, each) for each in sample.annotations),
            )
            for sample in track(part, "Writing KITTI")
            if sample.labelled
        )


def _row(job: Job, annotation: Annotation) -> str:
    rest = job.own(annotation)
    truncation, occlusion = rest.get("truncation", 0), rest.get("occlusion", 0)
    alpha, *pose = map(values.number_text, rest["3d"]) if "3d" in rest else _NO_3D
    box = map(values.number_text, annotation.box.xyxy)
    flags = [
        truncation if (truncation > 0) == annotation.truncated else int(annotation.truncated),
        occlusion if (occlusion in (1, 2)) == annotation.occluded else int(annotation.occluded),
    ]
    score = [] if annotation.score is None else [repr(annotation.score)]
    return " ".join([annotation.label, *map(values.number_text, flags), alpha, *box, *pose, *score])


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
