"""From a model's output to a dataset of predictions."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from annot.evaluation.pairing import pair
from annot.evaluation.result import Evaluation
from annot.schema import tables
from annot.schema.box_formats import BoxFormat, convert_boxes
from annot.schema.dataset import Dataset
from annot.trainers.data.batches import targets_of
from annot.trainers.models.base import Card, Detector, Found

USUAL_THRESHOLD = 0.3
SCORE_FLOOR = 0.001
"""Metrics need nearly every prediction; below this they no longer change."""


def as_dataset(images: Dataset, found: Sequence[Found], card: Card, threshold: float) -> Dataset:
    """The detections on these images, clipped to them. Unused slots of a class list are left out."""
    names = list(dict.fromkeys(name for name in card.classes if name != "N/A"))
    rows = np.array([names.index(name) if name in names else -1 for name in card.classes] + [-1])
    boxes, labels, scores = (torch.cat(column).numpy() for column in zip(*found))
    owners = np.repeat(np.arange(len(found)), [len(each.scores) for each in found])
    categories = rows[np.minimum(labels, len(card.classes))]
    keep = (scores >= threshold) & (categories >= 0) & np.isfinite(boxes).all(axis=1)
    corners = np.sort(boxes[keep].clip(0, 1).reshape(-1, 2, 2), axis=1).reshape(-1, 4)
    xyxy = convert_boxes(
        corners, BoxFormat.XYXY_NORMALIZED, BoxFormat.XYXY, images.sizes_wh[owners[keep]]
    )
    annotations = {
        "image_id": owners[keep],
        "category_id": categories[keep],
        "score": scores[keep].astype(np.float64),
    }
    ids = [card.class_ids[card.classes.index(name)] for name in names]
    return Dataset(
        tables.with_columns(images.images, labelled=None, extras=None, label_file=None),
        tables.build_table(tables.ANNOTATIONS, annotations | dict(zip(tables.CORNERS, xyxy.T))),
        tables.build_table(tables.CATEGORIES, {"name": names, "source_id": ids}),
        replace(images.manifest, extras={}),
        format=images.format,
    )


def scored(
    truth: Dataset, found: Sequence[Found], detector: Detector
) -> tuple[Evaluation, dict[str, float]]:
    """Scores are against the dataset itself, never against the targets that training made of it."""
    predictions = as_dataset(truth, found, detector.card, SCORE_FLOOR)
    evaluation = Evaluation(pair(truth, predictions))
    return evaluation, evaluation.metrics | detector.extra_metrics(found, targets_of(truth))
