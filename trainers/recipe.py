"""The choices that annot makes where the user made none."""

import math
from dataclasses import replace

import numpy as np

from annot.schema.box_formats import BoxFormat, box_areas
from annot.schema.dataset import Dataset
from annot.trainers.devices import best_precision, chosen_device, processes
from annot.trainers.models.base import Detector
from annot.trainers.settings import TrainSettings

DEFAULT_EPOCHS = 30
_LEAST_GPU_STEPS = 1000
_IMAGES_FOR_LARGE_BATCH = 128
_CPU_SIZES = 384, 640
# The side, in input pixels, from which an object spans more than a cell of a stride-32 backbone.
_EASY_SIDE = 48


def completed(
    settings: TrainSettings, detector: Detector, train: Dataset, aspect: float
) -> TrainSettings:
    """Every setting decided."""
    device = chosen_device(settings.device)
    on_cpu = device.type == "cpu"
    size = (
        min(detector.native_size, _cpu_image_size(train))
        if on_cpu
        else detector.native_longer_side(aspect)
    )
    batch_size = settings.batch_size or _batch_size(device.type, len(train))
    epochs = DEFAULT_EPOCHS if on_cpu else _gpu_epochs(len(train), batch_size)
    return replace(
        settings,
        epochs=settings.epochs or (None if settings.max_minutes else epochs),
        image_size=settings.image_size or size,
        batch_size=batch_size,
        learning_rate=settings.learning_rate or detector.learning_rate,
        freeze=settings.freeze or ("backbone" if on_cpu and detector.backbone() else "none"),
        precision=settings.precision or best_precision(device),
    )


def _batch_size(device_type: str, images: int) -> int:
    """A fast GPU waits for Python, and takes as long for 8 images as for 16."""
    if device_type == "cpu":
        return 4
    return 16 if device_type == "cuda" and images >= _IMAGES_FOR_LARGE_BATCH else 8


def _gpu_epochs(images: int, batch_size: int) -> int:
    steps_per_epoch = math.ceil(images / (batch_size * processes().num_processes))
    return max(DEFAULT_EPOCHS, math.ceil(_LEAST_GPU_STEPS / steps_per_epoch))


def _cpu_image_size(train: Dataset) -> int:
    """Pixels cost time, so only as many as the class with the smallest objects needs."""
    longer_sides = train.sizes_wh.max(axis=1)
    shares = np.sqrt(box_areas(train.boxes(BoxFormat.XYXY))) / longer_sides[train.image_ids]
    typical = [
        np.median(shares[train.category_ids == each]) for each in np.unique(train.category_ids)
    ]
    needed = _EASY_SIDE / max(min(typical, default=1), 1e-3)
    least = min(_CPU_SIZES[0], max(np.median(longer_sides), 224))
    return int(np.clip(needed, least, _CPU_SIZES[1]))
