"""Comparing two evaluations or runs."""

import os
from typing import cast

from annot.evaluation.api import as_evaluation, evaluate
from annot.evaluation.model_comparison import Comparison, compare_evaluations
from annot.evaluation.result import Evaluation
from annot.runs import Run


def compare(
    evaluation: Evaluation | Run | str | os.PathLike[str],
    other: Evaluation | Run | str | os.PathLike[str],
) -> Comparison:
    """How a model differs from another on the same images.

    Each is an evaluation, a run or a run's folder. Two runs are both scored on the first's labels.
    """
    if isinstance(evaluation, Evaluation) or isinstance(other, Evaluation):
        return compare_evaluations(as_evaluation(evaluation), as_evaluation(other))
    return cast(Comparison, evaluate(evaluation, against=other).comparison)
