"""Writing box tables, one for each split."""

import csv
from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np

from annot.converters.parsing.columns import number_texts
from annot.converters.spec import Feature
from annot.converters.tables.dialect import escape_formula
from annot.converters.writing.job import Job, image_stems
from annot.schema import tables
from annot.schema.box_formats import BoxFormat
from annot.schema.dataset import Dataset

Columns = dict[str, Iterable[Any]]


def write_plain(job: Job) -> None:
    """TensorFlow's eight columns, then those that the data needs."""
    used = [name for name in ("score", *tables.FLAGS) if job.dataset.has(name).any()]
    for name, part in job.splits():
        images = part.images.take(part.image_ids)
        columns: Columns = {
            "filename": map(escape_formula, images["path"].to_pylist()),
            "width": images["width"].to_pylist(),
            "height": images["height"].to_pylist(),
            "class": _labels(part, part.class_names),
        }
        columns |= _corners(part, BoxFormat.XYXY, ("xmin", "ymin", "xmax", "ymax"))
        for column in used:
            if column == "score":
                columns[column] = part.annotations[column].to_pylist()
            else:
                columns[column] = _flag_digits(part, column)
        _write_table(job, f"{name}.csv", columns, part)
        job.place_images(part, f"images/{name}")
    job.write_class_list()


def write_open_images(job: Job) -> None:
    classes = job.dataset.classes
    keys = [job.extras_of(category).get("LabelName", category.name) for category in classes]
    for name, part in job.splits():
        own = job.extras(part.annotations)
        names = [escape_formula(stem) for stem in image_stems(part)]
        corners = _corners(part, BoxFormat.XYXY_NORMALIZED, ("XMin", "YMin", "XMax", "YMax"))
        columns: Columns = {
            "ImageID": [names[image] for image in part.image_ids.tolist()],
            "Source": [escape_formula(each.get("Source", "")) for each in own],
            "LabelName": _labels(part, keys),
            "Confidence": part.annotations["score"].fill_null(1).to_pylist(),
            **{key: corners[key] for key in ("XMin", "XMax", "YMin", "YMax")},
            "IsOccluded": _flag_digits(part, "occluded"),
            "IsTruncated": _flag_digits(part, "truncated"),
            "IsGroupOf": _flag_digits(part, "crowd"),
            **{
                key: [escape_formula(each.get(key, "-1")) for each in own]
                for key in ("IsDepiction", "IsInside")
            },
        }
        _write_table(job, f"{name}-annotations-bbox.csv", columns, part)
        job.place_images(part, f"images/{name}")
    rows = [
        (escape_formula(key), escape_formula(category.name)) for key, category in zip(keys, classes)
    ]
    _write_rows(job, "class-descriptions.csv", rows)
    job.write_class_list()


def prepare_open_images(job: Job) -> None:
    """A confidence of 1 means ground truth, so scores are held only by predictions."""
    scores = job.dataset.scores
    if np.isnan(scores).any() or (scores == 1).all():
        job.holds -= {Feature.SCORES}


def _labels(dataset: Dataset, names: Iterable[str]) -> list[str]:
    cells = [escape_formula(name) for name in names]
    return [cells[index] for index in dataset.category_ids.tolist()]


def _flag_digits(dataset: Dataset, flag: str) -> list[int]:
    return list(dataset.has(flag).astype(int).tolist())


def _corners(dataset: Dataset, box_format: BoxFormat, names: tuple[str, ...]) -> Columns:
    return {
        name: number_texts(column).to_pylist()
        for name, column in zip(names, dataset.boxes(box_format).T)
    }


def _write_table(job: Job, file: str, columns: Columns, dataset: Dataset) -> None:
    own = job.extras(dataset.annotations)
    for key in dict.fromkeys(key for each in own for key in each if key not in columns):
        columns[escape_formula(key)] = [escape_formula(str(each.get(key, ""))) for each in own]
    _write_rows(job, file, chain([columns], zip(*columns.values())))


def _write_rows(job: Job, file: str, rows: Iterable[Iterable[Any]]) -> None:
    with open(job.path(file), "x", encoding="utf-8", newline="") as out:
        csv.writer(out, lineterminator="\n").writerows(rows)
