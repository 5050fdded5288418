"""An evaluation as one HTML page."""

from typing import Any

import numpy as np

from annot.evaluation.advice import advice
from annot.evaluation.comparison import Comparison
from annot.evaluation.result import Evaluation
from annot.evaluation.verdicts import MISTAKES, Verdict
from annot.render import plots
from annot.render.crops import close_up
from annot.render.page import Page
from annot.schema.dataset import Dataset
from annot.schema.rows import Annotation

_EXAMPLES = 8
_TRUE, _PREDICTED = (0, 200, 83), (255, 109, 0)


def report(evaluation: Evaluation, comparison: Comparison | None = None) -> Page:
    """Metrics, plots, and a gallery of the worst mistakes of each type."""
    galleries = [
        {
            "name": kind.label,
            "count": evaluation.errors[kind.name.lower()],
            "gain": evaluation.gains[kind],
            "examples": _gallery(evaluation, kind),
        }
        for kind in sorted(MISTAKES, key=lambda kind: -evaluation.gains[kind])
    ]
    return Page.render(
        "evaluation.html",
        result=evaluation.to_dict(),
        advice=advice(evaluation),
        comparison=comparison,
        galleries=galleries,
        curves=plots.precision_recall(evaluation),
        confusion=plots.confusion_matrix(evaluation),
        most_curves=plots.MOST_CURVES,
        most_confused=plots.MOST_CONFUSED,
    )


def _annotation(dataset: Dataset, row: int) -> Annotation:
    image = int(dataset.image_ids[row])
    return dataset[image].annotations[row - int(dataset.offsets[image])]


def _gallery(evaluation: Evaluation, kind: Verdict) -> list[dict[str, Any]]:
    """The most confident wrong predictions, or the largest missed boxes."""
    truth, predictions = evaluation.paired.truth, evaluation.paired.predictions
    if kind is Verdict.MISSED:
        rows, badness = (
            np.flatnonzero(evaluation.true.verdicts == kind),
            truth.boxes("xywh")[:, 2:].prod(axis=1),
        )
    else:
        rows = np.flatnonzero(evaluation.counted & (evaluation.predicted.verdicts == kind))
        badness = predictions.scores
    examples = []
    for row in rows[np.argsort(-badness[rows], kind="stable")[:_EXAMPLES]].tolist():
        partner = row if kind is Verdict.MISSED else int(evaluation.predicted.partners[row])
        true = _annotation(truth, partner) if partner >= 0 else None
        found = None if kind is Verdict.MISSED else _annotation(predictions, row)
        sample = truth[int(predictions.image_ids[row] if found else truth.image_ids[row])]
        outlines = [
            (each.box.xyxy, color) for each, color in ((true, _TRUE), (found, _PREDICTED)) if each
        ]
        iou = float(evaluation.predicted.ious[row]) if true and found else None
        examples.append(
            {
                "picture": close_up(sample, outlines, 260, context=1.6),
                "path": sample.path,
                "true": true,
                "found": found,
                "iou": iou,
            }
        )
    return examples
