"""Cutting a dataset down to what a format holds, with a count of everything that goes."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from annot.arrays import Floats, Mask
from annot.converters.spec import Feature
from annot.converters.writing.foreign_fields import report_foreign_fields
from annot.converters.writing.job import Job
from annot.errors import DataError
from annot.findings import Finding, count_text
from annot.notes import Note, loss
from annot.schema import shapes
from annot.schema.authors import images_by
from annot.schema.box_formats import BoxFormat, box_areas
from annot.schema.classes import without_parent_class
from annot.schema.dataset import Dataset
from annot.schema.rle import mask_extent

ROUNDING_TOLERANCE = 0.011
"""Pixels by which rounding to two decimals can move an edge. Such a change is not reported."""
MAX_OUTLINE_GAP = 1.5
"""Pixels by which an outline's extent may miss its box, and still be written in its place."""
# The corners of a box as indices into its xyxy.
_CORNERS = np.array([[0, 1], [2, 1], [2, 3], [0, 3]])

_UNLABELLED_DROPPED = loss(
    "unlabelled-left-out",
    "unlabelled image",
    "left out, so as not to be taken for background",
    drops_images=True,
)
_EMPTY_DROPPED = loss(
    "empty-left-out",
    "image",
    "without boxes left out: the format lists only boxes",
    drops_images=True,
)
_UNSIZED_DROPPED = loss("unsized-left-out", "image", "of unknown size left out", drops_images=True)
_UNSIZED_BOXES_DROPPED = loss("unsized-boxes-dropped", "box", "dropped with them", drops_boxes=True)
CROWD_DROPPED = loss(
    "crowd-dropped",
    "crowd region",
    "dropped, so as not to be taken for single objects",
    drops_boxes=True,
)
ACCEPTED = Note("predictions-accepted", "predicted box", "taken as labels, without a score", "info")
_POLYGONS_JOINED = loss("polygons-joined", "polygon", "in several pieces joined into one ring")
_BOXES_MOVED = loss(
    "boxes-moved", "box", f"moved by up to {MAX_OUTLINE_GAP} px to the extent of their outline"
)
_POLYGONS_ARE_BOXES = Note(
    "polygons-are-boxes", "polygon", "that only repeat their box left out", "info"
)
_PARENT_CLASS_DROPPED = Note(
    "parent-class-dropped",
    "unused parent category",
    "left out, so each later class's index is one less",
)
_COLUMN_AND_NOTE = {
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


def fit_to_format(job: Job) -> None:
    if "ids" not in job.format.metadata or "supercategories" not in job.format.metadata:
        before = job.dataset.class_names
        job.dataset = without_parent_class(job.dataset)
        for name in set(before) - set(job.dataset.class_names):
            job.notes.add(_PARENT_CLASS_DROPPED, detail=name)
    _drop_scores_of_accepted_boxes(job)
    _drop_unlabelled_images(job)
    _drop_unsized_images(job)
    if Feature.CROWD not in job.holds:
        drop_boxes(job, CROWD_DROPPED, job.dataset.has("crowd"))
    if Feature.POLYGONS not in job.holds:
        drop_feature(
            job, Feature.POLYGONS, polygons_that_are_boxes(job.dataset), _POLYGONS_ARE_BOXES
        )
    for feature, (column, _) in _COLUMN_AND_NOTE.items():
        if feature not in job.holds:
            drop_feature(job, feature, job.dataset.has(column))
    if job.format.outlines == "instead":
        _fit_outlines(job)
    if Feature.EMPTY not in job.holds:
        _drop_images(job, _EMPTY_DROPPED, np.diff(job.dataset.offsets) == 0)
    if job.format.family != "annot":
        report_foreign_fields(job)


def polygons_that_are_boxes(dataset: Dataset) -> Mask:
    """The polygons that only repeat their box's four corners, as those of converted VOC do."""
    column = dataset.annotations["polygons"]
    ring_rows = pc.list_parent_indices(column).to_numpy()
    ring_lengths = pc.list_value_length(pc.list_flatten(column)).to_numpy()
    is_only_ring = np.bincount(ring_rows)[ring_rows] == 1
    rows = ring_rows[is_only_ring & (ring_lengths == _CORNERS.size)]
    is_box = np.zeros(len(column), bool)
    if not len(rows):
        return is_box
    points = pc.list_flatten(column.take(rows), recursive=True).to_numpy().reshape(-1, 4, 2)
    corners = dataset.boxes(BoxFormat.XYXY)[rows][:, _CORNERS]
    on_corner = np.abs(points[:, :, None] - corners[:, None]).max(axis=3) <= ROUNDING_TOLERANCE
    is_box[rows] = on_corner.any(axis=1).all(axis=1)
    return is_box


def drop_feature(job: Job, feature: Feature, which: Mask, note: Note | None = None) -> None:
    """Take a feature from some boxes, and report it: as a loss, unless a `note` is given."""
    if not which.any():
        return
    column, default_note = _COLUMN_AND_NOTE[feature]
    job.notes.add_boxes(note or default_note, job.dataset, which)
    rows_or_null = pa.array(np.arange(len(which)), mask=which)
    values = job.dataset.annotations[column].take(rows_or_null)
    if values.type == pa.bool_():
        values = values.fill_null(False)
    job.dataset = job.dataset.with_annotations(**{column: values})


def drop_boxes(job: Job, note: Note, which: Mask) -> None:
    job.notes.add_boxes(note, job.dataset, which)
    job.dataset = job.dataset.select_annotations(~which)


def _drop_images(job: Job, note: Note, which: Mask) -> None:
    job.notes.add_images(note, job.dataset, which)
    job.dataset = job.dataset.select_images(~which)


def _drop_scores_of_accepted_boxes(job: Job) -> None:
    """Where the output cannot say who accepted them, a score would make them a model's again."""
    dataset, family = job.dataset, job.format.family
    scored = dataset.has("score")
    says_who = family == "annot" or (family == dataset.format and family != "cvat")
    if scored.any() and not says_who:
        accepted = scored & images_by(dataset, "person")[dataset.image_ids]
        drop_feature(job, Feature.SCORES, accepted, ACCEPTED)


def _drop_unlabelled_images(job: Job) -> None:
    unlabelled = ~job.dataset.labelled
    if Feature.UNLABELLED not in job.holds:
        _drop_images(job, _UNLABELLED_DROPPED, unlabelled)
    elif job.format.label_files != "per split":  # there, such an image is just its file
        absent = np.asarray(job.dataset.images["file"].is_null()) | (job.options.images == "none")
        _drop_images(job, _UNLABELLED_DROPPED, unlabelled & absent)


def _drop_unsized_images(job: Job) -> None:
    """Only with `skip_invalid`: otherwise they stop a format that needs sizes."""
    dataset = job.dataset
    unsized = np.isnan(dataset.sizes_wh[:, 0]) & dataset.labelled
    if job.format.needs_sizes == "for boxes":
        unsized &= np.diff(dataset.offsets) > 0
    if job.format.needs_sizes == "never" or not unsized.any():
        return
    if not job.options.skip_invalid:
        findings = [
            Finding(
                "unknown-size", "error", f"the size of {row['path']} is unknown", row["label_file"]
            )
            for row in dataset.images.filter(unsized).to_pylist()
        ]
        raise DataError(
            f"{job.format.name} needs image sizes, and {count_text(len(findings), 'image')} have none. "
            "Find them with --image-dir or --download, or leave them out with --skip-invalid.",
            findings,
        )
    job.notes.add_boxes(_UNSIZED_BOXES_DROPPED, dataset, unsized[dataset.image_ids])
    _drop_images(job, _UNSIZED_DROPPED, unsized)


def _fit_outlines(job: Job) -> None:
    """Leave each object one outline, whose extent stands for its box. The box matters most."""
    if not (job.dataset.has("polygons") | job.dataset.has("rle")).any():
        return
    # How far each outline's extent is from its box, and NaN without an outline.
    gaps = job.dataset.polygon_gaps()
    rotated = job.dataset.has("rotation")
    drop_feature(job, Feature.POLYGONS, (gaps > MAX_OUTLINE_GAP) | (rotated & ~np.isnan(gaps)))
    has_polygon = job.dataset.has("polygons")
    gaps[~has_polygon] = np.nan

    has_mask = job.dataset.has("rle")
    mask_gaps = _mask_gaps(job.dataset, has_mask & ~has_polygon & ~rotated)
    keeps_mask = mask_gaps <= MAX_OUTLINE_GAP
    gaps[keeps_mask] = mask_gaps[keeps_mask]
    drop_feature(job, Feature.MASKS, has_mask & ~keeps_mask)

    job.notes.add_boxes(_BOXES_MOVED, job.dataset, gaps > ROUNDING_TOLERANCE)
    _join_rings(job)


def _mask_gaps(dataset: Dataset, which: Mask) -> Floats:
    """How far the extent of each of these masks is from its box.

    NaN for the other boxes, and for a mask that is empty or not of its image's size.
    """
    xyxy = dataset.boxes(BoxFormat.XYXY)
    sizes_wh = dataset.frames_wh
    gaps = np.full(len(which), np.nan)
    for row in np.flatnonzero(which):
        rle = dataset.annotations["rle"][row].as_py()
        extent = np.array([mask_extent(rle)], dtype=np.float64)
        if box_areas(extent)[0] and (rle["width"], rle["height"]) == tuple(sizes_wh[row]):
            gaps[row] = np.abs(extent - xyxy[row]).max()
    return gaps


def _join_rings(job: Job) -> None:
    column = job.dataset.annotations["polygons"]
    in_pieces = np.asarray(pc.list_value_length(column).fill_null(0)) > 1
    if not in_pieces.any():
        return
    job.notes.add_boxes(_POLYGONS_JOINED, job.dataset, in_pieces)
    joined = [[shapes.join_rings(rings)] for rings in column.filter(in_pieces).to_pylist()]
    # Arrow cannot assign into a list column, so the new values are appended and taken from there.
    extended = pa.chunked_array([*column.chunks, pa.array(joined, column.type)])
    rows = np.arange(len(column))
    rows[in_pieces] = len(column) + np.arange(len(joined))
    job.dataset = job.dataset.with_annotations(polygons=extended.take(rows))
