"""Predicting on images, folders and datasets."""

import os
from collections.abc import Iterable
from dataclasses import asdict, replace

import numpy as np

from annot.converters.joining.reference import with_classes_of
from annot.converters.options import Data, ReadOptions
from annot.converters.reading.api import read_images, read_with
from annot.converters.reading.detection import NothingFoundError
from annot.errors import DataError
from annot.files.fingerprints import fingerprint
from annot.files.names import split_suffix
from annot.logs import log_findings
from annot.notes import Notes, loss
from annot.runs import Run, is_run
from annot.schema.authors import with_trained_on
from annot.schema.dataset import Dataset
from annot.settings import name_list
from annot.trainers.data.lineage import lineage_of
from annot.trainers.models import loading
from annot.trainers.models.base import Found
from annot.trainers.prediction.detections import SCORE_FLOOR, USUAL_THRESHOLD, as_dataset
from annot.trainers.prediction.inference import detect_all, readied
from annot.trainers.settings import PredictSettings

_NO_FILE = loss(
    "image-not-predicted", "image", "without a readable file left out", drops_images=True
)
_MOST_KEPT = 3_000_000


def predict(
    model: str | os.PathLike[str] | Run,
    data: Data,
    *,
    settings: PredictSettings = PredictSettings(),
    reading: ReadOptions = ReadOptions(),
) -> Dataset:
    """The model's boxes for an image, a folder of images, or a dataset in any format."""
    images = images_of(data, reading)
    if not images.has_pixels.any():
        raise DataError("None of the image files was found. --image-dir says where they are.")
    name = model.run if isinstance(model, Run) else os.fspath(model)
    predictor = (
        loading.load_prompted(name, ",".join(name_list(settings.prompt)))
        if settings.prompt
        else loading.load(name)
    )
    settings, card, notes = readied(predictor, settings), predictor.card, Notes()
    found = detect_all(predictor, images.select_images(images.has_pixels), settings)
    predicted = np.flatnonzero(images.has_pixels)[list(found)]
    notes.add_images(_NO_FILE, images, ~np.isin(np.arange(len(images)), predicted))
    if not found:
        raise DataError("None of the images can be decoded.", notes.findings())
    log_findings(notes.findings())

    own = USUAL_THRESHOLD if card.threshold is None else card.threshold
    threshold = own if settings.threshold is None else settings.threshold
    # A threshold that the user gave is final. The model's own only hides the rest.
    floor = min(own, _score_floor(found.values())) if settings.threshold is None else threshold
    images = images.select_images(predicted)
    full = with_classes_of(as_dataset(images, list(found.values()), card, floor), images)
    if is_run(name):
        full = _with_training_marked(full, name)
    record = {key: value for key, value in asdict(settings).items() if value}
    record |= {"model": name, "threshold": threshold}
    if settings.threshold is None or threshold <= (card.threshold or -1):
        record["model_threshold"] = own
    full = full.with_manifest(full.manifest.after("predict", **record))
    shown = full.select_annotations(full.scores >= threshold)
    return replace(shown, findings=tuple(notes.findings()), all_predictions=full)


def _score_floor(found: Iterable[Found]) -> float:
    """The lowest score that is kept. For very many images it rises, to bound the memory."""
    scores = np.concatenate([each.scores.numpy() for each in found])
    if len(scores) <= _MOST_KEPT:
        return SCORE_FLOOR
    return max(SCORE_FLOOR, float(np.partition(scores, -_MOST_KEPT)[-_MOST_KEPT]))


def _with_training_marked(predictions: Dataset, run: str) -> Dataset:
    """Mark the images that the run, or one that it started from, was trained on.

    A name alone counts only in a train split, as other photographs may have it too.
    """
    trained = [each for each in lineage_of(run) if each.split == "train"]
    contents, names = {each.fingerprint for each in trained}, {each.path for each in trained}
    columns = (predictions.images[name].to_pylist() for name in ("file", "path", "split"))
    seen = [
        fingerprint(file) in contents or (split == "train" and path in names)
        for file, path, split in zip(*columns)
    ]
    folders = dict.fromkeys(os.path.dirname(each.file) for each in trained if each.file)
    manifest = replace(predictions.manifest, inputs=(*predictions.manifest.inputs, *folders))
    return with_trained_on(predictions, np.array(seen)).with_manifest(manifest)


def images_of(data: Data, options: ReadOptions) -> Dataset:
    """Labels are not needed here, so those that cannot be read stop nothing."""
    if isinstance(data, Dataset):
        return read_with(data, options)
    if not (os.path.isfile(data) and split_suffix(os.fspath(data))[1]):
        try:
            return read_with(data, replace(options, skip_invalid=True))
        except NothingFoundError:
            if options.format:
                raise
    return read_with(read_images(data), options)
