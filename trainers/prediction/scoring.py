"""From a model's detections to a dataset of predictions, and to its metrics."""

from collections.abc import Sequence

import numpy as np
import torch

from annot.evaluation.alignment import align_datasets
from annot.evaluation.result import Evaluation
from annot.schema import tables
from annot.schema.authors import predictions_on
from annot.schema.box_formats import BoxFormat, convert_boxes
from annot.schema.dataset import Dataset
from annot.trainers.data.batches import targets_of
from annot.trainers.models.base import Detections, Detector
from annot.trainers.models.info import SCORE_FLOOR, ModelInfo

# What a checkpoint calls a class number that it does not use.
_UNUSED_CLASS = "N/A"
_NO_CATEGORY = -1


def as_dataset(
    images: Dataset, detections: Sequence[Detections], info: ModelInfo, threshold: float
) -> Dataset:
    """The detections on these images, clipped to them. Unused slots of a class list are left out."""
    boxes = torch.cat([each.boxes for each in detections]).numpy()
    labels = torch.cat([each.labels for each in detections]).numpy()
    scores = torch.cat([each.scores for each in detections]).numpy()
    image_ids = np.repeat(np.arange(len(detections)), [len(each.scores) for each in detections])

    names = list(dict.fromkeys(name for name in info.classes if name != _UNUSED_CLASS))
    category_of_label = [names.index(n) if n in names else _NO_CATEGORY for n in info.classes]
    category_of_label.append(_NO_CATEGORY)  # for any label past the end of the list
    category_ids = np.take(category_of_label, labels, mode="clip")

    keep = (scores >= threshold) & (category_ids != _NO_CATEGORY) & np.isfinite(boxes).all(axis=1)
    corners = np.sort(boxes[keep].clip(0, 1).reshape(-1, 2, 2), axis=1).reshape(-1, 4)
    xyxy = convert_boxes(
        corners, BoxFormat.XYXY_NORMALIZED, BoxFormat.XYXY, images.sizes_wh[image_ids[keep]]
    )
    annotations = {
        "image_id": image_ids[keep],
        "category_id": category_ids[keep],
        "score": scores[keep].astype(np.float64),
    }
    source_ids = [info.class_ids[info.classes.index(name)] for name in names]
    categories = tables.build_table(tables.CATEGORIES, {"name": names, "source_id": source_ids})
    return predictions_on(images, annotations | dict(zip(tables.CORNERS, xyxy.T)), categories)


def score_detections(
    truth: Dataset, detections: Sequence[Detections], detector: Detector
) -> tuple[Evaluation, dict[str, float]]:
    """The evaluation, and its metrics together with the model's own.

    It is against the dataset itself, never against the targets that training made of it.
    """
    predictions = as_dataset(truth, detections, detector.info, SCORE_FLOOR)
    evaluation = Evaluation(align_datasets(truth, predictions))
    return evaluation, evaluation.metrics | detector.own_metrics(detections, targets_of(truth))
