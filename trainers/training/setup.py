"""From settings and data to an engine that is ready to train, and its feed."""

import numpy as np
import torch
from accelerate.utils import gather_object

from annot.findings import count_text
from annot.logs import logger
from annot.schema.classes import class_counts
from annot.schema.dataset import Dataset
from annot.trainers.devices import processes
from annot.trainers.models import loading
from annot.trainers.models.dense.dinov2 import Dinov2Detector
from annot.trainers.models.loading import StartingModel
from annot.trainers.settings import TrainSettings
from annot.trainers.training.crop_feed import PixelCropFeed
from annot.trainers.training.defaults import configure, trains_on_crops
from annot.trainers.training.feature_feed import FeatureFeed
from annot.trainers.training.feed import Feed, ImageFeed
from annot.trainers.training.step import Engine

TRAINING_MEMORY_ADVICE = "Lower --image-size, or choose a smaller --model."


def load_starting_model(settings: TrainSettings, dataset: Dataset) -> StartingModel:
    torch.manual_seed(settings.seed)
    with processes().local_main_process_first():
        model = loading.load_for_training(settings, dataset.classes)
    model.detector.set_class_counts(torch.tensor(class_counts(dataset.select_split("train"))))
    return model


def configured_model(
    settings: TrainSettings, dataset: Dataset
) -> tuple[StartingModel, TrainSettings]:
    """The model that a new run starts from, and the run's settings with all decided."""
    model = load_starting_model(settings, dataset)
    settings = configure(model.detector, settings, dataset)
    max_boxes = model.detector.max_boxes
    if max_boxes and (crowded := int((np.diff(dataset.offsets) > max_boxes).sum())):
        logger.warning(
            "%s with more than the %d boxes that this model can find",
            count_text(crowded, "image"),
            max_boxes,
        )
    return model, settings


def start_engine(settings: TrainSettings, dataset: Dataset) -> Engine:
    model, settings = configured_model(settings, dataset)
    return Engine(model.detector, settings)


def feed_for(engine: Engine, dataset: Dataset) -> Feed:
    detector = engine.detector
    if isinstance(detector, Dinov2Detector) and detector.extractor:
        return FeatureFeed(engine, dataset, detector, detector.extractor)
    if trains_on_crops(engine.settings, detector):
        return PixelCropFeed(engine, dataset)
    feed = ImageFeed(engine, dataset)
    if engine.ranks.num_processes > 1 and engine.device.type == "cuda":
        fit_pass_size(engine, feed)
    return feed


def fit_pass_size(engine: Engine, feed: ImageFeed) -> None:
    """Halve the images in a pass until the largest batch fits, with room for the optimizer.

    Several ranks must settle this before they start. A lone one does so when memory runs out.
    """
    size = engine.pass_size
    while size > 1:
        try:
            # Adam will keep two moments for each parameter.
            moments = [torch.empty_like(each) for each in 2 * list(engine.detector.parameters())]
            engine.rehearse(feed.largest_batch(size))
            del moments
            break
        except torch.OutOfMemoryError:
            size //= 2
    engine.pass_size = min(gather_object([size]))
