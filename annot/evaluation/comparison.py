"""Two models on the same images."""

from dataclasses import dataclass

import hotcoco
import numpy as np

from annot.errors import DataError
from annot.evaluation.metrics import evaluator_for
from annot.evaluation.pairing import Pair
from annot.evaluation.result import Evaluation
from annot.findings import counted, listed
from annot.logs import logger

_RESAMPLES = 400
_SHOWN = ("AP", "AP50", "AP75", "AR100")


@dataclass(frozen=True)
class Change:
    """This model's value less the other's, with its 95% bootstrap interval over images."""

    other: float
    change: float
    low: float
    high: float


@dataclass(frozen=True)
class Comparison:
    """`better` and `worse` give, for each image, how many mistakes fewer or more it has."""

    metrics: dict[str, Change]
    better: dict[str, int]
    worse: dict[str, int]


def compare(evaluation: Evaluation, other: Evaluation) -> Comparison:
    mine, theirs = evaluation.paired.truth, other.paired.truth
    if not mine.images.select(["path", "split"]).equals(theirs.images.select(["path", "split"])):
        raise DataError(
            f"The two models predict on different images ({', '.join(evaluation.splits)}; "
            f"{', '.join(other.splits)}). Choose a split of both with --split."
        )
    _check_same_coverage(evaluation.paired, other.paired)
    # Classes that only one model has have no true box, and count in no metric.
    known = np.bincount(mine.category_ids).size
    base, new = [
        evaluator_for(
            each.paired.with_classes(np.arange(len(each.paired.truth.categories)) < known)
        )
        for each in (other, evaluation)
    ]
    intervals = hotcoco.compare(base, new, n_bootstrap=_RESAMPLES, seed=0)["ci"]
    changes = {
        name: Change(
            other.metrics[name],
            evaluation.metrics[name] - other.metrics[name],
            intervals[name]["lower"],
            intervals[name]["upper"],
        )
        for name in _SHOWN
    }
    gained, paths = (
        other.mistakes_per_image() - evaluation.mistakes_per_image(),
        mine.images["path"].to_pylist(),
    )
    ranked = np.argsort(-np.abs(gained), kind="stable").tolist()
    better, worse = (
        {paths[row]: abs(int(gained[row])) for row in ranked if gained[row] * sign > 0}
        for sign in (1, -1)
    )
    return Comparison(changes, better, worse)


def _check_same_coverage(first: Pair, second: Pair) -> None:
    """A model that was never run on an image would lose there without having made a mistake."""
    paths, offsets = first.truth.images["path"].to_pylist(), first.truth.offsets
    everything = set(range(len(paths)))
    covered = [everything - each.unpredicted for each in (first, second)]
    disjoint = all(covered) and not covered[0] & covered[1]
    for word, paired, other in (("first", first, second), ("second", second, first)):
        rows = sorted(paired.unpredicted - other.unpredicted)
        lacking = [paths[row] for row in rows if offsets[row + 1] > offsets[row]]
        if not lacking:
            continue
        gap = (
            f"the {word} has no predictions for {counted(len(lacking), 'image')} "
            f"that the other has them for ({listed(lacking)})"
        )
        if disjoint or paired.predicted_images is not None:
            raise DataError(
                f"The two models predict on different images: {gap}. Predict the same ones with both."
            )
        logger.warning("Of the two models, %s. It is taken to have found nothing there", gap)
