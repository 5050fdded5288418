"""The metrics of what a model found on a split."""

from collections.abc import Sequence

import torch

from annot.evaluation.alignment import align_datasets
from annot.evaluation.result import Evaluation
from annot.schema.dataset import Dataset
from annot.trainers.data.batches import targets_of
from annot.trainers.models.base import Detections, Detector
from annot.trainers.models.info import SCORE_FLOOR
from annot.trainers.prediction.datasets import as_dataset
from annot.trainers.prediction.found import Found


def score_detections(
    truth: Dataset, found: Sequence[Found], detector: Detector
) -> tuple[Evaluation, dict[str, float]]:
    """The evaluation, and its metrics together with the model's own.

    It is against the dataset itself, never against the targets that training made of it.
    """
    predictions = as_dataset(truth, found, detector.info, SCORE_FLOOR)
    evaluation = Evaluation(align_datasets(truth, predictions))
    detections = [Detections(*map(torch.from_numpy, each)) for each in found]
    return evaluation, evaluation.metrics | detector.own_metrics(detections, targets_of(truth))
