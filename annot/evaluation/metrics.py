"""The COCO metrics, computed by hotcoco."""

import warnings
from dataclasses import dataclass

import hotcoco
import numpy as np

from annot.arrays import Floats, Ints
from annot.converters.parsing.values import is_integer_id
from annot.evaluation.alignment import AlignedDatasets
from annot.schema.box_formats import BoxFormat, box_areas
from annot.schema.classes import class_counts
from annot.schema.dataset import Dataset

MAX_DETECTIONS = 100
"""COCO counts this many predictions for each image and class."""
# Places along the axes of COCO's arrays: its IoU thresholds run from 0.5 in steps of 0.05, its
# sizes are all, small, medium and large, and its caps on detections rise.
_IOU_50, _IOU_75 = 0, 5
ALL_SIZES = 0
_SIZES = {"s": 1, "m": 2, "l": 3}
HIGHEST_CAP = -1


@dataclass(frozen=True)
class ClassMetrics:
    """A metric is None for a class with no true box."""

    name: str
    boxes: int
    AP: float | None
    AP50: float | None
    AP75: float | None
    AR100: float | None


def coco_metrics(aligned: AlignedDatasets) -> tuple[dict[str, float], list[ClassMetrics]]:
    """The twelve metrics, with -1 for a size that has no true box, and those of each class.

    Where `MAX_DETECTIONS` cuts predictions off, `AP_uncapped` is the AP of all of them.
    """
    precision, recall = _precision_and_recall(aligned, MAX_DETECTIONS)
    metrics = average_precisions(precision[..., ALL_SIZES, HIGHEST_CAP])
    for letter, size in _SIZES.items():
        metrics[f"AP{letter}"] = _mean(precision[..., size, HIGHEST_CAP])
    for index, cap in enumerate(_caps(MAX_DETECTIONS)):
        metrics[f"AR{cap}"] = _mean(recall[..., ALL_SIZES, index])
    for letter, size in _SIZES.items():
        metrics[f"AR{letter}"] = _mean(recall[..., size, HIGHEST_CAP])
    if (needed_cap := _cap_that_keeps_all(aligned.predictions)) > MAX_DETECTIONS:
        uncapped, _ = _precision_and_recall(aligned, needed_cap)
        metrics["AP_uncapped"] = _mean(uncapped[..., ALL_SIZES, HIGHEST_CAP])
    classes = _class_metrics(
        aligned.truth, precision[..., ALL_SIZES, HIGHEST_CAP], recall[..., ALL_SIZES, HIGHEST_CAP]
    )
    return metrics, classes


def _class_metrics(truth: Dataset, precision: Floats, recall: Floats) -> list[ClassMetrics]:
    classes = []
    for row, (name, boxes) in enumerate(zip(truth.class_names, class_counts(truth).tolist())):
        values = average_precisions(precision[..., row]) | {"AR100": _mean(recall[..., row])}
        defined = {key: value if value >= 0 else None for key, value in values.items()}
        classes.append(ClassMetrics(name, boxes, **defined))
    return classes


def _caps(highest: int) -> list[int]:
    return [1, 10, highest]


def _cap_that_keeps_all(predictions: Dataset) -> int:
    """The highest number of predictions for one image and class, or COCO's cap if that is more."""
    on_full_image = (np.diff(predictions.offsets) > MAX_DETECTIONS)[predictions.image_ids]
    groups = predictions.image_ids * len(predictions.categories) + predictions.category_ids
    _, counts = np.unique(groups[on_full_image], return_counts=True)
    return int(counts.max(initial=MAX_DETECTIONS))


def average_precisions(precision: Floats) -> dict[str, float]:
    """From precision by IoU, recall level and class."""
    return {
        "AP": _mean(precision),
        "AP50": _mean(precision[_IOU_50]),
        "AP75": _mean(precision[_IOU_75]),
    }


def object_areas(dataset: Dataset) -> Floats:
    """The stated area, such as a mask's, else the box's."""
    areas = dataset.annotations["area"].to_numpy()
    return np.where(np.isnan(areas), box_areas(dataset.boxes(BoxFormat.XYXY)), areas)


def _mean(values: Floats) -> float:
    """COCO writes -1 for a value that is undefined."""
    defined = values[values > -1]
    return float(defined.mean()) if defined.size else -1.0


def image_numbers(truth: Dataset) -> Ints:
    """Each image's rank by its source id, from 1: pycocotools breaks ties in score that way."""
    ids = truth.images["source_id"].fill_null("").to_pylist()
    keys = list(map(int, ids)) if all(map(is_integer_id, ids)) else ids
    return np.asarray(np.argsort(np.argsort(keys, kind="stable")) + 1)


def evaluator_for(aligned: AlignedDatasets, cap: int = MAX_DETECTIONS) -> hotcoco.COCOeval:
    truth, predictions = aligned.truth, aligned.predictions
    numbers = image_numbers(truth)
    coco_truth = hotcoco.COCO.from_arrays(
        [{"id": row + 1, "width": 1, "height": 1} for row in range(len(truth))],
        [{"id": row + 1, "name": name} for row, name in enumerate(truth.class_names)],
        numbers[truth.image_ids],
        truth.category_ids + 1,
        truth.boxes(BoxFormat.XYWH),
        area=object_areas(truth),
        iscrowd=truth.has("crowd"),
    )
    results = np.column_stack(
        [
            numbers[predictions.image_ids],
            predictions.boxes(BoxFormat.XYWH),
            predictions.annotations["score"],
            predictions.category_ids + 1,
        ]
    )
    evaluator = hotcoco.COCOeval(coco_truth, coco_truth.load_res(results), "bbox")
    evaluator.params.max_dets = _caps(cap)
    with warnings.catch_warnings(action="ignore"):  # hotcoco warns of a cap other than COCO's
        evaluator.evaluate()
    return evaluator


def _precision_and_recall(aligned: AlignedDatasets, cap: int) -> tuple[Floats, Floats]:
    """Precision by IoU, recall level, class, size and cap; recall by IoU, class, size and cap."""
    evaluator = evaluator_for(aligned, cap)
    evaluator.accumulate()
    result = evaluator.eval or {}
    return np.asarray(result["precision"]), np.asarray(result["recall"])
