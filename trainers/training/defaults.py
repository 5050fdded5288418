"""The settings that annot chooses by the device, the model and the data."""

import math
from dataclasses import replace

import numpy as np

from annot.schema.box_formats import BoxFormat, box_areas
from annot.schema.dataset import Dataset
from annot.trainers.devices import best_precision, chosen_device, processes
from annot.trainers.models.base import Detector
from annot.trainers.settings import TrainSettings

_EPOCHS = 30
# On a GPU, a small dataset gets more epochs, to make this many steps.
_MIN_GPU_STEPS = 1000
_CPU_BATCH = 4
_GPU_BATCH = 8
# A fast GPU waits for Python, and takes as long for a small batch as for this one.
_LARGE_BATCH = 16
_MIN_IMAGES_FOR_LARGE_BATCH = 128
# The limits of the input's longer side on a CPU. Small images lower the first to the last.
_MIN_CPU_SIZE = 384
_MAX_CPU_SIZE = 640
_MIN_CPU_SIZE_FOR_SMALL_IMAGES = 224
# The side, in input pixels, from which an object spans more than a cell of a stride-32 backbone.
_MIN_OBJECT_SIDE = 48


def with_defaults(
    settings: TrainSettings, detector: Detector, train: Dataset, aspect: float
) -> TrainSettings:
    """Every setting decided. `aspect` is the width of a typical image over its height."""
    device = chosen_device(settings.device)
    batch_size = settings.batch_size or _batch_size(device.type, len(train))
    if device.type == "cpu":
        image_size = min(detector.native_size, _cpu_image_size(train))
        epochs = _EPOCHS
    else:
        image_size = detector.native_longer_side(aspect)
        epochs = _gpu_epochs(len(train), batch_size)
    if not settings.epochs and not settings.max_minutes:
        settings = replace(settings, epochs=epochs)
    if not settings.freeze:
        freezes = device.type == "cpu" and detector.backbone() is not None
        settings = replace(settings, freeze="backbone" if freezes else "none")
    return replace(
        settings,
        image_size=settings.image_size or image_size,
        batch_size=batch_size,
        learning_rate=settings.learning_rate or detector.learning_rate,
        precision=settings.precision or best_precision(device),
    )


def _batch_size(device_type: str, images: int) -> int:
    if device_type == "cpu":
        return _CPU_BATCH
    if device_type == "cuda" and images >= _MIN_IMAGES_FOR_LARGE_BATCH:
        return _LARGE_BATCH
    return _GPU_BATCH


def _gpu_epochs(images: int, batch_size: int) -> int:
    steps_per_epoch = math.ceil(images / (batch_size * processes().num_processes))
    return max(_EPOCHS, math.ceil(_MIN_GPU_STEPS / steps_per_epoch))


def _cpu_image_size(train: Dataset) -> int:
    """Pixels cost time, so only as many as the class with the smallest objects needs."""
    longer_sides = train.sizes_wh.max(axis=1)
    object_sides = np.sqrt(box_areas(train.boxes(BoxFormat.XYXY))) / longer_sides[train.image_ids]
    class_medians = [
        np.median(object_sides[train.category_ids == each])
        for each in np.unique(train.category_ids)
    ]
    smallest = min(class_medians, default=1)
    needed = _MIN_OBJECT_SIDE / smallest if smallest else _MAX_CPU_SIZE
    min_size = np.clip(np.median(longer_sides), _MIN_CPU_SIZE_FOR_SMALL_IMAGES, _MIN_CPU_SIZE)
    return int(np.clip(needed, min_size, _MAX_CPU_SIZE))
