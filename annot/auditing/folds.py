"""Making the evidence for an audit where the user has no predictions. This needs torch."""

import math
from dataclasses import replace

from annot.auditing.opinions import with_opinions
from annot.converters.joining.names import match_images
from annot.errors import DataError
from annot.images.decoding import ImageError, load_upright
from annot.runtime.progress import track
from annot.schema.dataset import Dataset
from annot.trainers.devices import chosen_device, dtype_of
from annot.trainers.embeddings.classifying import class_log_chances
from annot.trainers.models import loading
from annot.trainers.models.dense.dinov2 import Dinov2Detector
from annot.trainers.settings import CPU_MODEL, TrainSettings
from annot.trainers.training.cross_validation import cross_validate
from annot.trainers.training.setup import configured_model

_FOLDS = 3
# A fold trains for this many minutes times the square root of the number of images, within limits.
_MINUTES_PER_ROOT, _MIN_MINUTES, _MAX_MINUTES = 0.025, 0.2, 10
# The input's size is chosen as for a run of this length.
_NOMINAL_MINUTES = 2.5
# The feature cache holds this many images by default. With more, each fold takes those that it can.
_MAX_SHARED_IMAGES = 2500


def predict_by_folds(truth: Dataset, folds: int | None, training: TrainSettings) -> Dataset:
    """Without `folds`, annot also chooses how to train. With `dinov2`, each label gets an opinion."""
    if folds is None:
        images = int((truth.labelled & truth.has_pixels).sum())
        if (folds := min(_FOLDS, images // 2)) < 2:
            raise DataError(
                f"An audit needs 4 labelled images with their files, and found {images}."
            )
        training = _quick_settings(truth, training)
    predictions = cross_validate(truth, folds, settings=training)
    if loading.starting_name(training) != CPU_MODEL:
        return predictions
    truth = truth.select_images(match_images(predictions, truth))
    log_chances = class_log_chances(truth, training.backbone, training.device)
    return with_opinions(predictions, truth, log_chances)


def _quick_settings(truth: Dataset, training: TrainSettings) -> TrainSettings:
    """Each image goes through the backbone once, before the folds, so all their time is the head's."""
    usable = truth.select_images(truth.labelled & truth.has_pixels)
    training = replace(training, model=training.model_name or CPU_MODEL)
    shares = loading.starting_name(training) == CPU_MODEL and len(usable) <= _MAX_SHARED_IMAGES
    if not (training.epochs or training.max_minutes):
        minutes = max(_MINUTES_PER_ROOT * math.sqrt(len(usable)), _MIN_MINUTES)
        training = replace(training, max_minutes=minutes if shares else _MAX_MINUTES)
    if not shares or not len(usable.annotations):
        return training
    everything = usable.with_images(split=["train"] * len(usable))
    (detector, _), chosen = configured_model(
        replace(training, max_minutes=_NOMINAL_MINUTES), everything
    )
    if isinstance(detector, Dinov2Detector) and chosen.freeze != "none":
        _cache_features(detector, chosen, usable)
    return replace(training, image_size=chosen.image_size, augment=training.augment or "none")


def _cache_features(detector: Dinov2Detector, settings: TrainSettings, images: Dataset) -> None:
    detector.to(chosen_device(settings.device))
    detector.freeze_backbone(dtype_of(settings.precision), keep_features=True)
    if not (detector.extractor and detector.extractor.cache.capacity()):
        return
    for file in track(images.images["file"].to_pylist(), "Computing features"):
        try:
            image = load_upright(file)
        except ImageError:  # training says so
            continue
        detector.extractor.encode(detector.preprocessing(image.size).resize(image))
