"""The things most worth mending, in words."""

import numpy as np

from annot.evaluation.result import Evaluation
from annot.evaluation.verdicts import Verdict

_REMEDIES = {
    Verdict.WRONG_CLASS: "check those labels with `annot audit`, or add examples that differ",
    Verdict.BADLY_PLACED: "train longer or at a larger --image-size, and look for loose labels",
    Verdict.BOTH: "train longer",
    Verdict.DUPLICATE: "train longer, or predict with --nms 0.5",
    Verdict.BACKGROUND: "these may be unlabelled objects (`annot audit`); if not, add empty images",
    Verdict.MISSED: "add examples, or raise --image-size if they are small",
}


def weakness(evaluation: Evaluation) -> str:
    return (
        f"The model's best F1 is {evaluation.best_f1[0]:.2f}, which is too weak to judge labels by: "
        "its mistakes are its own"
    )


def advice(evaluation: Evaluation, most: int = 3) -> list[str]:
    """The types of mistake with the highest gains, and the class where each is most common."""
    if evaluation.too_weak:
        return [f"{weakness(evaluation)}. Train longer or on more images first."]
    names, lines = evaluation.paired.truth.class_names, []
    for kind, gain in sorted(evaluation.gains.items(), key=lambda item: -item[1])[:most]:
        if gain < 0.0005:
            break
        if kind is Verdict.WRONG_CLASS and evaluation.confusions:
            true, predicted, _ = evaluation.confusions[0]
            where = f", most often {true} taken for {predicted}"
        else:
            missed = kind is Verdict.MISSED
            dataset = evaluation.paired.truth if missed else evaluation.paired.predictions
            rows = (
                evaluation.true.verdicts == kind
                if missed
                else evaluation.counted & (evaluation.predicted.verdicts == kind)
            )
            where = (
                f", most often {names[np.bincount(dataset.category_ids[rows]).argmax()]}"
                if rows.any()
                else ""
            )
        lines.append(f"+{gain:.3f} AP50 from {kind.label}{where}: {_REMEDIES[kind]}")
    return lines
