"""From settings and data to an engine that is ready to train."""

import numpy as np
import torch
from accelerate.utils import gather_object

from annot.logs import logger
from annot.schema.classes import class_counts
from annot.schema.dataset import Dataset
from annot.schema.findings import counted
from annot.trainers import recipe
from annot.trainers.data import View, Views
from annot.trainers.devices import processes
from annot.trainers.engine import Engine
from annot.trainers.models import loading
from annot.trainers.models.base import Detector
from annot.trainers.settings import TrainSettings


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
    settings = recipe.completed(settings, detector, dataset.select_split("train"), aspect)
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
