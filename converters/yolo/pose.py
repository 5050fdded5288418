"""The keys of a pose dataset's `data.yaml`."""

from typing import Any

import numpy as np
import pyarrow.compute as pc

from annot.converters.writing.job import Job
from annot.notes import Note, loss
from annot.schema.dataset import Dataset
from annot.schema.keypoints import FLIP_IDX, flips_from_names, stated_flips

FLIPS_FOUND = Note(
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


def keypoint_count(dataset: Dataset) -> int:
    return int(pc.max(pc.list_value_length(dataset.annotations["keypoints"])).as_py() or 0) // 3


def pose_config(job: Job) -> dict[str, Any]:
    count = keypoint_count(job.dataset)
    config: dict[str, Any] = {"kpt_shape": [count, 3]}
    if flips := _flips(job, count):
        config[FLIP_IDX] = flips
    classes = enumerate(job.dataset.classes)
    if named := {index: each.keypoint_names for index, each in classes if each.keypoint_names}:
        config["kpt_names"] = named
    return config


def _flips(job: Job, count: int) -> list[int] | None:
    """The one `flip_idx` that suits every class with keypoints. Without it Ultralytics flips no image."""
    dataset, classes = job.dataset, job.dataset.classes
    posed = [classes[index] for index in np.unique(dataset.category_ids[dataset.has("keypoints")])]
    # Version 1 of the native format may have it among the config's other keys.
    of_dataset = dataset.manifest.extras.get("yolo", {}).get(FLIP_IDX)
    stated = [stated_flips(each) or of_dataset for each in posed]
    first, *others = (
        given or flips_from_names(each.keypoint_names or ()) for given, each in zip(stated, posed)
    )
    if (
        isinstance(first, list)
        and len(first) == count
        and all(index in range(count) for index in first)
        and all(other == first for other in others)
    ):
        job.notes.add(FLIPS_FOUND, count=int(not any(stated)))
        return list(map(int, first))
    job.notes.add(FLIPS_DROPPED, count=int(any(stated)))
    return None
