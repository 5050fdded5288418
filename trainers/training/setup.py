"""From settings and data to an engine that is ready to train."""

import numpy as np
import torch
from accelerate.utils import gather_object

from annot.findings import count_text
from annot.logs import logger
from annot.schema.classes import class_counts
from annot.schema.dataset import Dataset
from annot.trainers.data.batches import BatchLoader, ImageKey
from annot.trainers.devices import processes
from annot.trainers.models import loading
from annot.trainers.models.base import Detector
from annot.trainers.models.loading import StartingModel
from annot.trainers.settings import TrainSettings
from annot.trainers.training.defaults import with_defaults
from annot.trainers.training.step import Engine

TRAINING_MEMORY_ADVICE = "Lower --image-size, or choose a smaller --model."
# An aspect ratio is given to a model as the size of an image that is this high.
_NOMINAL_HEIGHT = 1000


def load_starting_model(settings: TrainSettings, dataset: Dataset) -> StartingModel:
    torch.manual_seed(settings.seed)
    with processes().local_main_process_first():
        model = loading.load_for_training(settings, dataset.classes)
    model.detector.set_class_counts(torch.tensor(class_counts(dataset.select_split("train"))))
    return model


def configure(detector: Detector, settings: TrainSettings, dataset: Dataset) -> TrainSettings:
    """Set the detector's input size for this data, and return the settings with all decided."""
    widths, heights = dataset.sizes_wh.T
    aspect = float(np.median(widths / heights))
    settings = with_defaults(settings, detector, dataset.select_split("train"), aspect)
    typical_wh = round(aspect * _NOMINAL_HEIGHT), _NOMINAL_HEIGHT
    detector.info.size_wh = detector.input_size(typical_wh, settings.image_size)
    return settings


def start_engine(settings: TrainSettings, dataset: Dataset) -> tuple[Engine, StartingModel]:
    model = load_starting_model(settings, dataset)
    settings = configure(model.detector, settings, dataset)
    max_boxes = model.detector.max_boxes
    if max_boxes and (crowded := int((np.diff(dataset.offsets) > max_boxes).sum())):
        logger.warning(
            "%s with more than the %d boxes that this model can find",
            count_text(crowded, "image"),
            max_boxes,
        )
    return Engine(model.detector, settings), model


def fit_pass_size(engine: Engine, dataset: Dataset) -> None:
    """Halve the images in a pass until those with the most boxes fit, with room for the optimizer.

    Several ranks must settle this before they start. A lone one does so when memory runs out.
    """
    loader = BatchLoader(dataset, engine.detector.preprocessing())
    most_boxes_first = np.argsort(-np.diff(dataset.offsets)).tolist()
    size = engine.pass_size
    engine.set_training()
    while size > 1:
        try:
            # Adam will keep two moments for each parameter.
            moments = [torch.empty_like(each) for each in 2 * list(engine.detector.parameters())]
            keys = [ImageKey(row) for row in np.resize(most_boxes_first, size).tolist()]
            with engine.no_sync():
                engine.backward(loader.batch(keys, engine.device), 1)
            del moments
            break
        except torch.OutOfMemoryError:
            size //= 2
        finally:
            engine.optimizer.zero_grad()
    engine.pass_size = min(gather_object([size]))
