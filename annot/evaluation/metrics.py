"""The COCO metrics, computed by hotcoco."""

import warnings
from dataclasses import dataclass
from typing import Any

import hotcoco
import numpy as np

from annot.arrays import Floats, Ints
from annot.converters.parsing.values import is_integer
from annot.evaluation.pairing import Pair
from annot.schema.box_formats import BoxFormat, box_areas
from annot.schema.classes import class_counts
from annot.schema.dataset import Dataset

CAP = 100


@dataclass(frozen=True)
class ClassMetrics:
    """A metric is None for a class with no true box."""

    name: str
    boxes: int
    AP: float | None
    AP50: float | None
    AP75: float | None
    AR100: float | None


def coco_metrics(paired: Pair) -> tuple[dict[str, float], list[ClassMetrics]]:
    """The twelve metrics, with -1 for a size that has no true box, and those of each class.

    COCO counts 100 predictions for each image and class. Where there are more, `AP_uncapped`
    is the AP of all of them.
    """
    precision, recall = _accumulated(paired, CAP)
    metrics = {
        **average_precisions(precision[..., 0, -1]),
        **{f"AP{size}": _mean(precision[..., index, -1]) for index, size in enumerate("sml", 1)},
        **{f"AR{most}": _mean(recall[..., 0, index]) for index, most in enumerate((1, 10, CAP))},
        **{f"AR{size}": _mean(recall[..., index, -1]) for index, size in enumerate("sml", 1)},
    }
    predictions = paired.predictions
    crowded = (np.diff(predictions.offsets) > CAP)[predictions.image_ids]
    groups = (predictions.image_ids * len(predictions.categories) + predictions.category_ids)[
        crowded
    ]
    if (most := int(np.unique(groups, return_counts=True)[1].max(initial=0))) > CAP:
        metrics["AP_uncapped"] = _mean(_accumulated(paired, most)[0][..., 0, -1])
    classes = []
    for index, (name, count) in enumerate(
        zip(paired.truth.class_names, class_counts(paired.truth))
    ):
        curves = precision[:, :, index, 0, -1]
        values = map(_mean, (curves, curves[0], curves[5], recall[:, index, 0, -1]))
        classes.append(ClassMetrics(name, int(count), *(None if v < 0 else v for v in values)))
    return metrics, classes


def average_precisions(precision: Any) -> dict[str, float]:
    """From precision by IoU, recall level and class."""
    return {"AP": _mean(precision), "AP50": _mean(precision[0]), "AP75": _mean(precision[5])}


def object_areas(dataset: Dataset) -> Floats:
    """The stated area, such as a mask's, else the box's."""
    areas = dataset.annotations["area"].to_numpy()
    return np.where(np.isnan(areas), box_areas(dataset.boxes(BoxFormat.XYXY)), areas)


def _mean(values: Any) -> float:
    defined = values[values > -1]
    return float(defined.mean()) if defined.size else -1.0


def image_numbers(truth: Dataset) -> Ints:
    """Each image's rank by its source id, from 1: pycocotools breaks ties in score that way."""
    ids = truth.images["source_id"].fill_null("").to_pylist()
    keys = list(map(int, ids)) if all(map(is_integer, ids)) else ids
    return np.argsort(np.argsort(keys, kind="stable")) + 1


def evaluator_for(paired: Pair, cap: int = CAP) -> hotcoco.COCOeval:
    truth, predictions = paired.truth, paired.predictions
    numbers = image_numbers(truth)
    known = hotcoco.COCO.from_arrays(
        [{"id": row + 1, "width": 1, "height": 1} for row in range(len(truth))],
        [{"id": row + 1, "name": name} for row, name in enumerate(truth.class_names)],
        numbers[truth.image_ids],
        truth.category_ids + 1,
        truth.boxes(BoxFormat.XYWH),
        area=object_areas(truth),
        iscrowd=truth.has("crowd"),
    )
    columns = (
        numbers[predictions.image_ids],
        predictions.boxes(BoxFormat.XYWH),
        predictions.annotations["score"],
    )
    found = known.load_res(np.column_stack([*columns, predictions.category_ids + 1]))
    evaluator = hotcoco.COCOeval(known, found, "bbox")
    evaluator.params.max_dets = [1, 10, cap]
    with warnings.catch_warnings(action="ignore"):  # of the raised cap
        evaluator.evaluate()
    return evaluator


def _accumulated(paired: Pair, cap: int) -> tuple[Any, Any]:
    """Precision by IoU, recall level, class, size and cap; recall by IoU, class, size and cap."""
    evaluator = evaluator_for(paired, cap)
    evaluator.accumulate()
    result = evaluator.eval or {}
    return np.asarray(result["precision"]), np.asarray(result["recall"])
