"""Counting the fields that only the source's format has, and that the target therefore lacks."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from annot.converters.writing.job import Job
from annot.notes import Note, loss
from annot.schema import extras
from annot.schema.box_formats import BoxFormat, box_areas
from annot.schema.dataset import Dataset
from annot.schema.keypoints import FLIP_IDX

_SHAPES_DROPPED = loss("shapes-dropped", "shape", "without area (points, lines, tags) dropped")
_ATTRIBUTES_DROPPED = loss(
    "attributes-dropped", "box attribute", "dropped that only the source's format has"
)
_METADATA_DROPPED = Note("metadata-dropped", "kind", "of metadata left behind", "info")
# Fields of a box that an editor keeps for itself, and that say nothing about the object.
_BOOKKEEPING = frozenset(
    {"id", "color", "type", "origin", "from_name", "to_name", "image_rotation"}
    | {"@source", "@z_order", "segmentation", "ignore", "num_keypoints", "Source"}
)
# A stated area that is this close to the box's own only repeats it, rounded to two decimals.
_AREA_TOLERANCE = 0.011


def report_foreign_fields(job: Job) -> None:
    _report_box_attributes(job)
    foreign: dict[str, None] = {}  # an ordered set
    for table in (job.dataset.images, job.dataset.categories):
        for name, value, count in _foreign_fields(job, table):
            if name == extras.SHAPES and isinstance(value, list):
                job.notes.add(_SHAPES_DROPPED, count=count * len(value))
            elif name != FLIP_IDX or job.format.name != "yolo":
                foreign[name.lstrip("@")] = None
    if set(job.dataset.manifest.extras) - {job.format.family}:
        foreign["dataset description"] = None
    names = [*_metadata_not_kept(job.dataset, job.format.metadata), *foreign]
    job.notes.add_many(_METADATA_DROPPED, len(names), ((None, None, name) for name in names))


def _report_box_attributes(job: Job) -> None:
    counts: Counter[str] = Counter()
    for name, value, count in _foreign_fields(job, job.dataset.annotations):
        if name not in _BOOKKEEPING and not _is_blank(value):
            counts[name.lstrip("@")] += count
    examples = [(None, None, f"{name} x{count}") for name, count in counts.most_common()]
    job.notes.add_many(_ATTRIBUTES_DROPPED, counts.total(), examples)


def _metadata_not_kept(dataset: Dataset, kept: frozenset[str]) -> list[str]:
    """Those of the kinds that `Format.metadata` can list which the dataset has, and `kept` lacks."""
    categories = dataset.categories
    tables = (dataset.images, dataset.annotations, categories)
    has_keypoints = dataset.has("keypoints").any()
    present = {
        "ids": any(table["source_id"].null_count < len(table) for table in tables),
        "areas": "areas" not in kept and _has_own_areas(dataset),  # which is slow to tell
        "supercategories": any(categories["supercategory"].to_pylist()),
        "keypoint names": has_keypoints and any(categories["keypoint_names"].to_pylist()),
        "skeletons": has_keypoints and any(categories["skeleton"].to_pylist()),
    }
    return [name for name in present if present[name] and name not in kept]


def _has_own_areas(dataset: Dataset) -> bool:
    """Whether some stated area is not just that of its box."""
    areas = dataset.annotations["area"]
    if areas.null_count == len(areas):
        return False
    errors = np.abs(areas.to_numpy() - box_areas(dataset.boxes(BoxFormat.XYXY)))
    return bool((errors > _AREA_TOLERANCE).any())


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


def _is_blank(value: object) -> bool:
    if isinstance(value, dict):
        return all(map(_is_blank, value.values()))
    return value is None or value is False or value in ("", [])
