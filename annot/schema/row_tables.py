"""From dataclass rows to Arrow tables and back."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, fields
from itertools import pairwise, repeat
from pathlib import Path
from typing import Any, cast

import numpy as np
import pyarrow as pa

from annot.errors import SchemaError
from annot.findings import list_text
from annot.schema import extras, tables
from annot.schema.rows import Annotation, Box, Category, Rle, Rotation, Sample
from annot.schema.splits import split_name

_BUILDERS: dict[str, Callable[[Any], Any]] = {
    "file": Path,
    "polygons": lambda rings: tuple(map(tuple, rings)),
    "keypoints": tuple,
    "rle": lambda parts: Rle(**parts),
    "rotation": lambda parts: Rotation(**parts),
}


def tables_from(
    samples: Sequence[Sample], categories: Sequence[Category | str] | None
) -> tuple[pa.Table, pa.Table, pa.Table]:
    objects = [annotation for sample in samples for annotation in sample.annotations]
    if categories is None:
        categories = sorted({annotation.label for annotation in objects})
    classes = [Category(each) if isinstance(each, str) else each for each in categories]
    index = {category.name: row for row, category in enumerate(classes)}
    for annotation in objects:
        if annotation.label not in index:
            known = list_text(list(index), 10)
            raise SchemaError(f"label must be one of {known}; got {annotation.label!r}")

    images = _columns(samples, Sample, tables.IMAGES)
    images["file"] = [os.path.abspath(file) if file else None for file in images["file"]]
    images["split"] = [split_name(name) for name in images["split"]]
    annotations = _columns(objects, Annotation, tables.ANNOTATIONS)
    annotations["image_id"] = [row for row, each in enumerate(samples) for _ in each.annotations]
    annotations["category_id"] = [index[annotation.label] for annotation in objects]
    for name in tables.CORNERS:
        annotations[name] = [float(getattr(annotation.box, name)) for annotation in objects]
    for name in tables.FLAGS:
        annotations[name] = list(map(bool, annotations[name]))
    for name in ("rle", "rotation"):
        annotations[name] = [asdict(value) if value else None for value in annotations[name]]
    return (
        tables.build_table(tables.IMAGES, images),
        tables.build_table(tables.ANNOTATIONS, annotations),
        category_table(classes),
    )


def with_new_labels(classes: Sequence[Category], samples: Sequence[Sample]) -> list[Category]:
    """The classes, and after them the samples' other labels, sorted."""
    labels = {each.label for sample in samples for each in sample.annotations}
    return [*classes, *map(Category, sorted(labels - {each.name for each in classes}))]


def category_table(classes: Sequence[Category]) -> pa.Table:
    return tables.build_table(tables.CATEGORIES, _columns(classes, Category, tables.CATEGORIES))


def _columns(rows: Sequence[Any], kind: type, schema: pa.Schema) -> dict[str, list[Any]]:
    columns = {name: [getattr(row, name) for row in rows] for name in _fields_in(kind, schema)}
    return {**columns, "extras": [extras.pack(row.extras) for row in rows]}


def _fields_in(kind: type, schema: pa.Schema) -> list[str]:
    return [field.name for field in fields(kind) if field.name in schema.names]


def _rows[Row](kind: type[Row], table: pa.Table, **given: Iterable[Any]) -> list[Row]:
    """Filled a field at a time, and past `__init__`: the table has passed the same rules."""
    rows = list(map(object.__new__, repeat(kind, len(table))))
    for field in fields(cast(Any, kind)):
        values = given[field.name] if field.name in given else _values(table, field.name)
        setter = getattr(kind, field.name).__set__
        deque(map(setter, rows, values), maxlen=0)  # a for loop that runs in C
    return rows


def _values(table: pa.Table, name: str) -> Iterable[Any]:
    column = table[name]
    if not column.null_count and pa.types.is_primitive(column.type):
        return list(column.to_numpy().tolist())
    values = repeat(None, len(table)) if column.null_count == len(table) else column.to_pylist()
    if name == "extras":
        return [extras.unpack(text) if text else {} for text in values]
    if name in _BUILDERS and column.null_count < len(table):
        return [_BUILDERS[name](value) if value else None for value in values]
    return values


def samples_from(images: pa.Table, annotations: pa.Table, names: Sequence[str]) -> list[Sample]:
    labels = map(names.__getitem__, _values(annotations, "category_id"))
    objects = tuple(_rows(Annotation, annotations, label=labels, box=_rows(Box, annotations)))
    ends = np.searchsorted(annotations["image_id"], images["id"], side="right").tolist()
    owned = (objects[start:stop] for start, stop in pairwise([0, *ends]))
    return _rows(Sample, images, annotations=owned)


def categories_from(table: pa.Table) -> list[Category]:
    return _rows(Category, table)
