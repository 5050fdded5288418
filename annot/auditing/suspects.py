"""Likely faults in the labels: where a model disagrees with them more than is normal for it.

The evidence for a fault is in log odds, so that its parts add up. The weights below are tuned, and
the score that comes out orders the suspects but is not a calibrated probability.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from itertools import repeat
from typing import NamedTuple

import numpy as np

from annot.arrays import Floats, Ints, Mask
from annot.auditing.opinions import Opinions, opinions_in
from annot.auditing.trust import (
    TIGHT_IOU,
    log_odds_of_a_label,
    log_odds_of_detection,
    log_odds_of_tight_fit,
    max_per_row,
    sigmoid,
)
from annot.evaluation.alignment import AlignedDatasets
from annot.evaluation.result import Evaluation
from annot.evaluation.verdicts import Verdict
from annot.matching import MATCH_IOU
from annot.runtime.garbage import paused_gc

# Predictions with a lower score are no evidence of anything.
_MIN_PREDICTION_SCORE = 0.05
# The log odds that any one box has a fault, before the evidence.
_PRIOR_LOG_ODDS = -3.5
# A candidate with less evidence would score under 0.005, and is dropped.
_MIN_EVIDENCE = -2

# A prediction counts in full once it has this probability of being right, and less below it.
_FULL_BELIEF = 0.25
# A true box counts as detected if its prediction counts for more than this.
_DETECTED_SUPPORT = 0.5
# Keeps the logarithm finite for a true box with full support.
_SUPPORT_MARGIN = 0.02
# How strongly a true box is cleared by its own prediction, and by another one that lies on it.
_SUPPORT_WEIGHT = 2
_OVERLAP_WEIGHT = 2
# Where a prediction contradicts a label, it matters only this much how easy the object is to detect.
_DETECTION_WEIGHT = 0.5

# Added to the evidence for each kind: a model errs on class rarely, and draws loosely often.
_WRONG_CLASS_BIAS = 2.0
_MISPLACED_BIAS = 0.5
_LOOSE_BIAS = -1.5
# The evidence for a loose box grows by this slope as its IoU falls, and is unchanged at this IoU.
_LOOSE_SLOPE = 10
_LOOSE_IOU = 0.6

# An embedding's log odds count up to this size, and from these neutral values.
_MAX_OPINION = 8
_NEUTRAL_OTHER, _NEUTRAL_NOTHING = 1.0, -2.0
# Their weights: for a wrong class, a box on nothing, and a box that is badly placed.
_OTHER_WEIGHT, _NOTHING_WEIGHT, _BAD_BOX_WEIGHT = 0.5, 0.9, 0.5
# Added where the embedding alone doubts a class, and the weight of the model's support then.
_EMBEDDING_BIAS, _EMBEDDING_SUPPORT_WEIGHT = 1.0, 0.5


class Fault(StrEnum):
    OVERLOOKED = "overlooked object"
    WRONG_CLASS = "wrong class"
    BAD_BOX = "bad box"
    NOTHING = "box on nothing"


@dataclass(frozen=True)
class Suspect:
    """`box` is the row of the doubted true box, and `proposal` that of the prediction to put in
    its place. An overlooked object has no `box`, and a box on nothing no `proposal`.

    A wrong class has the row of its `new_class`, and no `proposal` if no prediction shows it."""

    fault: Fault
    score: float
    image: int
    box: int | None
    proposal: int | None
    new_class: int | None = None


class _Candidate(NamedTuple):
    fault: Fault
    evidence: float
    box: int | None
    proposal: int | None


@paused_gc()
def find_suspects(aligned: AlignedDatasets, min_score: float = 0) -> list[Suspect]:
    """The likeliest first, with at most one for any true box or prediction.

    The list ends with the first that scores under `min_score`, if there is one.
    """
    usable = aligned.predictions.scores >= _MIN_PREDICTION_SCORE
    original_rows = np.flatnonzero(usable)
    predictions = aligned.predictions.select_annotations(usable)
    opinions = opinions_in(aligned)
    evidence = _Evidence(Evaluation(aligned._replace(predictions=predictions)), opinions)
    candidates = [
        *evidence.overlooked_objects(),
        *evidence.boxes_on_nothing(),
        *evidence.wrong_classes(),
        *evidence.unlike_their_class(),
        *evidence.misplaced_boxes(),
        *evidence.loose_boxes(),
    ]
    suspects = []
    for fault, log_odds, box, proposal in _strongest_per_box(candidates):
        image = predictions.image_ids[proposal] if box is None else aligned.truth.image_ids[box]
        score = 1 / (1 + math.exp(-log_odds - _PRIOR_LOG_ODDS))
        row = None if proposal is None else int(original_rows[proposal])
        new_class = None
        if fault is Fault.WRONG_CLASS:
            by_embedding = proposal is None
            new_class = int(
                opinions.other_classes[box] if by_embedding else predictions.category_ids[proposal]
            )
        suspects.append(Suspect(fault, score, int(image), box, row, new_class))
        if score < min_score:
            break
    return suspects


def _strongest_per_box(candidates: list[_Candidate]) -> Iterator[_Candidate]:
    used_boxes: set[int] = set()
    used_proposals: set[int] = set()
    for candidate in sorted(candidates, key=lambda each: -each.evidence):
        if candidate.box in used_boxes or candidate.proposal in used_proposals:
            continue
        yield candidate
        if candidate.box is not None:
            used_boxes.add(candidate.box)
        if candidate.proposal is not None:
            used_proposals.add(candidate.proposal)


class _Evidence:
    """What the model says about each label, with one method for each kind of fault."""

    def __init__(self, evaluation: Evaluation, opinions: Opinions) -> None:
        truth, predictions = evaluation.aligned.truth, evaluation.aligned.predictions
        verdicts, partners = evaluation.predicted.verdicts, evaluation.predicted.partners
        self._predictions = predictions

        # For each true box: what its embedding speaks for. Without an opinion, these are 0.
        self._opinions = opinions
        self._looks_other = _opinion_evidence(opinions.other_odds, _NEUTRAL_OTHER)
        # A box that looks far more like another class than like background is not empty.
        other_lead = (opinions.other_odds - opinions.nothing_odds.clip(min=0)).clip(min=0)
        self._looks_empty = _opinion_evidence(opinions.nothing_odds - other_lead, _NEUTRAL_NOTHING)

        # For each prediction: whether it is a mistake, and how far to believe it.
        correct = verdicts == Verdict.CORRECT
        self._wrong = ~correct & (verdicts != Verdict.IGNORED)
        self._trust = log_odds_of_a_label(evaluation)
        self._belief = np.minimum(1, sigmoid(self._trust) / _FULL_BELIEF)

        # Pairs of a prediction and a true box that is no crowd: those that match, and the mistakes.
        self._is_object = ~truth.has("crowd")
        pairs = self._pairs = evaluation.overlaps.only(self._is_object[evaluation.overlaps.second])
        self._matches = pairs.only(correct[pairs.first] & (partners[pairs.first] == pairs.second))
        mistakes = self._mistakes = pairs.only(self._wrong[pairs.first])
        self._same_class = (
            predictions.category_ids[mistakes.first] == truth.category_ids[mistakes.second]
        )

        # For each true box: how well a prediction supports it, and how likely one is to.
        self._support = max_per_row(
            self._matches.second, self._belief[self._matches.first], len(truth.annotations)
        )
        self._detectable = log_odds_of_detection(truth, self._support > _DETECTED_SUPPORT)
        # 0 without support, and lower the more there is.
        self._unsupported = _SUPPORT_WEIGHT * np.log(1 - self._support / (1 + _SUPPORT_MARGIN))

    def overlooked_objects(self) -> list[_Candidate]:
        """A trusted prediction with no label under it."""
        nearest_iou = max_per_row(self._pairs.first, self._pairs.ious, len(self._trust))
        rows = np.flatnonzero(self._wrong & (nearest_iou < MATCH_IOU))
        return _candidates(Fault.OVERLOOKED, (self._trust - nearest_iou)[rows], proposals=rows)

    def boxes_on_nothing(self) -> list[_Candidate]:
        """A label that should be easy to detect, with no prediction on it."""
        predicted_rows, true_rows, ious = self._mistakes
        closeness = np.minimum(1, ious / MATCH_IOU) * self._belief[predicted_rows]
        overlapped = max_per_row(true_rows, closeness, len(self._support))
        evidence = self._detectable + self._unsupported - _OVERLAP_WEIGHT * overlapped
        evidence += _NOTHING_WEIGHT * self._looks_empty
        rows = np.flatnonzero(self._is_object & (self._support < 1))
        return _candidates(Fault.NOTHING, evidence[rows], boxes=rows)

    def wrong_classes(self) -> list[_Candidate]:
        """A label with a prediction of another class in the same place."""
        among = ~self._same_class & (self._mistakes.ious >= MATCH_IOU)
        bias = _WRONG_CLASS_BIAS + _OTHER_WEIGHT * self._looks_other
        return self._contradictions(Fault.WRONG_CLASS, among, bias)

    def unlike_their_class(self) -> list[_Candidate]:
        """A label whose embedding is more like those of another class, and not like background."""
        evidence = _OTHER_WEIGHT * self._looks_other + _EMBEDDING_SUPPORT_WEIGHT * self._unsupported
        _, other_odds, nothing_odds = self._opinions
        rows = np.flatnonzero(other_odds > np.maximum(nothing_odds, _NEUTRAL_OTHER))
        return _candidates(Fault.WRONG_CLASS, evidence[rows] + _EMBEDDING_BIAS, boxes=rows)

    def misplaced_boxes(self) -> list[_Candidate]:
        """A label with a prediction of its class that overlaps it too little to match."""
        among = self._same_class & (self._mistakes.ious < MATCH_IOU)
        return self._contradictions(
            Fault.BAD_BOX, among, _MISPLACED_BIAS + _BAD_BOX_WEIGHT * self._looks_empty
        )

    def _contradictions(self, fault: Fault, among: Mask, bias: Floats) -> list[_Candidate]:
        """`bias` is for each true box."""
        proposals, boxes, _ = self._mistakes.only(among)
        evidence = (
            self._trust[proposals]
            + _DETECTION_WEIGHT * self._detectable[boxes]
            + self._unsupported[boxes]
            + bias[boxes]
        )
        return _candidates(fault, evidence, boxes, proposals)

    def loose_boxes(self) -> list[_Candidate]:
        """A label that matches its prediction, but less tightly than such predictions tend to."""
        proposals, boxes, ious = self._matches
        tight_fit = log_odds_of_tight_fit(self._predictions, self._trust, proposals, ious)
        evidence = tight_fit + _LOOSE_SLOPE * (_LOOSE_IOU - ious) + _LOOSE_BIAS
        evidence += _BAD_BOX_WEIGHT * self._looks_empty[boxes]
        loose = ious < TIGHT_IOU
        return _candidates(Fault.BAD_BOX, evidence[loose], boxes[loose], proposals[loose])


def _opinion_evidence(log_odds: Floats, neutral: float) -> Floats:
    return np.asarray(np.nan_to_num(log_odds.clip(-_MAX_OPINION, _MAX_OPINION) - neutral))


def _candidates(
    fault: Fault, evidence: Floats, boxes: Ints | None = None, proposals: Ints | None = None
) -> list[_Candidate]:
    enough = evidence > _MIN_EVIDENCE
    columns = [
        repeat(None) if rows is None else rows[enough].tolist() for rows in (boxes, proposals)
    ]
    return list(map(_Candidate, repeat(fault), evidence[enough].tolist(), *columns))
