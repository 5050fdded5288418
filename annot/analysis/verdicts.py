"""One verdict for every box, by the error types of TIDE (Bolya et al., 2020)."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from annot.analysis.pairing import Pair
from annot.schema.box_formats import BoxFormat, Floats, Ints, Mask, box_areas

MATCH_IOU = 0.5
BACKGROUND_IOU = 0.1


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


class Overlaps(NamedTuple):
    """Prediction, true box and IoU of each pair in one image that overlaps enough to matter."""

    mine: Ints
    theirs: Ints
    ious: Floats

    def best_of_each_prediction(self, among: Mask) -> Ints:
        rows = np.flatnonzero(among)
        rows = rows[np.argsort(-self.ious[rows], kind="stable")]
        return rows[np.unique(self.mine[rows], return_index=True)[1]]


def judge_predictions(paired: Pair, overlaps: Overlaps) -> Side:
    """Predictions claim true boxes in order of score, so no verdict depends on a lower one."""
    truth, predictions = paired.truth, paired.predictions
    mine, theirs, ious = overlaps
    same = predictions.category_ids[mine] == truth.category_ids[theirs]
    crowd = np.asarray(truth.annotations["crowd"])[theirs]
    count = len(predictions.annotations)
    side = Side(np.full(count, Verdict.BACKGROUND.value), np.full(count, -1), np.zeros(count))

    def mark(verdict: Verdict, pairs: Mask) -> None:
        best = overlaps.best_of_each_prediction(pairs)
        side.verdicts[mine[best]], side.partners[mine[best]] = verdict, theirs[best]
        side.ious[mine[best]] = ious[best]

    # Each line overrules those above it.
    near = ious >= MATCH_IOU
    mark(Verdict.BOTH, ~crowd & (ious > BACKGROUND_IOU))
    mark(Verdict.DUPLICATE, ~crowd & same & near)
    mark(Verdict.WRONG_CLASS, ~crowd & ~same & near)
    mark(Verdict.BADLY_PLACED, ~crowd & same & ~np.isin(mine, mine[~crowd & same & near]))
    mark(Verdict.IGNORED, crowd & same & near)
    scores = predictions.annotations["score"].to_numpy()
    mark(Verdict.CORRECT, _claims(np.flatnonzero(~crowd & same & near), mine, theirs, ious, scores))
    return side


def judge_truth(paired: Pair, predicted: Side, counted: Mask) -> Side:
    """A true box shares the verdict of the best counted prediction that is aimed at it."""
    count = len(paired.truth.annotations)
    side = Side(np.full(count, Verdict.MISSED.value), np.full(count, -1), np.zeros(count))
    by_score = paired.predictions.annotations["score"].to_numpy().argsort(kind="stable")
    for verdict in (Verdict.BADLY_PLACED, Verdict.WRONG_CLASS, Verdict.CORRECT):
        rows = by_score[(counted & (predicted.verdicts == verdict))[by_score]]
        aimed_at = predicted.partners[rows]
        side.verdicts[aimed_at], side.partners[aimed_at] = verdict, rows
        side.ious[aimed_at] = predicted.ious[rows]
    side.verdicts[np.asarray(paired.truth.annotations["crowd"])] = Verdict.IGNORED
    return side


def overlaps_of(paired: Pair) -> Overlaps:
    truth, predictions = paired.truth, paired.predictions
    mine, theirs = predictions.boxes(BoxFormat.XYXY), truth.boxes(BoxFormat.XYXY)
    my_areas, their_areas = box_areas(mine), box_areas(theirs)
    crowd = np.asarray(truth.annotations["crowd"])
    counts = np.diff(truth.offsets)[predictions.image_ids]
    found = []
    for rows in np.array_split(np.arange(len(mine)), int(counts.sum()) // 200_000 + 1):
        each = counts[rows]
        left = rows.repeat(each)
        right = np.arange(len(left)) + (
            truth.offsets[predictions.image_ids[rows]] - each.cumsum() + each
        ).repeat(each)
        a, b = mine[left].T, theirs[right].T
        width, height = (np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).clip(min=0)
        shared = width * height
        # As in COCO, what counts against a crowd is the share of the prediction that is in it.
        union = my_areas[left] + np.where(crowd[right], 0, their_areas[right] - shared)
        ious = shared / np.maximum(union, 1e-12)
        keep = ious >= BACKGROUND_IOU
        found.append((left[keep], right[keep], ious[keep]))
    return Overlaps(*map(np.concatenate, zip(*found)))


def _claims(candidates: Ints, mine: Ints, theirs: Ints, ious: Floats, scores: Floats) -> Mask:
    keys = -theirs[candidates], -ious[candidates], mine[candidates], -scores[mine[candidates]]
    ordered = candidates[np.lexsort(keys)]
    won = np.zeros(len(mine), bool)
    settled: set[int] = set()
    taken: set[int] = set()
    for row, prediction, box in zip(
        ordered.tolist(), mine[ordered].tolist(), theirs[ordered].tolist()
    ):
        if prediction not in settled and box not in taken:
            settled.add(prediction)
            taken.add(box)
            won[row] = True
    return won
