"""One verdict for every box, by the error types of TIDE (Bolya et al., 2020)."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from annot.arrays import Floats, Ints, Mask
from annot.evaluation.pairing import Pair
from annot.matching import BACKGROUND_IOU, MATCH_IOU, Overlaps


class Verdict(IntEnum):
    CORRECT = 0
    WRONG_CLASS = 1
    BADLY_PLACED = 2
    BOTH = 3
    DUPLICATE = 4
    BACKGROUND = 5
    MISSED = 6
    IGNORED = 7
    """A crowd region, or a prediction inside one."""

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")


MISTAKES = tuple(v for v in Verdict if v not in (Verdict.CORRECT, Verdict.IGNORED))


@dataclass(frozen=True)
class Side:
    """For each box: its verdict, its partner's row on the other side or -1, and their IoU."""

    verdicts: Ints
    partners: Ints
    ious: Floats


def judge_predictions(paired: Pair, overlaps: Overlaps) -> Side:
    """Predictions claim true boxes in order of score, so no verdict depends on a lower one."""
    truth, predictions = paired.truth, paired.predictions
    mine, theirs, ious = overlaps
    same = predictions.category_ids[mine] == truth.category_ids[theirs]
    crowd = truth.has("crowd")[theirs]
    count = len(predictions.annotations)
    side = Side(np.full(count, Verdict.BACKGROUND.value), np.full(count, -1), np.zeros(count))

    def mark(verdict: Verdict, pairs: Mask) -> None:
        best = overlaps.best_of_mine(pairs)
        side.verdicts[mine[best]], side.partners[mine[best]] = verdict, theirs[best]
        side.ious[mine[best]] = ious[best]

    # Each line overrules those above it.
    near = ious >= MATCH_IOU
    mark(Verdict.BOTH, ~crowd & (ious > BACKGROUND_IOU))
    mark(Verdict.DUPLICATE, ~crowd & same & near)
    mark(Verdict.WRONG_CLASS, ~crowd & ~same & near)
    fitting = np.flatnonzero(~crowd & same & near)
    mark(
        Verdict.BADLY_PLACED,
        ~crowd & same & (np.bincount(mine[fitting], minlength=count) == 0)[mine],
    )
    mark(Verdict.IGNORED, crowd & same & near)
    keys = -theirs[fitting], -ious[fitting], mine[fitting], -predictions.scores[mine[fitting]]
    won = np.zeros(len(mine), bool)
    won[overlaps.greedy(fitting[np.lexsort(keys)])] = True
    mark(Verdict.CORRECT, won)
    return side


def judge_truth(paired: Pair, predicted: Side, counted: Mask) -> Side:
    """A true box shares the verdict of the best counted prediction that is aimed at it."""
    count = len(paired.truth.annotations)
    side = Side(np.full(count, Verdict.MISSED.value), np.full(count, -1), np.zeros(count))
    scores = paired.predictions.scores
    for verdict in (Verdict.BADLY_PLACED, Verdict.WRONG_CLASS, Verdict.CORRECT):
        rows = np.flatnonzero(counted & (predicted.verdicts == verdict))
        best = np.zeros(count)
        np.maximum.at(best, predicted.partners[rows], scores[rows])
        rows = rows[scores[rows] == best[predicted.partners[rows]]]
        aimed_at = predicted.partners[rows]
        side.verdicts[aimed_at], side.partners[aimed_at] = verdict, rows
        side.ious[aimed_at] = predicted.ious[rows]
    side.verdicts[paired.truth.has("crowd")] = Verdict.IGNORED
    return side
