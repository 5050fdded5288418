"""Cutting a dataset down to what a format holds, with a count of everything that goes."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from annot.arrays import Mask
from annot.converters.spec import Feature
from annot.converters.writing.job import Job
from annot.converters.writing.left_behind import count_left_behind
from annot.errors import DataError
from annot.findings import Finding, counted
from annot.notes import Note, loss
from annot.schema import shapes
from annot.schema.box_formats import BoxFormat, box_areas
from annot.schema.classes import without_parent_class
from annot.schema.dataset import Dataset
from annot.schema.rle import mask_extent

UNLABELLED = loss(
    "unlabelled-left-out",
    "unlabelled image",
    "left out, lest they pass for background",
    drops_images=True,
)
EMPTY = loss(
    "empty-left-out",
    "image",
    "without boxes left out: the format lists only boxes",
    drops_images=True,
)
UNSIZED = loss("unsized-left-out", "image", "of unknown size left out", drops_images=True)
UNSIZED_BOXES = loss("unsized-boxes-dropped", "box", "dropped with them", drops_boxes=True)
CROWD = loss(
    "crowd-dropped", "crowd region", "dropped, lest they pass for single objects", drops_boxes=True
)
JOINED = loss("polygons-joined", "polygon", "in several pieces joined into one ring")
MOVED = loss("boxes-moved", "box", "moved by up to 1.5 px to the extent of their outline")
MERE_BOXES = Note("polygons-are-boxes", "polygon", "that only repeat their box left out", "info")
PARENT = Note(
    "parent-class-dropped",
    "unused parent category",
    "left out, so each later class's index is one less",
)
_COLUMNS = {
    Feature.SCORES: ("score", loss("scores-dropped", "score", "dropped")),
    Feature.DIFFICULT: ("difficult", loss("difficult-dropped", "difficult flag", "dropped")),
    Feature.TRUNCATED: ("truncated", loss("truncated-dropped", "truncated flag", "dropped")),
    Feature.OCCLUDED: ("occluded", loss("occluded-dropped", "occluded flag", "dropped")),
    Feature.KEYPOINTS: ("keypoints", loss("keypoints-dropped", "box", "written without keypoints")),
    Feature.POLYGONS: (
        "polygons",
        loss("polygons-dropped", "polygon", "reduced to the bounding box"),
    ),
    Feature.MASKS: ("rle", loss("masks-dropped", "mask", "reduced to the bounding box")),
    Feature.ROTATION: (
        "rotation",
        loss("rotation-dropped", "rotated box", "reduced to the bounding box"),
    ),
}
SAME = 0.011
NEAR = 1.5
"""Pixels by which an outline's extent may miss its box: unreported, and at all."""


def fit(job: Job) -> None:
    if "ids" not in job.format.metadata or "supercategories" not in job.format.metadata:
        before = job.dataset.class_names
        job.dataset = without_parent_class(job.dataset)
        for name in set(before) - set(job.dataset.class_names):
            job.notes.add(PARENT, detail=name)
    _fit_images(job)
    if Feature.CROWD not in job.holds:
        drop_boxes(job, CROWD, job.dataset.has("crowd"))
    if Feature.POLYGONS not in job.holds:
        clear(job, Feature.POLYGONS, mere_boxes(job.dataset), MERE_BOXES)
    for feature, (column, _) in _COLUMNS.items():
        if feature not in job.holds:
            clear(job, feature, job.dataset.has(column))
    if job.format.outlines == "instead":
        _fit_outlines(job)
    if Feature.EMPTY not in job.holds:
        _drop_images(job, EMPTY, np.diff(job.dataset.offsets) == 0)
    if job.format.family != "annot":
        count_left_behind(job)


def mere_boxes(dataset: Dataset) -> Mask:
    """The polygons that only repeat their box's four corners, as those of converted VOC do."""
    column = dataset.annotations["polygons"]
    owners, lengths = (
        pc.list_parent_indices(column).to_numpy(),
        pc.list_value_length(pc.list_flatten(column)).to_numpy(),
    )
    rows = owners[(lengths == 8) & (np.bincount(owners)[owners] == 1)]
    mere = np.zeros(len(column), bool)
    if not len(rows):
        return mere
    corners = pc.list_flatten(column.take(rows), recursive=True).to_numpy().reshape(-1, 4, 2)
    wanted = dataset.boxes(BoxFormat.XYXY)[rows][:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)
    met = np.abs(corners[:, :, None] - wanted[:, None]).max(axis=3) <= SAME
    mere[rows] = met.any(axis=1).all(axis=1)
    return mere


