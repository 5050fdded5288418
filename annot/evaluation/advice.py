"""What fixing each type of mistake would gain, after TIDE, and the advice that follows from it."""

from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from annot.arrays import Mask
from annot.evaluation.alignment import AlignedDatasets
from annot.evaluation.ranking import Ranking
from annot.evaluation.verdicts import MISTAKES, BoxVerdicts, Verdict, judge_truth
from annot.schema.classes import class_counts

if TYPE_CHECKING:
    from annot.evaluation.result import Evaluation

_MAX_LINES = 3
# A smaller gain would be printed as +0.000.
_MIN_GAIN = 0.0005
_REMEDIES = {
    Verdict.WRONG_CLASS: "check those labels with `annot audit`, or add examples that differ",
    Verdict.BADLY_PLACED: "train longer or at a larger --image-size, and look for loose labels",
    Verdict.BOTH: "train longer",
    Verdict.DUPLICATE: "train longer, or predict with --nms 0.5",
    Verdict.BACKGROUND: "these may be unlabelled objects (`annot audit`); if not, add empty images",
    Verdict.MISSED: "add examples, or raise --image-size if they are small",
}


def ap50_gains(
    aligned: AlignedDatasets, predicted: BoxVerdicts, ranking: Ranking
) -> dict[Verdict, float]:
    """A wrong class or a bad place becomes correct if its true box is free; other mistakes vanish.

    The gains are each taken alone, so they do not add up to the distance from 1.
    """
    truth, predictions = aligned.truth, aligned.predictions
    true = judge_truth(aligned, predicted, np.ones(len(predicted.verdicts), bool))
    objects = true.verdicts != Verdict.IGNORED
    has_objects = class_counts(truth, objects) > 0
    kept = predicted.verdicts != Verdict.IGNORED
    hits = predicted.verdicts == Verdict.CORRECT

    def ap50(ranking: Ranking, hits: Mask, kept: Mask, objects: Mask) -> float:
        curves = ranking.class_curves(hits, kept, class_counts(truth, objects))
        # A class whose every box was missed has none left to find once those are taken away.
        values = [
            curve.precisions().mean() if curve.true_boxes else 1.0
            for curve in compress(curves, has_objects)
        ]
        return float(np.mean(values)) if values else 0.0

    def ap50_without(kind: Verdict) -> float:
        affected = true.verdicts == kind
        if kind is Verdict.MISSED:
            return ap50(ranking, hits, kept, objects & ~affected)
        fixed = np.zeros(len(hits), bool)
        fixed[true.partners[affected]] = True
        fixed_ranking = ranking
        if kind is Verdict.WRONG_CLASS:
            classes = predictions.category_ids.copy()
            classes[true.partners[affected]] = truth.category_ids[affected]
            fixed_ranking = ranking.with_classes(classes)
        remaining = (kept & (predicted.verdicts != kind)) | fixed
        return ap50(fixed_ranking, hits | fixed, remaining, objects)

    baseline = ap50(ranking, hits, kept, objects)
    return {kind: max(ap50_without(kind) - baseline, 0) for kind in MISTAKES}


def weak_model_message(evaluation: Evaluation) -> str:
    return (
        f"The model's best F1 is {evaluation.best_f1.f1:.2f}, which is too weak to judge labels by: "
        "its mistakes are its own"
    )


def advice_lines(evaluation: Evaluation) -> list[str]:
    if evaluation.too_weak:
        return [f"{weak_model_message(evaluation)}. Train longer or on more images first."]
    lines = []
    for kind, gain in sorted(evaluation.gains.items(), key=lambda item: -item[1])[:_MAX_LINES]:
        if gain < _MIN_GAIN:
            break
        line = f"+{gain:.3f} AP50 from {kind.label}"
        if case := _most_common_case(evaluation, kind):
            line += f", most often {case}"
        lines.append(f"{line}: {_REMEDIES[kind]}")
    return lines


def _most_common_case(evaluation: Evaluation, kind: Verdict) -> str | None:
    if kind is Verdict.WRONG_CLASS and evaluation.confusions:
        true, predicted, _ = evaluation.confusions[0]
        return f"{true} taken for {predicted}"
    truth, predictions = evaluation.aligned.truth, evaluation.aligned.predictions
    dataset = truth if kind is Verdict.MISSED else predictions
    classes = dataset.category_ids[evaluation.mistake_rows(kind)]
    return truth.class_names[np.bincount(classes).argmax()] if len(classes) else None
