"""Likely faults in the labels, from where a model disagrees with them more than it usually does.

How far to trust the model is learnt from the data itself: how often predictions of some score,
size and class agree with a label, and how often labels of some size and class are found.
"""

import math
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from annot.arrays import Floats, Ints
from annot.auditing.logistic import fitted_log_odds, sigmoid
from annot.evaluation.pairing import Pair
from annot.evaluation.result import Evaluation
from annot.evaluation.verdicts import Verdict
from annot.matching import MATCH_IOU, dataset_overlaps
from annot.schema.box_formats import BoxFormat, box_areas
from annot.schema.dataset import Dataset

_SCORE_FLOOR = 0.05
# The log odds that any one box has a fault, before the evidence.
_PRIOR = -3.5
# Added to the evidence for each kind: a model errs on class rarely, and draws loosely often.
_WRONG_CLASS, _MOVED, _LOOSE = 2.0, 0.5, -1.5


class Fault(StrEnum):
    OVERLOOKED = "overlooked object"
    WRONG_CLASS = "wrong class"
    BAD_BOX = "bad box"
    NOTHING = "box on nothing"


@dataclass(frozen=True)
class Suspect:
    """`box` is the row of the doubted true box, and `proposal` that of the prediction to put in
    its place. An overlooked object has no `box`, and a box on nothing no `proposal`."""

    fault: Fault
    score: float
    image: int
    box: int | None
    proposal: int | None


def _log_size(dataset: Dataset) -> Floats:
    """0 for a box of a tenth of the image's side."""
    shares = (
        box_areas(dataset.boxes(BoxFormat.XYXY))
        / np.nan_to_num(dataset.sizes_wh.prod(axis=1), nan=640 * 480)[dataset.image_ids]
    )
    return np.asarray(np.log(np.sqrt(shares).clip(0.005, 1) / 0.1))


def _highest(rows: Ints, values: Floats, count: int) -> Floats:
    result = np.zeros(count)
    np.maximum.at(result, rows, values)
    return result


def _trust_in_predictions(evaluation: Evaluation) -> Floats:
    """The log odds that a prediction like this one has a label."""
    predictions = evaluation.paired.predictions
    scores = predictions.scores
    rivals = dataset_overlaps(predictions, predictions)
    ahead = scores[rivals.theirs] > scores[rivals.mine]
    outdone = _highest(rivals.mine[ahead], rivals.ious[ahead], len(scores))
    clipped = scores.clip(1e-3, 1 - 1e-4)
    features = [np.log(clipped / (1 - clipped)), _log_size(predictions), 4 * outdone]
    hits = evaluation.predicted.verdicts == Verdict.CORRECT
    return fitted_log_odds(features, [0, 0.8, 0, -0.7], predictions.category_ids, hits)


def _trust_in_finding(evaluation: Evaluation, found: Floats) -> Floats:
    """The log odds that the model finds a true box like this one."""
    truth = evaluation.paired.truth
    neighbours = dataset_overlaps(truth, truth)
    apart = neighbours.mine != neighbours.theirs
    covered = _highest(neighbours.mine[apart], neighbours.ious[apart], len(found))
    crowding = np.log(np.diff(truth.offsets)[truth.image_ids] / 4)
    hard = truth.has("difficult").astype(np.float64)
    return fitted_log_odds(
        [_log_size(truth), 4 * covered, crowding, hard],
        [2, 0.7, 0, 0, -1],
        truth.category_ids,
        found > 0.5,
    )


def find_suspects(paired: Pair) -> list[Suspect]:
    """The likeliest first, with at most one for any true box or prediction."""
    confident = np.flatnonzero(keep := paired.predictions.scores >= _SCORE_FLOOR)
    evaluation = Evaluation(
        paired._replace(predictions=paired.predictions.select_annotations(keep)), 0
    )
    truth, predictions, overlaps = paired.truth, evaluation.paired.predictions, evaluation.overlaps
    mine, theirs, ious = overlaps
    trust = _trust_in_predictions(evaluation)
    belief, count = sigmoid(trust), len(truth.annotations)
    same = predictions.category_ids[mine] == truth.category_ids[theirs]
    verdicts, partners = evaluation.predicted.verdicts, evaluation.predicted.partners
    correct, single = verdicts == Verdict.CORRECT, ~truth.has("crowd")

    # How well each true box is borne out: by a believable prediction that lies close on it.
    own = correct[mine] & (partners[mine] == theirs)
    support = _highest(theirs[own], np.minimum(1, 4 * belief[mine[own]]), count)
    findable = _trust_in_finding(evaluation, support)
    unsupported = np.log((1.02 - support) / 1.02)
    free = ~correct[mine] & (verdicts[mine] != Verdict.IGNORED) & single[theirs]
    joint = trust[mine] + findable[theirs] / 2 + 2 * unsupported[theirs]
    touched = _highest(
        theirs[free], (np.minimum(1, 2 * ious) * np.minimum(1, 4 * belief[mine]))[free], count
    )
    near = _highest(mine[single[theirs]], ious[single[theirs]], len(trust))
    idle = np.flatnonzero(~correct & (verdicts != Verdict.IGNORED) & (near < MATCH_IOU))
    alone = np.flatnonzero(single & (support < 1))
    relabelled, moved = free & ~same & (ious >= MATCH_IOU), free & same & (ious < MATCH_IOU)

    candidates = [
        (
            Fault.OVERLOOKED,
            trust[idle] - near[idle],
            np.full(len(idle), -1),
            idle,
        ),
        (
            Fault.NOTHING,
            (findable + 2 * unsupported - 2 * touched)[alone],
            alone,
            np.full(len(alone), -1),
        ),
        (
            Fault.WRONG_CLASS,
            joint[relabelled] + _WRONG_CLASS,
            theirs[relabelled],
            mine[relabelled],
        ),
        (Fault.BAD_BOX, joint[moved] + _MOVED, theirs[moved], mine[moved]),
        (
            Fault.BAD_BOX,
            _looseness(evaluation, trust, mine[own], ious[own]) + _LOOSE,
            theirs[own],
            mine[own],
        ),
    ]
    listed = [
        (odds, fault, box, proposal)
        for fault, *columns in candidates
        for odds, box, proposal in zip(*(column[columns[0] > -2].tolist() for column in columns))
    ]
    suspects, boxes, proposals = [], set[int](), set[int]()
    for odds, fault, box, proposal in sorted(listed, key=lambda each: -each[0]):
        if box not in boxes and proposal not in proposals:
            boxes.update({box} - {-1})
            proposals.update({proposal} - {-1})
            image = truth.image_ids[box] if box >= 0 else predictions.image_ids[proposal]
            score = 1 / (1 + math.exp(-odds - _PRIOR))
            suspects.append(
                Suspect(
                    fault,
                    score,
                    int(image),
                    None if box < 0 else box,
                    None if proposal < 0 else int(confident[proposal]),
                )
            )
    return suspects


def _looseness(evaluation: Evaluation, trust: Floats, rows: Ints, ious: Floats) -> Floats:
    """For a matched pair: the log odds against so low an IoU, where the model is as sure as here."""
    predictions = evaluation.paired.predictions
    features = [trust[rows], _log_size(predictions)[rows]]
    tight = fitted_log_odds(features, [1, 0.4, 0.4], predictions.category_ids[rows], ious >= 0.7)
    return np.where(ious < 0.7, tight - 10 * (ious - 0.6), -np.inf)
