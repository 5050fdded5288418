"""Choosing the kind of YOLO row to write. One dataset has one kind."""

import numpy as np
import pyarrow.compute as pc

from annot.converters.spec import Feature
from annot.converters.writing.fit import NEAR, clear, mere_boxes
from annot.converters.writing.job import Job
from annot.schema.authors import holds_only_predictions
from annot.schema.dataset import Dataset

_SHAPES = {"segment": Feature.POLYGONS, "pose": Feature.KEYPOINTS, "obb": Feature.ROTATION}


def prepare(job: Job) -> None:
    dataset = job.dataset.select_annotations(~job.dataset.has("crowd"))
    task = job.options.yolo_task or _task_for(dataset)
    job.holds -= {feature for name, feature in _SHAPES.items() if name != task}
    # Ultralytics skips an image that has a score column, so only predictions get one.
    if not holds_only_predictions(dataset):
        job.holds -= {Feature.SCORES}
    if Feature.KEYPOINTS in job.holds and dataset.has("keypoints").any():
        lengths = np.asarray(
            pc.list_value_length(job.dataset.annotations["keypoints"]).fill_null(0)
        )
        single = ~job.dataset.has("crowd")
        usual = np.bincount(lengths[single & (lengths > 0)]).argmax()
        clear(job, Feature.KEYPOINTS, single & (lengths > 0) & (lengths != usual))
    else:
        job.holds -= {Feature.KEYPOINTS}


def _task_for(dataset: Dataset) -> str:
    """Segment rows only if every box has a polygon that spans it: training needs one on each."""
    if dataset.has("rotation").any():
        return "obb"
    posed = dataset.has("keypoints")
    if not posed.all() and (dataset.polygon_gaps() <= NEAR).all() and not mere_boxes(dataset).all():
        return "segment"
    return "pose" if posed.any() else "detect"


def task_of(job: Job) -> str:
    task = next((name for name, feature in _SHAPES.items() if feature in job.holds), "detect")
    # The only boxes with keypoints may have been left out with their images.
    keypoints = job.dataset.annotations["keypoints"]
    return "detect" if task == "pose" and keypoints.null_count == len(keypoints) else task
