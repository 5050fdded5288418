"""Two models on the same images."""

from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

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
class ClassChange:
    """Each `change` is this model's value minus the other's."""

    AP: float
    AP_change: float
    mistakes: int
    mistakes_change: int


@dataclass(frozen=True)
class Comparison:
    """`better` and `worse` give, for each image, how many mistakes fewer or more it has.

    `classes` has those that changed, the most changed first. `other` is the other model's evaluation.
    """

    metrics: dict[str, MetricChange]
    better: dict[str, int]
    worse: dict[str, int]
    classes: dict[str, ClassChange]
    model: str
    other_model: str
    other: Evaluation = field(repr=False, compare=False)

    @property
    def conclusion(self) -> str:
        """Which model is better by AP, in a sentence."""
        ap = self.metrics["AP"]
        if not ap.change:
            return f"{self.model} and {self.other_model} have the same AP."
        first, second = (self.model, self.other_model)[:: 1 if ap.change > 0 else -1]
        lead = f"{abs(ap.change):.3f} AP"
        if ap.low > 0 or ap.high < 0:
            return f"{first} is better than {second}, by {lead}."
        return f"{first} is ahead of {second} by {lead}, which may be chance with these images."

    def to_dict(self) -> dict[str, Any]:
        return {
            "model": self.other_model,
            "conclusion": self.conclusion,
            "metrics": {name: asdict(each) for name, each in self.metrics.items()},
            "classes": {name: asdict(each) for name, each in self.classes.items()},
            "better": self.better,
            "worse": self.worse,
        }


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
    model, other_model = evaluation.inputs.model, other.inputs.model
    if model == other_model:
        model, other_model = f"{model} (first)", f"{model} (second)"
    return Comparison(
        _metric_changes(evaluation, other),
        better={paths[row]: int(avoided[row]) for row in largest_first if avoided[row] > 0},
        worse={paths[row]: int(-avoided[row]) for row in largest_first if avoided[row] < 0},
        classes=_class_changes(evaluation, other),
        model=model,
        other_model=other_model,
        other=other,
    )


def _class_changes(evaluation: Evaluation, other: Evaluation) -> dict[str, ClassChange]:
    """Of the classes that have a true box. Those stand in the same rows for both models."""
    changes = {}
    for row, (own, others) in enumerate(zip(evaluation.classes, other.classes)):
        if own.AP is None or others.AP is None:
            continue
        mistakes, before = (sum(each.class_errors[row].values()) for each in (evaluation, other))
        if (own.AP, mistakes) != (others.AP, before):
            changes[own.name] = ClassChange(own.AP, own.AP - others.AP, mistakes, mistakes - before)
    return dict(sorted(changes.items(), key=lambda item: -abs(item[1].AP_change)))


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
