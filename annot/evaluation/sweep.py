"""What becomes of each box as the threshold rises through a list of stops."""

from typing import NamedTuple

import numpy as np

from annot.arrays import Floats, Ints
from annot.evaluation.result import Evaluation
from annot.evaluation.verdicts import Verdict, judge_truth


class Sweep(NamedTuple):
    """All values are indexes of stops. The number of stops stands for never.

    A prediction counts before `dropped_from`. From `leads_from` on, no better prediction is left for
    its true box, which so shares its verdict. A true box is missed from `missed_from` on.
    """

    dropped_from: Ints
    leads_from: Ints
    missed_from: Ints


def sweep(evaluation: Evaluation, stops: Floats) -> Sweep:
    aligned, predicted = evaluation.aligned, evaluation.predicted
    dropped_from = np.searchsorted(stops, aligned.predictions.scores, "right")
    leads_from = np.full(len(dropped_from), len(stops))
    missed_from = np.zeros(len(aligned.truth.annotations), np.int64)
    for verdict in (Verdict.CORRECT, Verdict.WRONG_CLASS, Verdict.BADLY_PLACED):
        best = judge_truth(aligned, predicted, predicted.verdicts == verdict)
        rows = np.flatnonzero(best.verdicts == verdict)
        leaders = best.partners[rows]
        leads_from[leaders] = missed_from[rows]
        missed_from[rows] = np.maximum(missed_from[rows], dropped_from[leaders])
    missed_from[aligned.truth.has("crowd")] = len(stops)
    return Sweep(dropped_from, leads_from, missed_from)


def outcome_counts(evaluation: Evaluation, swept: Sweep, stop_count: int) -> list[list[int]]:
    """How many boxes fare alike. Every count at every stop can be added up from these rows.

    A row has a verdict, the true and the predicted class, `leads_from` or `missed_from`,
    `dropped_from`, and the count. The number of classes stands for no class.
    """
    truth, predictions = evaluation.aligned.truth, evaluation.aligned.predictions
    verdicts, partners = evaluation.predicted.verdicts, evaluation.predicted.partners
    none = len(truth.categories)
    rows = np.flatnonzero((swept.dropped_from > 0) & (verdicts != Verdict.IGNORED))
    names_truth = (swept.leads_from[rows] < stop_count) | (verdicts[rows] == Verdict.WRONG_CLASS)
    true_classes = np.append(truth.category_ids, none)[np.where(names_truth, partners[rows], -1)]
    shape = (len(Verdict), none + 1, none + 1, stop_count + 1, stop_count + 1)
    of_predictions = (
        verdicts[rows],
        true_classes,
        predictions.category_ids[rows],
        swept.leads_from[rows],
        swept.dropped_from[rows],
    )
    objects = ~truth.has("crowd")
    of_truth = (
        Verdict.MISSED,
        truth.category_ids[objects],
        none,
        swept.missed_from[objects],
        stop_count,
    )
    keys = [np.ravel_multi_index(each, shape) for each in (of_predictions, of_truth)]
    distinct, counts = np.unique(np.concatenate(keys), return_counts=True)
    return list(np.column_stack([*np.unravel_index(distinct, shape), counts]).tolist())
