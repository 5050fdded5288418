"""Two models on the same images."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import hotcoco
import numpy as np

from annot.errors import DataError
from annot.evaluation.alignment import AlignedDatasets
from annot.evaluation.metrics import evaluator_for
from annot.findings import count_text, list_text
from annot.logs import logger

if TYPE_CHECKING:
    from annot.evaluation.result import Evaluation

_BOOTSTRAP_RESAMPLES = 400
_COMPARED_METRICS = ("AP", "AP50", "AP75", "AR100")


@dataclass(frozen=True)
class MetricChange:
    """`change` is this model's value minus the other's, with a 95% bootstrap interval over images."""

    other: float
    change: float
    low: float
    high: float


@dataclass(frozen=True)
class Comparison:
    """`better` and `worse` give, for each image, how many mistakes fewer or more it has."""

    metrics: dict[str, MetricChange]
    better: dict[str, int]
    worse: dict[str, int]


def compare_evaluations(evaluation: Evaluation, other: Evaluation) -> Comparison:
    images = evaluation.aligned.truth.images.select(["path", "split"])
    if not images.equals(other.aligned.truth.images.select(["path", "split"])):
        raise DataError(
            f"The two models predict on different images ({', '.join(evaluation.splits)}; "
            f"{', '.join(other.splits)}). Choose a split of both with --split."
        )
    _check_same_coverage(evaluation.aligned, other.aligned)
    paths = images["path"].to_pylist()
    avoided = other.mistakes_per_image() - evaluation.mistakes_per_image()
    largest_first = np.argsort(-np.abs(avoided), kind="stable").tolist()
    return Comparison(
        _metric_changes(evaluation, other),
        better={paths[row]: int(avoided[row]) for row in largest_first if avoided[row] > 0},
        worse={paths[row]: int(-avoided[row]) for row in largest_first if avoided[row] < 0},
    )


def _metric_changes(evaluation: Evaluation, other: Evaluation) -> dict[str, MetricChange]:
    # Classes that only one model has come last. They have no true box, and count in no metric.
    class_count = np.bincount(evaluation.aligned.truth.category_ids).size

    def evaluator(aligned: AlignedDatasets) -> hotcoco.COCOeval:
        shared_classes = np.arange(len(aligned.truth.categories)) < class_count
        return evaluator_for(aligned.with_classes(shared_classes))

    intervals = hotcoco.compare(
        evaluator(other.aligned),
        evaluator(evaluation.aligned),
        n_bootstrap=_BOOTSTRAP_RESAMPLES,
        seed=0,
    )["ci"]
    return {
        name: MetricChange(
            other=other.metrics[name],
            change=evaluation.metrics[name] - other.metrics[name],
            low=intervals[name]["lower"],
            high=intervals[name]["upper"],
        )
        for name in _COMPARED_METRICS
    }


def _check_same_coverage(first: AlignedDatasets, second: AlignedDatasets) -> None:
    """A model that was never run on an image would lose there without having made a mistake."""
    paths = first.truth.images["path"].to_pylist()
    has_objects = np.diff(first.truth.offsets) > 0
    in_first = set(range(len(paths))) - first.unpredicted
    in_second = set(range(len(paths))) - second.unpredicted
    disjoint = in_first and in_second and in_first.isdisjoint(in_second)
    for ordinal, aligned, missing in (
        ("first", first, in_second - in_first),
        ("second", second, in_first - in_second),
    ):
        lacking = [paths[row] for row in sorted(missing) if has_objects[row]]
        if not lacking:
            continue
        gap = (
            f"the {ordinal} has no predictions for {count_text(len(lacking), 'image')} "
            f"that the other has them for ({list_text(lacking)})"
        )
        if disjoint or aligned.predicted_images is not None:
            raise DataError(
                f"The two models predict on different images: {gap}. Predict the same ones with both."
            )
        logger.warning("Of the two models, %s. It is taken to have found nothing there", gap)
