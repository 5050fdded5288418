"""Predicting on images, folders and datasets."""

import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from annot.converters.joining.reference import with_classes_of
from annot.converters.options import Data, ReadOptions, WriteOptions
from annot.converters.reading.api import read_images
from annot.converters.registry import get_format
from annot.converters.writing.api import Report, output_format, write_dataset
from annot.errors import DataError
from annot.files.fingerprints import fingerprint
from annot.logs import findings_not_logged, log_findings
from annot.notes import Notes, loss
from annot.output.destination import reserve_output
from annot.output.staging import add_to_marker
from annot.runs import Run, is_run
from annot.runtime.progress import is_first_rank
from annot.schema.authors import with_trained_on
from annot.schema.dataset import Dataset
from annot.settings import name_list
from annot.trainers.data.lineage import lineage_of
from annot.trainers.models import loading
from annot.trainers.models.base import Detections, Predictor
from annot.trainers.models.info import SCORE_FLOOR, ModelInfo
from annot.trainers.prediction.runner import ModelRunner
from annot.trainers.prediction.scoring import as_dataset
from annot.trainers.settings import PredictSettings

_NO_FILE = loss(
    "image-not-predicted", "image", "without a readable file left out", drops_images=True
)
# To bound the memory, the lowest scores are dropped beyond this many predictions.
_MAX_PREDICTIONS = 3_000_000
_DRAWINGS_DIR = "drawn"


@dataclass(frozen=True)
class SavedPredictions:
    """`report` is that of the write. Of several ranks, only the first writes and has one."""

    predictions: Dataset
    report: Report | None

    @property
    def threshold(self) -> float:
        return float(self.predictions.manifest.last("predict")["threshold"])

    @property
    def images_without_boxes(self) -> int:
        return len(self.predictions) - len(np.unique(self.predictions.image_ids))


def predict(
    model: str | os.PathLike[str] | Run,
    data: Data,
    *,
    settings: PredictSettings = PredictSettings(),
    reading: ReadOptions = ReadOptions(),
) -> Dataset:
    """The model's boxes for an image, a folder of images, or a dataset in any format."""
    images = read_images(data, reading)
    if not images.has_pixels.any():
        raise DataError("None of the image files was found. --image-dir says where they are.")
    name = os.fspath(model)
    runner = ModelRunner.for_prediction(_load_predictor(name, settings), settings)
    detections = runner.detect_dataset(images.select_images(images.has_pixels))
    predicted_rows = np.flatnonzero(images.has_pixels)[list(detections)]
    notes = Notes()
    notes.add_images(_NO_FILE, images, ~np.isin(np.arange(len(images)), predicted_rows))
    if not detections:
        raise DataError("None of the images can be decoded.", notes.findings())
    log_findings(notes.findings())

    info = runner.predictor.info
    if settings.threshold is None:  # the model's own threshold only hides the lower scores
        threshold = info.default_threshold
        min_score = min(threshold, _score_floor(detections.values()))
    else:
        threshold = min_score = settings.threshold
    images = images.select_images(predicted_rows)
    every = with_classes_of(as_dataset(images, list(detections.values()), info, min_score), images)
    if is_run(name):
        every = _mark_training_images(every, name)
    details = _manifest_details(name, runner.settings, info, threshold)
    every = every.with_manifest(every.manifest.after("predict", **details))
    shown = every.select_annotations(every.scores >= threshold)
    return replace(shown, findings=tuple(notes.findings()), all_predictions=every)


def predict_to_folder(
    model: str | os.PathLike[str] | Run,
    data: Data,
    out: str | os.PathLike[str],
    *,
    to: str | None = None,
    draw: bool = False,
    settings: PredictSettings = PredictSettings(),
    reading: ReadOptions = ReadOptions(),
    writing: WriteOptions = WriteOptions(),
) -> SavedPredictions:
    """Predict, and write the boxes into `out` in the format `to`, else in that of the data.

    With `draw`, the images also go into `out/drawn` with their boxes drawn on them. A folder
    that may not be replaced is refused before the model runs.
    """
    if to is not None:
        get_format(to)  # an unknown format is refused before the work, too
    if not is_first_rank():
        return SavedPredictions(predict(model, data, settings=settings, reading=reading), None)
    out = Path(out)
    sources = [] if isinstance(data, Dataset) else [os.fspath(data)]
    with reserve_output(out, writing.force, [*sources, os.fspath(model), *reading.paths()]):
        predictions = predict(model, data, settings=settings, reading=reading)
        target = output_format(predictions, to)
        with findings_not_logged():  # the report has the findings
            report = write_dataset(predictions, out, target, writing, sources)
        if draw:
            from annot.render.drawn_images import save_drawn_images

            save_drawn_images(predictions, out / _DRAWINGS_DIR)
            add_to_marker(out, _DRAWINGS_DIR)
    return SavedPredictions(predictions, report)


def _load_predictor(name: str, settings: PredictSettings) -> Predictor:
    if settings.prompt:
        return loading.load_prompted(name, name_list(settings.prompt))
    return loading.load(name)


def _score_floor(detections: Iterable[Detections]) -> float:
    """The lowest score that is kept."""
    scores = np.concatenate([each.scores.numpy() for each in detections])
    if len(scores) <= _MAX_PREDICTIONS:
        return SCORE_FLOOR
    return max(SCORE_FLOOR, float(np.partition(scores, -_MAX_PREDICTIONS)[-_MAX_PREDICTIONS]))


def _manifest_details(
    model: str, settings: PredictSettings, info: ModelInfo, threshold: float
) -> dict[str, Any]:
    """`model_threshold` is where `eval` counts, so it is left out if the user's own is higher."""
    details = {key: value for key, value in asdict(settings).items() if value}
    details |= {"model": model, "threshold": threshold}
    if settings.threshold is None or (info.threshold and threshold <= info.threshold):
        details["model_threshold"] = info.default_threshold
    return details


def _mark_training_images(predictions: Dataset, run: str) -> Dataset:
    """Mark the images that the run, or one that it started from, was trained on.

    A name alone counts only in a train split, as other photographs may have it too.
    """
    trained = [each for each in lineage_of(run) if each.split == "train"]
    contents = {each.fingerprint for each in trained}
    paths = {each.path for each in trained}
    columns = (predictions.images[name].to_pylist() for name in ("file", "path", "split"))
    seen = [
        fingerprint(file) in contents or (split == "train" and path in paths)
        for file, path, split in zip(*columns)
    ]
    folders = dict.fromkeys(os.path.dirname(each.file) for each in trained if each.file)
    manifest = replace(predictions.manifest, inputs=(*predictions.manifest.inputs, *folders))
    return with_trained_on(predictions, np.array(seen)).with_manifest(manifest)
