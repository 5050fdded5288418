"""One verdict for every box, by the error types of TIDE (Bolya et al., 2020)."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from annot.arrays import Floats, Ints, Mask
from annot.evaluation.alignment import AlignedDatasets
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
        return self.key.replace("_", " ")

    @property
    def caption(self) -> str:
        """Its name on a box, where there is no legend to explain it."""
        plainer = {Verdict.BACKGROUND: "false alarm", Verdict.BOTH: "wrong class and place"}
        return plainer.get(self, self.label)

    @property
    def key(self) -> str:
        """Its name in JSON."""
        return self.name.lower()


MISTAKES = tuple(v for v in Verdict if v not in (Verdict.CORRECT, Verdict.IGNORED))
MEANINGS = {
    Verdict.WRONG_CLASS: "The box is on an object, but names another class.",
    Verdict.BADLY_PLACED: "The class is right, but the box overlaps its object too little (IoU 0.1 to 0.5).",
    Verdict.BOTH: "The box overlaps an object too little, and names another class.",
    Verdict.DUPLICATE: "A second box on an object that a box with a higher score has found.",
    Verdict.BACKGROUND: "A false alarm: a box where no object is labelled.",
    Verdict.MISSED: "A labelled object that the model has no box for.",
}


@dataclass(frozen=True)
class BoxVerdicts:
    """For each true box, or for each prediction: its verdict, its partner, and their IoU.

    A prediction's partner is the row of a true box and the reverse, or -1 if it has none.
    """

    verdicts: Ints
    partners: Ints
    ious: Floats

    @classmethod
    def unmatched(cls, count: int, verdict: Verdict) -> BoxVerdicts:
        return cls(np.full(count, verdict.value), np.full(count, -1), np.zeros(count))

    def assign(self, rows: Ints, verdict: Verdict, partners: Ints, ious: Floats) -> None:
        self.verdicts[rows] = verdict
        self.partners[rows] = partners
        self.ious[rows] = ious


def judge_predictions(aligned: AlignedDatasets, overlaps: Overlaps) -> BoxVerdicts:
    """Predictions claim true boxes in order of score, so no verdict depends on a lower one."""
    truth, predictions = aligned.truth, aligned.predictions
    predicted_rows, true_rows, ious = overlaps
    count = len(predictions.annotations)
    same_class = predictions.category_ids[predicted_rows] == truth.category_ids[true_rows]
    crowd = truth.has("crowd")[true_rows]
    close = ious >= MATCH_IOU
    could_match = ~crowd & same_class & close
    has_candidate = np.bincount(predicted_rows[could_match], minlength=count) > 0
    result = BoxVerdicts.unmatched(count, Verdict.BACKGROUND)

    def mark(verdict: Verdict, pairs: Mask) -> None:
        best = overlaps.best_per_first(pairs)
        result.assign(predicted_rows[best], verdict, true_rows[best], ious[best])

    # Each line overrules those above it.
    mark(Verdict.BOTH, ~crowd & (ious > BACKGROUND_IOU))
    mark(Verdict.DUPLICATE, could_match)
    mark(Verdict.WRONG_CLASS, ~crowd & ~same_class & close)
    mark(Verdict.BADLY_PLACED, ~crowd & same_class & ~has_candidate[predicted_rows])
    mark(Verdict.IGNORED, crowd & same_class & close)
    mark(Verdict.CORRECT, _match_by_score(overlaps, could_match, predictions.scores))
    return result


def _match_by_score(overlaps: Overlaps, among: Mask, scores: Floats) -> Mask:
    """As in pycocotools: by falling score, each prediction takes the closest free true box."""
    candidates = np.flatnonzero(among)
    predicted_rows, true_rows, ious = overlaps.only(candidates)
    order = np.lexsort((-true_rows, -ious, predicted_rows, -scores[predicted_rows]))
    matched = np.zeros(len(among), bool)
    matched[overlaps.match_greedily(candidates[order])] = True
    return matched


def judge_truth(aligned: AlignedDatasets, predicted: BoxVerdicts, counted: Mask) -> BoxVerdicts:
    """A true box shares the verdict of the best counted prediction that is aimed at it."""
    count = len(aligned.truth.annotations)
    scores = aligned.predictions.scores
    result = BoxVerdicts.unmatched(count, Verdict.MISSED)
    # Each verdict overrules those before it.
    for verdict in (Verdict.BADLY_PLACED, Verdict.WRONG_CLASS, Verdict.CORRECT):
        rows = np.flatnonzero(counted & (predicted.verdicts == verdict))
        best_scores = np.zeros(count)
        np.maximum.at(best_scores, predicted.partners[rows], scores[rows])
        rows = rows[scores[rows] == best_scores[predicted.partners[rows]]]
        result.assign(predicted.partners[rows], verdict, rows, predicted.ious[rows])
    result.verdicts[aligned.truth.has("crowd")] = Verdict.IGNORED
    return result
