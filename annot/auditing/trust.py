"""How far to trust a model, learnt from the data itself by three small logistic regressions.

Each starts from prior weights, so that it also serves for a handful of boxes. The priors say which
way a feature is expected to point, and a large dataset overrules them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from annot.arrays import Floats, Ints, Mask
from annot.evaluation.result import Evaluation
from annot.evaluation.verdicts import Verdict
from annot.matching import dataset_overlaps
from annot.schema.box_formats import BoxFormat, box_areas
from annot.schema.dataset import Dataset

TIGHT_IOU = 0.7
"""The IoU from which a label and its prediction agree on where the object is."""

# L2 penalties, which pull the weights towards their priors and each class's offset towards 0.
_WEIGHT_PENALTY = 2.0
_CLASS_PENALTY = 2.0
# Newton's method. A limit on each step keeps it from overshooting.
_MAX_ITERATIONS = 25
_MAX_STEP = 1
_CONVERGED_STEP = 1e-6
# Limits that keep exponentials and logarithms finite.
_MAX_LOG_ODDS = 30
_MIN_SCORE, _MAX_SCORE = 1e-3, 1 - 1e-4
_MIN_RELATIVE_SIDE = 0.005
# Features are centred on a typical value, and scaled so that one penalty suits all their weights.
_TYPICAL_RELATIVE_SIDE = 0.1
_TYPICAL_BOXES_PER_IMAGE = 4
_IOU_SCALE = 4
# Stands in for the area of an image whose size is unknown.
_DEFAULT_IMAGE_AREA = 640 * 480


class Feature(NamedTuple):
    values: Floats
    prior_weight: float


def log_odds_of_a_label(evaluation: Evaluation) -> Floats:
    """For each prediction, the log odds that one like it agrees with a label."""
    predictions = evaluation.aligned.predictions
    scores = predictions.scores
    overlaps = dataset_overlaps(predictions, predictions)
    beaten = overlaps.only(scores[overlaps.second] > scores[overlaps.first])
    iou_with_better = max_per_row(beaten.first, beaten.ious, len(scores))
    clipped = scores.clip(_MIN_SCORE, _MAX_SCORE)
    features = [
        Feature(np.log(clipped / (1 - clipped)), prior_weight=0.8),
        Feature(_log_size(predictions), prior_weight=0),
        Feature(_IOU_SCALE * iou_with_better, prior_weight=-0.7),
    ]
    correct = evaluation.predicted.verdicts == Verdict.CORRECT
    return fit_log_odds(features, predictions.category_ids, correct, prior_intercept=0)


def log_odds_of_detection(truth: Dataset, detected: Mask) -> Floats:
    """For each true box, the log odds that the model detects one like it."""
    overlaps = dataset_overlaps(truth, truth)
    neighbours = overlaps.only(overlaps.first != overlaps.second)
    iou_with_neighbour = max_per_row(neighbours.first, neighbours.ious, len(detected))
    boxes_on_image = np.diff(truth.offsets)[truth.image_ids]
    features = [
        Feature(_log_size(truth), prior_weight=0.7),
        Feature(_IOU_SCALE * iou_with_neighbour, prior_weight=0),
        Feature(np.log(boxes_on_image / _TYPICAL_BOXES_PER_IMAGE), prior_weight=0),
        Feature(truth.has("difficult").astype(np.float64), prior_weight=-1),
    ]
    return fit_log_odds(features, truth.category_ids, detected, prior_intercept=2)


def log_odds_of_tight_fit(predictions: Dataset, trust: Floats, rows: Ints, ious: Floats) -> Floats:
    """For these correct predictions, the log odds that one like it reaches `TIGHT_IOU`.

    `trust` is `log_odds_of_a_label`, and `ious` has the IoU of each of the rows with its label.
    """
    features = [
        Feature(trust[rows], prior_weight=0.4),
        Feature(_log_size(predictions)[rows], prior_weight=0.4),
    ]
    classes = predictions.category_ids[rows]
    return fit_log_odds(features, classes, ious >= TIGHT_IOU, prior_intercept=1)


def _log_size(dataset: Dataset) -> Floats:
    """From the side of each box as a share of its image's side."""
    image_areas = np.nan_to_num(dataset.sizes_wh.prod(axis=1), nan=_DEFAULT_IMAGE_AREA)
    sides = np.sqrt(box_areas(dataset.boxes(BoxFormat.XYXY)) / image_areas[dataset.image_ids])
    return np.asarray(np.log(sides.clip(_MIN_RELATIVE_SIDE, 1) / _TYPICAL_RELATIVE_SIDE))


def max_per_row(rows: Ints, values: Floats, count: int) -> Floats:
    """For each of `count` rows, the highest of the values that belong to it, or 0."""
    result = np.zeros(count)
    np.maximum.at(result, rows, values)
    return result


def sigmoid(log_odds: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-log_odds.clip(-_MAX_LOG_ODDS, _MAX_LOG_ODDS))))


def fit_log_odds(
    features: Sequence[Feature], classes: Ints, outcomes: Mask, prior_intercept: float
) -> Floats:
    """The log odds of each row's outcome, from its features and its class."""
    design = np.stack([np.ones(len(outcomes)), *(each.values for each in features)]).T
    prior = np.array([prior_intercept, *(each.prior_weight for each in features)])
    weights = prior
    for _ in range(_MAX_ITERATIONS):
        probabilities = sigmoid(design @ weights)
        variances = probabilities * (1 - probabilities)
        gradient = design.T @ (outcomes - probabilities) - _WEIGHT_PENALTY * (weights - prior)
        hessian = (design.T * variances) @ design + _WEIGHT_PENALTY * np.eye(len(prior))
        step = np.linalg.solve(hessian, gradient).clip(-_MAX_STEP, _MAX_STEP)
        weights = weights + step
        if np.abs(step).max() < _CONVERGED_STEP:
            break
    log_odds = design @ weights
    return np.asarray(log_odds + _class_offsets(sigmoid(log_odds), classes, outcomes))


def _class_offsets(probabilities: Floats, classes: Ints, outcomes: Mask) -> Floats:
    """For each row, one Newton step on the other rows of its class.

    The row itself is left out: otherwise a class with one box would explain away that box's fault.
    """
    residuals = outcomes - probabilities
    variances = probabilities * (1 - probabilities)
    gradients = np.bincount(classes, residuals)[classes] - residuals
    hessians = np.bincount(classes, variances)[classes] - variances + _CLASS_PENALTY
    return np.asarray(gradients / hessians)
