"""Evaluating a run, or any predictions against any ground truth."""

import os
from dataclasses import replace
from typing import cast

import numpy as np

from annot.converters.options import Data, ReadOptions
from annot.errors import DataError, UsageError
from annot.evaluation.alignment import AlignedDatasets, align_datasets
from annot.evaluation.comparison import Comparison, compare_evaluations
from annot.evaluation.inputs import load_data_and_predictions
from annot.evaluation.options import ThresholdOptions
from annot.evaluation.result import Evaluation, Inputs
from annot.findings import list_text
from annot.logs import collected_warnings, log_findings
from annot.notes import Note, Notes
from annot.runs import Run, is_run
from annot.schema.authors import HOW_TO_ACCEPT, predicted_images, without_labels
from annot.schema.dataset import Dataset
from annot.settings import Names

# If even the lowest score is above this, the predictions were probably cut off at a threshold.
_CUT_OFF_SCORE = 0.05
_LOW_SCORES = Note(
    "low-scores-counted",
    "prediction",
    "below the threshold, kept aside by predict, counted in AP",
    "info",
)
_UNCHECKED = Note(
    "predictions-not-scored",
    "image",
    "of the ground truth not scored, as nobody has accepted the model's boxes there",
)


def evaluate(
    truth: Data | Run,
    predictions: Data | Run | None = None,
    *,
    against: Data | Run | None = None,
    thresholds: ThresholdOptions = ThresholdOptions(),
    reading: ReadOptions = ReadOptions(),
) -> Evaluation:
    """Score a run, or predictions against their ground truth.

    `against` is another run, or other predictions for the same images. It is scored on the same
    labels, and the result's `comparison` says what differs.
    """
    with collected_warnings() as warnings:
        labels, found = load_data_and_predictions(truth, predictions, reading)
        if found is None:
            raise UsageError("Give a run, or the ground truth and then the predictions.")
        evaluation = evaluate_datasets(labels, found, reading.split, thresholds)
        # A dataset that is given as an object has logged its findings before.
        warnings += [
            str(finding)
            for each in (truth, predictions)
            if isinstance(each, Dataset)
            for finding in each.findings
            if finding.severity != "info"
        ]
        inputs = Inputs(
            model=_model_name(truth if predictions is None else predictions, found),
            data=_data_name(truth, labels),
            cut_off=None if predictions is None else _cut_off_remark(evaluation),
        )
        comparison = None
        if against is not None:
            if len(evaluation.splits) == 1:
                reading = replace(reading, split=evaluation.splits[0])
            other = evaluate(labels, against, thresholds=thresholds, reading=reading)
            comparison = compare_evaluations(evaluation.with_inputs(inputs), other)
    inputs = inputs._replace(warnings=tuple(dict.fromkeys(warnings)))
    return evaluation.with_inputs(inputs, comparison)


def _model_name(given: Data | Run, predictions: Dataset) -> str:
    """The run or the predictions as they were given, and the model that made them."""
    model = predictions.manifest.last("predict").get("model")
    if isinstance(given, Dataset):
        return str(model or _source_names(given) or Inputs().model)
    name = os.path.normpath(given)
    return f"{name} ({model})" if model and os.path.normpath(model) != name else name


def _data_name(given: Data | Run, labels: Dataset) -> str:
    if isinstance(given, Dataset | Run) or is_run(given):
        return _source_names(labels) or Inputs().data
    return os.path.normpath(given)


def _source_names(dataset: Dataset) -> str:
    return list_text([each.path for each in dataset.manifest.sources if each.path])


def _cut_off_remark(evaluation: Evaluation) -> str | None:
    # Predictions without scores all count as 1.
    lowest = evaluation.aligned.predictions.scores.min(initial=1)
    if not _CUT_OFF_SCORE < lowest < 1:
        return None
    return f"No prediction scores under {lowest:.2f}. AP usually counts them from 0.001."


def as_evaluation(source: Evaluation | Run | str | os.PathLike[str]) -> Evaluation:
    return source if isinstance(source, Evaluation) else evaluate(source)


