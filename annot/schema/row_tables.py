"""From dataclass rows to Arrow tables and back."""

import os
from collections.abc import Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import pyarrow as pa

from annot.schema import extras, tables
from annot.schema.errors import SchemaError
from annot.schema.findings import listed
from annot.schema.rows import Annotation, Box, Category, Rle, Rotation, Sample
from annot.schema.splits import split_name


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
            known = listed(list(index), 10)
            raise SchemaError(f"label must be one of {known}; got {annotation.label!r}")

    images = _columns(samples, Sample, tables.IMAGES)
    images["file"] = [file and os.path.abspath(file) for file in images["file"]]
    images["split"] = [split_name(name) for name in images["split"]]
    annotations = _columns(objects, Annotation, tables.ANNOTATIONS)
    annotations["image_id"] = [row for row, each in enumerate(samples) for _ in each.annotations]
    annotations["category_id"] = [index[annotation.label] for annotation in objects]
    for name in tables.CORNERS:
        annotations[name] = [float(getattr(annotation.box, name)) for annotation in objects]
    for name in ("rle", "rotation"):
        annotations[name] = [value and asdict(value) for value in annotations[name]]
    return (
        tables.build_table(tables.IMAGES, images),
        tables.build_table(tables.ANNOTATIONS, annotations),
        category_table(classes),
    )


def category_table(classes: Sequence[Category]) -> pa.Table:
    return tables.build_table(tables.CATEGORIES, _columns(classes, Category, tables.CATEGORIES))


def _columns(rows: Sequence[Any], kind: type, schema: pa.Schema) -> dict[str, list[Any]]:
    columns = {name: [getattr(row, name) for row in rows] for name in _shared(kind, schema)}
    return {**columns, "extras": [extras.pack(row.extras) for row in rows]}


def _shared(kind: type, schema: pa.Schema) -> list[str]:
    return [field.name for field in fields(kind) if field.name in schema.names]


def _records(table: pa.Table, kind: type, *also: str) -> list[dict[str, Any]]:
    names = [*_shared(kind, table.schema), *also]
    used = [name for name in names if table[name].null_count < len(table)]
    records = [dict(zip(used, row)) for row in zip(*(table[name].to_pylist() for name in used))]
    if "extras" in used:
        for record in records:
            record["extras"] = extras.unpack(record["extras"])
    return records


def samples_from(images: pa.Table, annotations: pa.Table, names: Sequence[str]) -> list[Sample]:
    objects: dict[int, list[Annotation]] = {}
    for row in _records(annotations, Annotation, "image_id", "category_id", *tables.CORNERS):
        box = Box(row.pop("x1"), row.pop("y1"), row.pop("x2"), row.pop("y2"))
        if row.get("rle"):
            row["rle"] = Rle(**row["rle"])
        if row.get("rotation"):
            row["rotation"] = Rotation(**row["rotation"])
        owner, label = row.pop("image_id"), names[row.pop("category_id")]
        objects.setdefault(owner, []).append(Annotation(label, box, **row))
    samples = []
    for row in _records(images, Sample, "id"):
        if row.get("file"):
            row["file"] = Path(row["file"])
        samples.append(Sample(annotations=objects.get(row.pop("id"), ()), **row))
    return samples


def categories_from(table: pa.Table) -> list[Category]:
    return [Category(**row) for row in _records(table, Category)]