def clear(job: Job, feature: Feature, which: Mask, instead: Note | None = None) -> None:
    """Take a feature from some boxes, and report it."""
    if which.any():
        column, note = _COLUMNS[feature]
        values = job.dataset.annotations[column]
        job.notes.add_boxes(instead or note, job.dataset, which)
        rows = pa.array(np.arange(len(which)), mask=which)
        kept = (
            values.take(rows).fill_null(False) if values.type == pa.bool_() else values.take(rows)
        )
        job.dataset = job.dataset.with_annotations(**{column: kept})


def drop_boxes(job: Job, note: Note, which: Mask) -> None:
    job.notes.add_boxes(note, job.dataset, which)
    job.dataset = job.dataset.select_annotations(~which)


def _drop_images(job: Job, note: Note, which: Mask) -> None:
    job.notes.add_images(note, job.dataset, which)
    job.dataset = job.dataset.select_images(~which)


def _fit_images(job: Job) -> None:
    unlabelled = ~job.dataset.labelled
    if Feature.UNLABELLED not in job.holds:
        _drop_images(job, UNLABELLED, unlabelled)
    elif job.format.label_files != "per split":  # there, such an image is just its file
        absent = np.asarray(job.dataset.images["file"].is_null()) | (job.options.images == "none")
        _drop_images(job, UNLABELLED, unlabelled & absent)

    dataset = job.dataset
    unsized = np.isnan(dataset.sizes_wh[:, 0]) & dataset.labelled
    if job.format.needs_sizes == "for boxes":
        unsized &= np.diff(dataset.offsets) > 0
    if job.format.needs_sizes == "never" or not unsized.any():
        return
    if not job.options.skip_invalid:
        raise DataError(
            f"{job.format.name} needs image sizes, and {counted(int(unsized.sum()), 'image')} have none. "
            "Find them with --image-dir or --download, or leave them out with --skip-invalid.",
            [
                Finding(
                    "unknown-size",
                    "error",
                    f"the size of {row['path']} is unknown",
                    row["label_file"],
                )
                for row in dataset.images.filter(unsized).to_pylist()
            ],
        )
    job.notes.add_boxes(UNSIZED_BOXES, dataset, unsized[dataset.image_ids])
    _drop_images(job, UNSIZED, unsized)


def _fit_outlines(job: Job) -> None:
    """Leave each object one outline, whose extent stands for its box. The box matters most."""
    if not (job.dataset.has("polygons") | job.dataset.has("rle")).any():
        return
    gaps = job.dataset.polygon_gaps()
    turned = job.dataset.has("rotation")
    clear(job, Feature.POLYGONS, (gaps > NEAR) | (turned & ~np.isnan(gaps)))
    outlined = job.dataset.has("polygons")
    gaps[~outlined] = np.nan

    dataset = job.dataset
    xyxy, sizes = dataset.boxes(BoxFormat.XYXY), dataset.frames_wh
    unfit = dataset.has("rle")
    for row in np.flatnonzero(unfit & ~outlined & ~turned):
        rle = dataset.annotations["rle"][row].as_py()
        spanned = np.array([mask_extent(rle)], dtype=np.float64)
        gap = np.abs(spanned - xyxy[row]).max()
        if (
            gap <= NEAR
            and box_areas(spanned)[0]
            and (rle["width"], rle["height"]) == tuple(sizes[row])
        ):
            unfit[row], gaps[row] = False, gap
    clear(job, Feature.MASKS, unfit)
    job.notes.add_boxes(MOVED, job.dataset, gaps > SAME)

    column = job.dataset.annotations["polygons"]
    pieces = np.asarray(pc.list_value_length(column).fill_null(0)) > 1
    if pieces.any():
        job.notes.add_boxes(JOINED, job.dataset, pieces)
        joined = [[shapes.joined_ring(rings)] for rings in column.filter(pieces).to_pylist()]
        both = pa.chunked_array([*column.chunks, pa.array(joined, column.type)])
        rows = np.where(pieces, len(pieces) + pieces.cumsum() - 1, np.arange(len(pieces)))
        job.dataset = job.dataset.with_annotations(polygons=both.take(rows))
