"""From settings and data to an engine that is ready to train."""

import math
from dataclasses import replace

import numpy as np
import torch
from accelerate.utils import gather_object

from annot.findings import counted
from annot.logs import logger
from annot.schema.box_formats import BoxFormat, box_areas
from annot.schema.classes import class_counts
from annot.schema.dataset import Dataset
from annot.trainers.data.batches import View, Views
from annot.trainers.devices import best_precision, chosen_device, processes
from annot.trainers.models import loading
from annot.trainers.models.base import Detector
from annot.trainers.settings import TrainSettings
from annot.trainers.training import setup
from annot.trainers.training.engine import Engine


def new_detector(settings: TrainSettings, dataset: Dataset) -> tuple[Detector, str, str]:
    torch.manual_seed(settings.seed)
    with processes().local_main_process_first():
        detector, name, wanted = loading.for_training(settings, dataset.classes)
    detector.expect_classes(torch.tensor(class_counts(dataset.select_split("train"))))
    return detector, name, wanted


def sized(settings: TrainSettings, dataset: Dataset) -> tuple[Detector, TrainSettings, str, str]:
    """The detector with its input size set, the completed settings, and the model's two names."""
    detector, name, wanted = new_detector(settings, dataset)
    sizes = dataset.sizes_wh
    aspect = float(np.median(sizes[:, 0] / sizes[:, 1]))
    settings = setup.completed(settings, detector, dataset.select_split("train"), aspect)
    detector.card.size_wh = detector.input_size((round(1000 * aspect), 1000), settings.image_size)
    return detector, settings, name, wanted


def start_engine(settings: TrainSettings, dataset: Dataset) -> tuple[Engine, str, str]:
    detector, completed, name, wanted = sized(settings, dataset)
    if detector.most_boxes and (
        crowded := int((np.diff(dataset.offsets) > detector.most_boxes).sum())
    ):
        logger.warning(
            "%s with more than the %d boxes that this model can find",
            counted(crowded, "image"),
            detector.most_boxes,
        )
    return Engine(detector, completed), name, wanted


def fit_passes(engine: Engine, dataset: Dataset) -> None:
    """Halve the images in a pass until those with the most boxes fit, with room for the optimiser.

    Several ranks must settle this before they start. A lone one does so when memory runs out.
    """
    views = Views(dataset, engine.detector.input_size((1, 1)), "none", 0)
    busiest, size = np.argsort(-np.diff(dataset.offsets)).tolist(), engine.pass_size
    engine.set_training()
    while size > 1:
        try:
            moments = [torch.empty_like(each) for each in (*engine.detector.parameters(),) * 2]
            chosen = [View(image, 0) for image in np.resize(busiest, size).tolist()]
            with engine.unsynced():
                engine.backward(views.batch(chosen, engine.device), 1)
            del moments
            break
        except torch.OutOfMemoryError:
            size //= 2
        finally:
            engine.optimizer.zero_grad()
    engine.pass_size = min(gather_object([size]))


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
