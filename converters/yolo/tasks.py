"""Choosing the one kind of YOLO row that a dataset is written with, and the config that pose rows need."""

from typing import Any

import numpy as np
import pyarrow.compute as pc

from annot.converters.spec import Feature
from annot.converters.writing.fit import MAX_OUTLINE_GAP, drop_feature, polygons_that_are_boxes
from annot.converters.writing.job import Job
from annot.notes import Note, loss
from annot.schema.authors import holds_only_predictions
from annot.schema.dataset import Dataset
from annot.schema.keypoints import FLIP_IDX, flips_from_names, stated_flips

FLIPS_FROM_NAMES = Note(
    "flip-idx-from-names",
    "flip_idx",
    "made from the left and right in the keypoints' names",
    "info",
)
FLIPS_DROPPED = loss(
    "flip-idx-dropped",
    "flip_idx",
    "dropped: Ultralytics takes one, with an index for each keypoint",
)
_SHAPES = {"segment": Feature.POLYGONS, "pose": Feature.KEYPOINTS, "obb": Feature.ROTATION}


def prepare(job: Job) -> None:
    dataset = job.dataset.select_annotations(~job.dataset.has("crowd"))
    task = job.options.yolo_task or _choose_task(dataset)
    job.holds -= {feature for name, feature in _SHAPES.items() if name != task}
    # Ultralytics skips an image that has a score column, so only predictions get one.
    if not holds_only_predictions(dataset):
        job.holds -= {Feature.SCORES}
    if Feature.KEYPOINTS in job.holds and dataset.has("keypoints").any():
        _drop_odd_keypoints(job)
    else:
        job.holds -= {Feature.KEYPOINTS}


def _drop_odd_keypoints(job: Job) -> None:
    """All pose rows are equally long, so only keypoints of the commonest count are kept."""
    lengths = np.asarray(pc.list_value_length(job.dataset.annotations["keypoints"]).fill_null(0))
    candidates = ~job.dataset.has("crowd") & (lengths > 0)
    commonest = np.bincount(lengths[candidates]).argmax()
    drop_feature(job, Feature.KEYPOINTS, candidates & (lengths != commonest))


def _choose_task(dataset: Dataset) -> str:
    """Segment rows only if every box has a polygon that spans it: training needs one on each."""
    if dataset.has("rotation").any():
        return "obb"
    has_keypoints = dataset.has("keypoints")
    if (
        not has_keypoints.all()
        and (dataset.polygon_gaps() <= MAX_OUTLINE_GAP).all()
        and not polygons_that_are_boxes(dataset).all()
    ):
        return "segment"
    return "pose" if has_keypoints.any() else "detect"


def task_of(job: Job) -> str:
    task = next((name for name, feature in _SHAPES.items() if feature in job.holds), "detect")
    # The only boxes with keypoints may have been left out with their images.
    keypoints = job.dataset.annotations["keypoints"]
    return "detect" if task == "pose" and keypoints.null_count == len(keypoints) else task


def keypoint_count(dataset: Dataset) -> int:
    return int(pc.max(pc.list_value_length(dataset.annotations["keypoints"])).as_py() or 0) // 3


def pose_config(job: Job) -> dict[str, Any]:
    count = keypoint_count(job.dataset)
    config: dict[str, Any] = {"kpt_shape": [count, 3]}
    if flips := _common_flip_idx(job, count):
        config[FLIP_IDX] = flips
    classes = enumerate(job.dataset.classes)
    if named := {index: each.keypoint_names for index, each in classes if each.keypoint_names}:
        config["kpt_names"] = named
    return config


def _common_flip_idx(job: Job, count: int) -> list[int] | None:
    """The one `flip_idx` that suits every class with keypoints. Without it Ultralytics flips no image."""
    dataset = job.dataset
    class_ids = set(np.unique(dataset.category_ids[dataset.has("keypoints")]).tolist())
    classes = [each for index, each in enumerate(dataset.classes) if index in class_ids]
    # Version 1 of the native format may have it among the config's other keys.
    of_dataset = dataset.manifest.extras.get("yolo", {}).get(FLIP_IDX)
    stated = [stated_flips(each) or of_dataset for each in classes]
    first, *others = (
        flips or flips_from_names(each.keypoint_names or ()) for flips, each in zip(stated, classes)
    )
    if not (
        isinstance(first, list)
        and len(first) == count
        and all(index in range(count) for index in first)
        and all(other == first for other in others)
    ):
        if any(stated):
            job.notes.add(FLIPS_DROPPED)
        return None
    if not any(stated):
        job.notes.add(FLIPS_FROM_NAMES)
    return list(map(int, first))
