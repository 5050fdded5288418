"""Counting the fields that only the source's format has, and that the target therefore lacks."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from annot.converters.writing.job import Job
from annot.notes import Note, loss
from annot.schema import extras
from annot.schema.box_formats import BoxFormat, box_areas
from annot.schema.keypoints import FLIP_IDX

SHAPES = loss("shapes-dropped", "shape", "without area (points, lines, tags) dropped")
ATTRIBUTES = loss(
    "attributes-dropped", "box attribute", "dropped that only the source's format has"
)
METADATA = Note("metadata-dropped", "kind", "of metadata left behind", "info")
# Fields of a box that an editor keeps for itself, and that say nothing about the object.
_BOOKKEEPING = frozenset(
    {
        "id",
        "color",
        "type",
        "origin",
        "from_name",
        "to_name",
        "@source",
        "@z_order",
        "image_rotation",
    }
    | {"segmentation", "ignore", "num_keypoints", "Source"}
)
_SAME_AREA = 0.011


def _foreign_fields(job: Job, table: pa.Table) -> list[tuple[str, object, int]]:
    """Name, value and number of rows of the extras that belong to other formats."""
    counts = pc.value_counts(table["extras"].drop_null())
    return [
        (name, value, count)
        for text, count in zip(counts.field(0).to_pylist(), counts.field(1).to_pylist())
        for family, fields in extras.unpack(text).items()
        if family not in (job.format.family, extras.OWN)
        for name, value in fields.items()
    ]


def count_left_behind(job: Job) -> None:
    dataset, kept = job.dataset, job.format.metadata
    metadata: dict[str, None] = {}
    attributes: Counter[str] = Counter()
    for name, value, count in _foreign_fields(job, dataset.annotations):
        if name in _BOOKKEEPING or _is_blank(value):
            continue
        attributes[name.lstrip("@")] += count
    job.notes.add_many(
        ATTRIBUTES,
        attributes.total(),
        [(None, None, f"{n} x{c}") for n, c in attributes.most_common()],
    )
    for table in (dataset.images, dataset.categories):
        for name, value, count in _foreign_fields(job, table):
            if name == extras.SHAPES and isinstance(value, list):
                job.notes.add(SHAPES, count=count * len(value))
            elif name != FLIP_IDX or job.format.name != "yolo":
                metadata[name.lstrip("@")] = None
    if set(dataset.manifest.extras) - {job.format.family}:
        metadata["dataset description"] = None
    tables = (dataset.images, dataset.annotations, dataset.categories)
    areas = dataset.annotations["area"]
    measured = "areas" not in kept and areas.null_count < len(areas)
    posed = dataset.has("keypoints").any()
    has = {
        "ids": any(table["source_id"].null_count < len(table) for table in tables),
        "areas": measured
        and (
            np.abs(areas.to_numpy() - box_areas(dataset.boxes(BoxFormat.XYXY))) > _SAME_AREA
        ).any(),
        "supercategories": any(dataset.categories["supercategory"].to_pylist()),
        "keypoint names": posed and any(dataset.categories["keypoint_names"].to_pylist()),
        "skeletons": posed and any(dataset.categories["skeleton"].to_pylist()),
    }
    names = [*(name for name in has if has[name] and name not in kept), *metadata]
    job.notes.add_many(METADATA, len(names), ((None, None, name) for name in names))


def _is_blank(value: object) -> bool:
    if isinstance(value, dict):
        return all(map(_is_blank, value.values()))
    return value is None or value is False or value in ("", [])
