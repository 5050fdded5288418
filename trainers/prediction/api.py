"""Predicting on images, folders, datasets and videos."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from annot.converters.joining.reference import with_classes_of
from annot.converters.options import Data, ReadOptions, WriteOptions
from annot.converters.reading.api import read_images
from annot.converters.registry import get_format
from annot.converters.writing.api import Report, output_format, write_dataset
from annot.errors import DataError, UsageError
from annot.files.fingerprints import fingerprint
from annot.files.scratch import scratch_path
from annot.images.decoding import read_header
from annot.images.in_memory import is_one_image, rgb_image
from annot.logs import findings_not_logged, log_findings
from annot.notes import Notes, loss
from annot.output.destination import reserve_output
from annot.output.staging import add_to_marker
from annot.render.drawn_images import save_drawn_images
from annot.runs import is_run
from annot.runtime.progress import is_first_rank
from annot.schema.authors import with_trained_on
from annot.schema.dataset import Dataset
from annot.schema.rows import Sample
from annot.trainers.data.lineage import lineage_of
from annot.trainers.models.info import SCORE_FLOOR
from annot.trainers.prediction.datasets import as_dataset
from annot.trainers.prediction.found import Found
from annot.trainers.prediction.model import ImageInput, Model, ModelName, ensure_model
from annot.trainers.prediction.videos import (
    DRAWINGS_DIR,
    SavedVideoPredictions,
    detect_frames,
    save_drawn_videos,
    save_video_predictions,
    videos_in,
)
from annot.trainers.settings import PredictSettings
from annot.video.files import Video

_NO_FILE = loss(
    "image-not-predicted", "image", "without a readable file left out", drops_images=True
)
# To bound the memory, the lowest scores are dropped beyond this many predictions.
_MAX_PREDICTIONS = 3_000_000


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
    model: ModelName | Model,
    data: Data | ImageInput | Sequence[ImageInput],
    *,
    settings: PredictSettings = PredictSettings(),
    reading: ReadOptions = ReadOptions(),
) -> Dataset:
    """The model's boxes for an image, a list or folder of images, a dataset or a video.

    An array is RGB. To predict more than once, pass the result of `annot.load` as the model.
    """
    notes = Notes()
    if not isinstance(data, Dataset | str | os.PathLike):
        data = _images_from_memory(data)
    if videos := videos_in(data, reading, notes):
        loaded = ensure_model(model, settings)
        return _as_predictions(loaded, *detect_frames(loaded, videos, notes), notes)
    images = read_images(data, reading)
    if not images.has_pixels.any():
        raise DataError("None of the image files was found. --image-dir says where they are.")
    loaded = ensure_model(model, settings)
    found = loaded.runner.detect_dataset(images.select_images(images.has_pixels))
    predicted_rows = np.flatnonzero(images.has_pixels)[list(found)]
    notes.add_images(_NO_FILE, images, ~np.isin(np.arange(len(images)), predicted_rows))
    if not found:
        raise DataError("None of the images can be decoded.", notes.findings())
    return _as_predictions(
        loaded, images.select_images(predicted_rows), list(found.values()), notes
    )


def predict_to_folder(
    model: ModelName | Model,
    data: Data,
    out: str | os.PathLike[str],
    *,
    to: str | None = None,
    draw: bool = False,
    settings: PredictSettings = PredictSettings(),
    reading: ReadOptions = ReadOptions(),
    writing: WriteOptions = WriteOptions(),
) -> SavedPredictions | SavedVideoPredictions:
    """Predict, and write the boxes into `out` in the format `to`, else in that of the data.

    Those of a video go into `out/detections.csv` as they are found, unless `to` names a format.
    With `draw`, the images or videos also go into `out/drawn` with their boxes drawn on them.
    A folder that may not be replaced is refused before the model runs.
    """
    if to is not None:
        get_format(to)  # an unknown format is refused before the work, too
    if not is_first_rank():
        return SavedPredictions(predict(model, data, settings=settings, reading=reading), None)
    out = Path(out)
    sources = [os.fspath(data)] if isinstance(data, str | os.PathLike) else []
    name = model.name if isinstance(model, Model) else os.fspath(model)
    with reserve_output(out, writing.force, [*sources, name, *reading.paths()]):
        videos = videos_in(data, reading, Notes())
        if videos and to in (None, "csv"):
            loaded = ensure_model(model, settings)
            return save_video_predictions(loaded, videos, out, draw, writing.strict)
        predictions = predict(model, data, settings=settings, reading=reading)
        target = output_format(predictions, to)
        writing = replace(writing, images="none") if videos else writing
        with findings_not_logged():  # the report has the findings
            report = write_dataset(predictions, out, target, writing, sources)
        if draw:
            _save_drawings(predictions, videos, out)
    return SavedPredictions(predictions, report)


def _images_from_memory(data: Any) -> Dataset:
    """Those that are not files yet become temporary ones, so the result can be drawn and written."""
    samples = []
    for number, source in enumerate([data] if is_one_image(data) else data):
        if isinstance(source, str | os.PathLike):
            name, file = os.path.basename(source), Path(source).expanduser().absolute()
            header = read_header(file)
            size_wh = header.width, header.height
        else:
            name, file, image = f"image{number}.png", scratch_path(".png"), rgb_image(source)
            image.save(file, compress_level=1)
            size_wh = image.size
        samples.append(Sample(name, *size_wh, file=file))
    if not samples:
        raise UsageError("The list of images is empty.")
    return Dataset.from_samples(samples)


def _as_predictions(model: Model, images: Dataset, found: list[Found], notes: Notes) -> Dataset:
    log_findings(notes.findings())
    min_score = model.threshold
    if model.runner.settings.threshold is None:  # the model's own only hides the lower scores
        min_score = min(min_score, _score_floor(found))
    every = as_dataset(images, found, model.runner.backend.info, min_score)
    every = with_classes_of(every, images)
    if is_run(model.name):
        every = _mark_training_images(every, model.name)
    every = every.with_manifest(every.manifest.after("predict", **_manifest_details(model)))
    shown = every.select_annotations(every.scores >= model.threshold)
    return replace(shown, findings=tuple(notes.findings()), all_predictions=every)


def _save_drawings(predictions: Dataset, videos: list[Video], out: Path) -> None:
    if videos:
        save_drawn_videos(videos, predictions, out / DRAWINGS_DIR)
    else:
        save_drawn_images(predictions, out / DRAWINGS_DIR)
    add_to_marker(out, DRAWINGS_DIR)


def _score_floor(found: Iterable[Found]) -> float:
    """The lowest score that is kept."""
    scores = np.concatenate([each.scores for each in found])
    if len(scores) <= _MAX_PREDICTIONS:
        return SCORE_FLOOR
    return max(SCORE_FLOOR, float(np.partition(scores, -_MAX_PREDICTIONS)[-_MAX_PREDICTIONS]))


def _manifest_details(model: Model) -> dict[str, Any]:
    """`model_threshold` is where `eval` counts, so it is left out if the user's own is higher."""
    settings, backend = model.runner.settings, model.runner.backend
    info = backend.info
    details = {key: value for key, value in asdict(settings).items() if value}
    details |= {"precision": backend.precision, "model": model.name, "threshold": model.threshold}
    if settings.threshold is None or (info.threshold and model.threshold <= info.threshold):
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
