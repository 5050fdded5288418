"""Training images exactly as the model gets them, to look at."""

import torch
from torchvision.transforms.v2.functional import to_pil_image

from annot.converters.options import Data, ReadOptions
from annot.converters.reading.api import ensure_dataset
from annot.files.scratch import scratch_path
from annot.render.sampling import sample_covering_classes
from annot.schema.box_formats import BoxFormat
from annot.schema.dataset import Dataset
from annot.schema.rows import Annotation, Box, Sample
from annot.trainers.data.batches import BatchLoader, ImageKey
from annot.trainers.data.lineage import lineage_of
from annot.trainers.data.selection import with_training_splits
from annot.trainers.data.views import Views
from annot.trainers.settings import TrainSettings
from annot.trainers.training.defaults import configure, trains_on_crops
from annot.trainers.training.setup import load_starting_model


def augmented(
    dataset: Data,
    count: int = 12,
    *,
    settings: TrainSettings = TrainSettings(),
    reading: ReadOptions = ReadOptions(),
) -> Dataset:
    """Images from the first epochs of a run with these settings, as a dataset for `grid`."""
    whole = ensure_dataset(dataset, reading)
    lineage = lineage_of(settings.model_name)
    dataset = with_training_splits(whole, settings.seed, lineage=lineage).used_part()
    detector = load_starting_model(settings, dataset).detector
    settings = configure(detector, settings, dataset)
    train = dataset.select_split("train")
    rows = sample_covering_classes(train, count, settings.seed)
    keys = [ImageKey(rows[index % len(rows)], index // len(rows)) for index in range(count)]
    if trains_on_crops(settings, detector):
        views = Views(train, detector, settings)
        if settings.augment != "none":  # the first view of each image is the image as it is
            keys = [ImageKey(key.row, variant) for variant, key in enumerate(keys, 1)]
        images, targets = map(views.pixels, keys), list(map(views.target, keys))
    else:
        loader = BatchLoader.for_training(train, detector.training_preprocessing(), settings)
        batch = loader.batch(keys, torch.device("cpu"))
        images, targets = iter(batch.pixels), batch.targets
    samples = []
    for key, pixels, target in zip(keys, images, targets):
        size_wh = pixels.shape[2], pixels.shape[1]
        file = scratch_path(".png")
        to_pil_image(pixels).save(file, compress_level=0)
        names = [train.class_names[label] for label in target.labels.tolist()]
        boxes = [
            Box.from_format(box, BoxFormat.XYXY_NORMALIZED, size_wh)
            for box in target.boxes.tolist()
        ]
        annotations = list(map(Annotation, names, boxes))
        samples.append(Sample(train[key.row].path, *size_wh, annotations, file=file))
    return Dataset.from_samples(samples, train.class_names)
