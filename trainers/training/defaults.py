"""The settings that annot chooses by the device, the model and the data."""

import math
from dataclasses import replace

import numpy as np

from annot.schema.box_formats import BoxFormat, box_areas
from annot.schema.dataset import Dataset
from annot.trainers.devices import best_precision, chosen_device, processes, usable_gpus
from annot.trainers.models.base import Detector
from annot.trainers.models.dense.detector import DenseDetector
from annot.trainers.models.dense.dinov2 import Dinov2Detector
from annot.trainers.settings import TrainSettings
from annot.trainers.training.dense_defaults import dense_image_size, with_crop_defaults

_EPOCHS = 30
# On a GPU, a small dataset gets more epochs, to make this many steps.
_MIN_GPU_STEPS = 1000
_CPU_BATCH = 4
_GPU_BATCH = 8
# A fast GPU waits for Python, and takes as long for a small batch as for this one.
_LARGE_BATCH = 16
_MIN_IMAGES_FOR_LARGE_BATCH = 128
# A further GPU is used only while an epoch keeps this many steps.
_MIN_STEPS_PER_EPOCH = 8
# The limits of the input's longer side on a CPU. Small images lower the first to the last.
_MIN_CPU_SIZE = 384
_MAX_CPU_SIZE = 640
_MIN_CPU_SIZE_FOR_SMALL_IMAGES = 224
# The side, in input pixels, from which an object spans more than a cell of a stride-32 backbone.
_MIN_OBJECT_SIDE = 48
# An aspect ratio is given to a model as the size of an image that is this high.
_NOMINAL_HEIGHT = 1000


def configure(detector: Detector, settings: TrainSettings, dataset: Dataset) -> TrainSettings:
    """Set the detector's input size for this data, and return the settings with all decided."""
    device = chosen_device(settings.device)
    train = dataset.select_split("train")
    widths, heights = dataset.sizes_wh.T
    aspect = float(np.median(widths / heights))
    if not settings.freeze:
        settings = replace(
            settings, freeze="backbone" if _freezes(detector, device.type) else "none"
        )
    trains_all_on_gpu = device.type != "cpu" and settings.freeze == "none"
    settings = replace(
        settings,
        image_size=settings.image_size or _image_size(settings, detector, train, aspect),
        augment=settings.augment or ("strong" if trains_all_on_gpu else "light"),
        learning_rate=settings.learning_rate or detector.learning_rate,
        precision=settings.precision or best_precision(device),
    )
    if settings.weight_decay is None:
        settings = replace(settings, weight_decay=detector.weight_decay)
    typical_wh = round(aspect * _NOMINAL_HEIGHT), _NOMINAL_HEIGHT
    detector.info.size_wh = detector.input_size(typical_wh, settings.image_size)

    if isinstance(detector, DenseDetector) and trains_on_crops(settings, detector):
        return with_crop_defaults(settings, detector, len(train))
    settings = replace(
        settings, batch_size=settings.batch_size or _batch_size(device.type, len(train))
    )
    if settings.epochs or settings.max_minutes:
        return settings
    on_cpu = device.type == "cpu"
    return replace(settings, epochs=_EPOCHS if on_cpu else _gpu_epochs(settings, detector, train))


def gpus_to_use(settings: TrainSettings, detector: Detector, train: Dataset) -> int:
    """How many processes annot should start. The dense head is too small to share."""
    if trains_on_crops(settings, detector):
        return 1
    useful = len(train) // (_MIN_STEPS_PER_EPOCH * (settings.batch_size or 1))
    return max(min(usable_gpus(settings.device), useful), 1)


def trains_on_crops(settings: TrainSettings, detector: Detector) -> bool:
    if isinstance(detector, Dinov2Detector):
        return settings.freeze != "none"
    return isinstance(detector, DenseDetector)


def _freezes(detector: Detector, device_type: str) -> bool:
    if isinstance(detector, DenseDetector):
        return isinstance(detector, Dinov2Detector)
    return device_type == "cpu" and detector.backbone() is not None


def _batch_size(device_type: str, images: int) -> int:
    if device_type == "cpu":
        return _CPU_BATCH
    if device_type == "cuda" and images >= _MIN_IMAGES_FOR_LARGE_BATCH:
        return _LARGE_BATCH
    return _GPU_BATCH


def _gpu_epochs(settings: TrainSettings, detector: Detector, train: Dataset) -> int:
    ranks = max(processes().num_processes, gpus_to_use(settings, detector, train))
    steps_per_epoch = math.ceil(len(train) / ((settings.batch_size or 1) * ranks))
    return max(_EPOCHS, math.ceil(_MIN_GPU_STEPS / steps_per_epoch))


def _image_size(settings: TrainSettings, detector: Detector, train: Dataset, aspect: float) -> int:
    """Where pixels cost time, only as many as the class with the smallest objects needs."""
    smallest = _smallest_object_share(train)
    if isinstance(detector, Dinov2Detector):
        return dense_image_size(settings, detector, train, aspect, smallest)
    if chosen_device(settings.device).type != "cpu" and not isinstance(detector, DenseDetector):
        return detector.native_longer_side(aspect)
    needed = _MIN_OBJECT_SIDE / smallest if smallest else _MAX_CPU_SIZE
    typical_side = np.median(train.sizes_wh.max(axis=1))
    min_size = np.clip(typical_side, _MIN_CPU_SIZE_FOR_SMALL_IMAGES, _MIN_CPU_SIZE)
    return min(detector.native_size, int(np.clip(needed, min_size, _MAX_CPU_SIZE)))


def _smallest_object_share(train: Dataset) -> float:
    """The median side of the smallest class's objects, as a share of their image's longer side."""
    longer_sides = train.sizes_wh.max(axis=1)
    object_sides = np.sqrt(box_areas(train.boxes(BoxFormat.XYXY))) / longer_sides[train.image_ids]
    class_medians = [
        float(np.median(object_sides[train.category_ids == each]))
        for each in np.unique(train.category_ids)
    ]
    return min(class_medians, default=1)
