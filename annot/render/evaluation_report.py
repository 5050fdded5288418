"""An evaluation as one HTML page."""

import os
from typing import NamedTuple

import numpy as np
from PIL import Image

from annot.evaluation.api import as_evaluation
from annot.evaluation.comparison import Comparison
from annot.evaluation.result import Evaluation
from annot.evaluation.verdicts import MISTAKES, Verdict
from annot.render import plots
from annot.render.drawing import draw_close_up
from annot.render.page import Page
from annot.runs import Run
from annot.schema.box_formats import BoxFormat, box_areas
from annot.schema.dataset import Dataset
from annot.schema.rows import Annotation, Sample

_EXAMPLES_PER_TYPE = 8
_TRUE_COLOR = (0, 200, 83)
_PREDICTED_COLOR = (255, 109, 0)
_PICTURE_PIXELS = 260
# A picture is this many times as wide as its boxes.
_PICTURE_CONTEXT = 1.6


class _Example(NamedTuple):
    picture: Image.Image
    path: str
    true: Annotation | None
    predicted: Annotation | None
    iou: float | None


def report(
    evaluation: Evaluation | Run | str | os.PathLike[str], comparison: Comparison | None = None
) -> Page:
    """A page with metrics, plots, and a gallery of the worst mistakes of each type.

    It takes an evaluation, a run or a run's folder. `comparison` defaults to the evaluation's own.
    """
    evaluation = as_evaluation(evaluation)
    gains = evaluation.gains
    galleries = [
        {
            "name": kind.label,
            "count": len(evaluation.mistake_rows(kind)),
            "gain": gains[kind],
            "examples": _gallery(evaluation, kind),
        }
        for kind in sorted(MISTAKES, key=lambda kind: -gains[kind])
    ]
    return Page.render(
        "evaluation.html",
        result=evaluation.to_dict(),
        comparison=comparison or evaluation.comparison,
        galleries=galleries,
        curves=plots.precision_recall(evaluation),
        confusion=plots.confusion_matrix(evaluation),
        max_curves=plots.MAX_CURVES,
        max_confused=plots.MAX_CONFUSION_CLASSES,
    )


def _annotation(dataset: Dataset, row: int) -> Annotation:
    image = int(dataset.image_ids[row])
    return dataset[image].annotations[row - int(dataset.offsets[image])]


def _gallery(evaluation: Evaluation, kind: Verdict) -> list[_Example]:
    """The largest missed boxes, or the most confident wrong predictions."""
    if kind is Verdict.MISSED:
        weights = box_areas(evaluation.aligned.truth.boxes(BoxFormat.XYXY))
        make_example = _missed_box
    else:
        weights = evaluation.aligned.predictions.scores
        make_example = _wrong_prediction
    rows = evaluation.mistake_rows(kind)
    worst = rows[np.argsort(-weights[rows], kind="stable")[:_EXAMPLES_PER_TYPE]]
    return [make_example(evaluation, row) for row in worst.tolist()]


def _missed_box(evaluation: Evaluation, row: int) -> _Example:
    truth = evaluation.aligned.truth
    return _example(truth[int(truth.image_ids[row])], true=_annotation(truth, row))


def _wrong_prediction(evaluation: Evaluation, row: int) -> _Example:
    truth, predictions = evaluation.aligned.truth, evaluation.aligned.predictions
    sample = truth[int(predictions.image_ids[row])]
    predicted = _annotation(predictions, row)
    partner = int(evaluation.predicted.partners[row])
    if partner < 0:
        return _example(sample, predicted=predicted)
    iou = float(evaluation.predicted.ious[row])
    return _example(sample, _annotation(truth, partner), predicted, iou)


def _example(
    sample: Sample,
    true: Annotation | None = None,
    predicted: Annotation | None = None,
    iou: float | None = None,
) -> _Example:
    colored = ((true, _TRUE_COLOR), (predicted, _PREDICTED_COLOR))
    outlines = [(each.box.xyxy, color) for each, color in colored if each]
    picture = draw_close_up(sample, outlines, _PICTURE_PIXELS, context=_PICTURE_CONTEXT)
    return _Example(picture, sample.path, true, predicted, iou)
