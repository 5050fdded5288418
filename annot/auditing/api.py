"""Auditing a dataset's labels, with a model's predictions or by cross-validation."""

import os
from contextlib import ExitStack
from pathlib import Path

from annot.arrays import Mask
from annot.auditing.options import AuditOptions
from annot.auditing.result import Audit
from annot.converters.joining.names import match_images
from annot.converters.options import Data, ReadOptions, WriteOptions
from annot.converters.reading.api import paths_of
from annot.converters.registry import writable_format
from annot.converters.writing.api import output_format, write_dataset
from annot.errors import DataError, UsageError, require_extra
from annot.evaluation.advice import weak_model_message
from annot.evaluation.alignment import AlignedDatasets, align_datasets
from annot.evaluation.inputs import load_data_and_predictions, load_truth
from annot.evaluation.result import Evaluation
from annot.findings import Finding
from annot.logs import log_findings
from annot.notes import Note, Notes
from annot.output.destination import reserve_output
from annot.runs import Run, is_run
from annot.runtime.progress import is_first_rank
from annot.schema.authors import trained_on
from annot.schema.dataset import Dataset
from annot.settings import Names
from annot.trainers.settings import TrainSettings

_WHY_UNFAIR = "a model learns their faults and then agrees with them. --folds avoids that"
_TRAINED_ON = Note("trained-on", "image", f"used in training: {_WHY_UNFAIR}")
_PERHAPS_TRAINED_ON = Note(
    "trained-on", "image", f"of the train split, perhaps used in training: {_WHY_UNFAIR}"
)
_LEFT_OUT = Note(
    "training-left-out",
    "training image",
    "not audited; --folds audits them fairly, and --include-training with this model",
)


def audit(
    data: Data | Run,
    predictions: Data | Run | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    to: str | None = None,
    options: AuditOptions = AuditOptions(),
    training: TrainSettings = TrainSettings(),
    reading: ReadOptions = ReadOptions(),
    writing: WriteOptions = WriteOptions(),
) -> Audit:
    """Rank likely faults in the labels.

    Given only data, or `folds`, it checks every image by cross-validation, to which the training
    options apply. Otherwise it uses the predictions, or a run's on its val and test splits. A
    model agrees with the faults that it has learnt, so the images that it trained on are left out,
    unless `include_training` is set.

    If there are suspects, their images are written to the folder `out`, to be labelled again: in
    the format `to`, else in that of the data.
    """
    has_predictions = predictions is not None or isinstance(data, Run) or is_run(data)
    trains = options.folds is not None or not has_predictions
    _check_call(predictions, trains, out, to, options, training)
    queue_folder = None if out is None else Path(out)
    predictions_folder = options.save_predictions
    if not is_first_rank():
        queue_folder = predictions_folder = None
    with ExitStack() as claims:
        # The folders are claimed first, so that a refusal comes before the training.
        for folder in filter(None, (queue_folder, predictions_folder)):
            inputs = paths_of(data, predictions, training.model, *reading.paths())
            claims.enter_context(reserve_output(folder, writing.force, inputs))
        if not trains:
            result = _audit_predictions(data, predictions, options, reading)
        else:
            truth, fold_predictions = _cross_validate(data, options.folds, training, reading)
            if predictions_folder:
                labels_only = WriteOptions(images="none")
                write_dataset(fold_predictions, predictions_folder, "annot", labels_only)
            result = _audit_predictions(truth, fold_predictions, options, ReadOptions())
            result.fold_predictions = fold_predictions
        if queue_folder and result.suspects:
            format = output_format(result.aligned.truth, to)
            queue = result.queue(format).with_findings(())
            result.queue_report = write_dataset(queue, queue_folder, format, writing)
    return result


def _check_call(
    predictions: Data | Run | None,
    trains: bool,
    out: str | os.PathLike[str] | None,
    to: str | None,
    options: AuditOptions,
    training: TrainSettings,
) -> None:
    for_training = bool(training.given or options.save_predictions)
    if (trains and predictions is not None) or (for_training and not trains):
        raise UsageError("Give either predictions, or --folds with its training flags.")
    if out is not None and options.save_predictions:
        queue, saved = Path(out).resolve(), options.save_predictions.resolve()
        if queue.is_relative_to(saved) or saved.is_relative_to(queue):
            raise UsageError("-o and --save-predictions need separate folders.")
    if to is not None:
        writable_format(to)  # raises for a format that does not exist
    if trains:
        require_extra("train")


def _cross_validate(
    data: Data | Run, folds: int | None, training: TrainSettings, reading: ReadOptions
) -> tuple[Dataset, Dataset]:
    """The labels, and predictions for them."""
    from annot.auditing.folds import predict_by_folds

    whole, used = load_truth(data, reading)
    truth = whole.select_images(used)
    if reading.split is not None:
        truth = truth.select_split(reading.split)
    return truth, predict_by_folds(truth, folds, training)


def _audit_predictions(
    data: Data | Run, predictions: Data | Run | None, options: AuditOptions, reading: ReadOptions
) -> Audit:
    truth, predictions = load_data_and_predictions(data, predictions, reading)
    assert predictions is not None
    result = audit_datasets(truth, predictions, reading.split, options)
    log_findings(each for each in result.findings if each not in predictions.findings)
    return result


def audit_datasets(
    truth: Dataset, predictions: Dataset, split: Names | None, options: AuditOptions
) -> Audit:
    """`audit`, for labels and predictions that have been read. It logs nothing."""
    aligned = align_datasets(truth, predictions, split, predicted_only=True)
    aligned = _exclude_training_images(aligned, predictions, options.include_training)
    evaluation = Evaluation(aligned)
    if evaluation.too_weak:
        aligned = aligned.with_more_findings(
            [Finding("weak-model", "warning", weak_model_message(evaluation))]
        )
    return Audit(aligned, options.min_score)


def _exclude_training_images(
    aligned: AlignedDatasets, predictions: Dataset, include_training: bool
) -> AlignedDatasets:
    """They stay, with a warning, if they are asked for or if there may be no others."""
    # Where annot made the predictions, it knows what the model saw. Else the split has to tell.
    made_by_annot = any(map(predictions.manifest.last, ("predict", "cross_validate")))
    truth = aligned.truth
    seen = _marked_as_trained_on(truth, predictions) if made_by_annot else truth.in_split("train")
    if seen.all() and made_by_annot and not include_training:
        raise DataError(
            "The model was trained on all of these images, and agrees with the faults that it has "
            "learnt. Audit them with --folds 3, or pass --include-training."
        )
    notes = Notes()
    if include_training or seen.all():
        notes.add_images(_TRAINED_ON if made_by_annot else _PERHAPS_TRAINED_ON, truth, seen)
    else:
        notes.add_images(_LEFT_OUT, truth, seen)
        aligned = aligned.with_images(~seen)
    return aligned.with_more_findings(notes.findings())


def _marked_as_trained_on(truth: Dataset, predictions: Dataset) -> Mask:
    rows = match_images(truth, predictions)
    return (rows >= 0) & trained_on(predictions)[rows]
