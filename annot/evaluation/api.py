"""Evaluating a run, or any predictions against any ground truth."""

from dataclasses import replace

from annot.converters.options import Data, ReadOptions
from annot.errors import DataError, UsageError
from annot.evaluation.inputs import load_sides
from annot.evaluation.options import AS_GIVEN, ThresholdOptions
from annot.evaluation.pairing import pair
from annot.evaluation.result import Evaluation
from annot.logs import log_findings
from annot.notes import Note, Notes
from annot.runs import Run
from annot.schema.dataset import Dataset

_LOW_SCORES = Note(
    "low-scores-counted",
    "prediction",
    "below the threshold, kept aside by predict, counted in AP",
    "info",
)


def evaluate(
    truth: Data | Run,
    predictions: Data | Run | None = None,
    *,
    choice: ThresholdOptions = ThresholdOptions(),
    reading: ReadOptions = ReadOptions(),
) -> Evaluation:
    """Score a run, or predictions against their truth."""
    known, found = load_scored_sides(truth, predictions, reading)
    return evaluation_of(known, found, reading.split, choice)


def load_scored_sides(
    truth: Data | Run, predictions: Data | Run | None, options: ReadOptions
) -> tuple[Dataset, Dataset]:
    known, found = load_sides(truth, predictions, options)
    if found is None:
        raise UsageError("Give a run, or the ground truth and then the predictions.")
    return known, found


def evaluation_of(
    truth: Dataset, predictions: Dataset, split: str | None, choice: ThresholdOptions
) -> Evaluation:
    paired = pair(truth, predictions, split or _held_out_split(predictions))
    log_findings(each for each in paired.findings if each not in predictions.findings)
    faults = [
        each
        for dataset in (truth, predictions)
        for each in dataset.findings
        if each.severity == "error"
    ]
    notes, shown_from = Notes(), predictions.manifest.last("predict").get("threshold", 0)
    notes.add(_LOW_SCORES, count=int((paired.predictions.scores < shown_from).sum()))
    evaluation = Evaluation(
        paired._replace(findings=(*faults, *paired.findings, *notes.findings()))
    )
    if choice.threshold is not None:
        return replace(evaluation, given_threshold=choice.threshold, threshold_source=AS_GIVEN)
    wanted = choice.min_precision is not None or choice.min_recall is not None
    if not wanted and (own := predictions.manifest.last("predict").get("model_threshold")):
        return replace(evaluation, given_threshold=own, threshold_source="the model's own")
    tuning = _on_val(truth, predictions, evaluation) or evaluation
    if tuning is evaluation and not wanted:
        return evaluation
    threshold, aim = _tuned(tuning, choice)
    where = "these images" if tuning is evaluation else "val"
    return replace(evaluation, given_threshold=threshold, threshold_source=f"{aim} on {where}")


def _held_out_split(predictions: Dataset) -> str | None:
    """A run has predictions for val and test, and is scored on the last of them."""
    split: str | None = predictions.manifest.last("predict").get("scored_on")
    return split


def _on_val(truth: Dataset, predictions: Dataset, scored: Evaluation) -> Evaluation | None:
    """A threshold that is tuned on the images that are then scored flatters the model."""
    if "val" in scored.splits or "val" not in truth.splits:
        return None
    try:
        return Evaluation(pair(truth, predictions, "val", predicted_only=True))
    except DataError:  # no labelled image of val was predicted
        return None


def _tuned(evaluation: Evaluation, choice: ThresholdOptions) -> tuple[float, str]:
    if choice.min_precision is None and choice.min_recall is None:
        return evaluation.best_f1[1], "the best F1"
    thresholds, precision, recall = evaluation.curve.operating_points()
    if choice.min_precision is not None:
        name, least, held, other = "precision", choice.min_precision, precision, recall
    else:
        name, least, held, other = "recall", choice.min_recall or 0, recall, precision
    if not (held >= least).any():
        raise DataError(
            f"No threshold gives a {name} of {least:g} on {' and '.join(evaluation.splits)}. "
            f"The most is {held.max(initial=0):.3f}."
        )
    best = other[held >= least].argmax()
    return float(thresholds[held >= least][best]), f"{name} {least:g}"