def evaluate_datasets(
    truth: Dataset, predictions: Dataset, split: Names | None, thresholds: ThresholdOptions
) -> Evaluation:
    """`evaluate`, for datasets that have been read."""
    predict_settings = predictions.manifest.last("predict")
    # A run has predictions for val and test, and records which of the two it is scored on.
    aligned = _align_with_labels(truth, predictions, split or predict_settings.get("scored_on"))
    log_findings(each for each in aligned.findings if each not in predictions.findings)
    evaluation = Evaluation(_with_input_findings(aligned, truth, predictions))

    if thresholds.threshold is not None:
        return evaluation.with_threshold(thresholds.threshold, "as given")
    if thresholds.is_default and (model_threshold := predict_settings.get("model_threshold")):
        return evaluation.with_threshold(model_threshold, "the model's own")
    # A threshold that is tuned on the images that are then scored flatters the model.
    if "val" not in evaluation.splits and (on_val := _evaluate_val(truth, predictions)):
        threshold, goal = _tune_threshold(on_val, thresholds)
        return evaluation.with_threshold(threshold, f"{goal} on val")
    if thresholds.is_default:
        return evaluation
    threshold, goal = _tune_threshold(evaluation, thresholds)
    return evaluation.with_threshold(threshold, f"{goal} on these images")


def _align_with_labels(
    truth: Dataset, predictions: Dataset, split: Names | None
) -> AlignedDatasets:
    """One model's boxes are no measure of another's, so images that have only those are left out."""
    predicted = predicted_images(truth)
    if predicted.any() and np.array_equal(predicted, truth.labelled):
        raise DataError(
            "The ground truth has only a model's boxes, which nobody has accepted. Give the labels "
            f"first and the predictions second. {HOW_TO_ACCEPT}"
        )
    aligned = align_datasets(without_labels(truth, predicted), predictions, split)
    in_scored_splits = np.any([truth.in_split(each) for each in aligned.truth.splits], axis=0)
    notes = Notes()
    notes.add_images(_UNCHECKED, truth, predicted & in_scored_splits)
    return aligned.with_more_findings(notes.findings())


def _with_input_findings(
    aligned: AlignedDatasets, truth: Dataset, predictions: Dataset
) -> AlignedDatasets:
    """Adds the records that could not be read, and the predictions that `predict` did not show."""
    errors = [each for each in (*truth.findings, *predictions.findings) if each.severity == "error"]
    min_shown_score = predictions.manifest.last("predict").get("threshold", 0)
    notes = Notes()
    notes.add(_LOW_SCORES, count=int((aligned.predictions.scores < min_shown_score).sum()))
    return aligned._replace(findings=(*errors, *aligned.findings, *notes.findings()))


def _evaluate_val(truth: Dataset, predictions: Dataset) -> Evaluation | None:
    if "val" not in truth.splits:
        return None
    try:
        labels = without_labels(truth, predicted_images(truth))
        return Evaluation(align_datasets(labels, predictions, "val", predicted_only=True))
    except DataError:  # no labelled image of val was predicted
        return None


def _tune_threshold(evaluation: Evaluation, options: ThresholdOptions) -> tuple[float, str]:
    """The threshold, and in words what it was chosen for."""
    thresholds, precision, recall = evaluation.curve.operating_points()
    if options.min_precision is not None:
        name, minimum = "precision", options.min_precision
        constrained, maximized = precision, recall
    elif options.min_recall is not None:
        name, minimum = "recall", options.min_recall
        constrained, maximized = recall, precision
    else:
        return evaluation.best_f1.threshold, "the best F1"
    allowed = constrained >= minimum
    if not allowed.any():
        raise DataError(
            f"No threshold gives a {name} of {minimum:g} on {' and '.join(evaluation.splits)}. "
            f"The highest is {constrained.max(initial=0):.3f}."
        )
    return float(thresholds[allowed][maximized[allowed].argmax()]), f"{name} {minimum:g}"


def compare(
    evaluation: Evaluation | Run | str | os.PathLike[str],
    other: Evaluation | Run | str | os.PathLike[str],
) -> Comparison:
    """How a model differs from another on the same images.

    Each is an evaluation, a run or a run's folder. Two runs are both scored on the first's labels.
    """
    if isinstance(evaluation, Evaluation) or isinstance(other, Evaluation):
        return compare_evaluations(as_evaluation(evaluation), as_evaluation(other))
    return cast(Comparison, evaluate(evaluation, against=other).comparison)
