"""Predicting on images, folders and datasets."""

import os
from dataclasses import asdict, replace
from typing import Any

import pyarrow as pa

from annot.analysis.runs import Run, is_run, open_run, run_data
from annot.converters.detection import NothingFoundError
from annot.converters.options import Data, ReadOptions
from annot.converters.reading import read_images, read_with
from annot.logs import log_findings
from annot.media.names import split_suffix
from annot.schema import tables
from annot.schema.dataset import Dataset
from annot.schema.errors import DataError
from annot.schema.join import class_partners, image_partners
from annot.schema.notes import Notes, loss
from annot.settings import check_keywords
from annot.trainers.detections import USUAL_THRESHOLD, as_dataset
from annot.trainers.inference import detect_all, readied
from annot.trainers.models import loading
from annot.trainers.settings import PredictSettings

_NO_FILE = loss(
    "image-not-predicted", "image", "without a readable file left out", drops_images=True
)


def predict(model: str | os.PathLike[str] | Run, data: Data, **options: Any) -> Dataset:
    """The model's boxes for an image, a folder of images, or a dataset in any format.

    `options` are the fields of `PredictSettings` and `ReadOptions`.
    """
    check_keywords(options, PredictSettings, ReadOptions)
    settings, images = PredictSettings.pick(options), images_of(data, ReadOptions.pick(options))
    usable = images.has_pixels
    if not usable.any():
        raise DataError("None of the image files was found. --image-dir says where they are.")
    notes = Notes()
    notes.add_images(_NO_FILE, images, ~usable)
    log_findings(notes.findings())
    images = images.select_images(usable)
    name = model.run if isinstance(model, Run) else os.fspath(model)
    predictor = (
        loading.load_prompted(name, settings.prompt) if settings.prompt else loading.load(name)
    )
    settings = readied(predictor, settings)
    found, card = detect_all(predictor, images, settings), predictor.card
    threshold = next(
        t for t in (settings.threshold, card.threshold, USUAL_THRESHOLD) if t is not None
    )
    predictions = _with_ids_of(images, as_dataset(images, found, card, threshold))
    record = {key: value for key, value in asdict(settings).items() if value} | {
        "threshold": threshold
    }
    manifest = predictions.manifest
    if is_run(name):
        trained = run_data(open_run(name)).used_part()
        manifest = replace(manifest, inputs=(*manifest.inputs, *trained.manifest.inputs))
        if seen := _training_images(trained, images):
            record["training_images"] = seen
    manifest = manifest.after("predict", model=name, **record)
    return predictions.with_manifest(manifest).with_findings(notes.findings())


def _training_images(trained: Dataset, images: Dataset) -> int:
    """How many of these images, by name, a run trained on."""
    rows = image_partners(images, trained)
    return int(trained.in_split("train")[rows[rows >= 0]].sum())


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


def _with_ids_of(data: Dataset, predictions: Dataset) -> Dataset:
    """Where the data numbers its classes, its numbers win, so that results join it by id too."""
    if data.categories["source_id"].null_count == len(data.categories):
        return predictions
    rows = class_partners(predictions, data)
    ids = data.categories["source_id"].take(pa.array(rows, mask=rows < 0))
    return replace(
        predictions, categories=tables.with_columns(predictions.categories, source_id=ids)
    )
