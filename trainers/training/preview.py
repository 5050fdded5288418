"""Training images exactly as the model gets them, to look at."""

import torch
from torchvision.transforms.v2.functional import to_pil_image

from annot.converters.options import Data, ReadOptions
from annot.converters.reading.api import read_with
from annot.files.scratch import scratch_path
from annot.render.sampling import covering_images
from annot.schema.box_formats import BoxFormat
from annot.schema.dataset import Dataset
from annot.schema.rows import Annotation, Box, Sample
from annot.trainers.data.batches import View, Views
from annot.trainers.data.lineage import lineage_of
from annot.trainers.data.selection import with_training_splits
from annot.trainers.settings import TrainSettings
from annot.trainers.training.setup import sized


def augmented(
    dataset: Data,
    count: int = 12,
    *,
    settings: TrainSettings = TrainSettings(),
    reading: ReadOptions = ReadOptions(),
) -> Dataset:
    """Views from the first epochs of a run with these settings, as a dataset for `grid`."""
    dataset = read_with(dataset, reading)
    dataset = with_training_splits(
        dataset, settings.seed, lineage=lineage_of(settings.model)
    ).used_part()
    detector = sized(settings, dataset)[0]
    size = detector.input_size((1, 1))
    train = dataset.select_split("train")
    rows = covering_images(train, count, settings.seed)
    views = [View(rows[index % len(rows)], index // len(rows)) for index in range(count)]
    batch = Views(train, size, settings.augment, settings.seed, detector.antialias).batch(
        views, torch.device("cpu")
    )
    samples = []
    for view, pixels, target in zip(*batch):
        file = scratch_path(".png")
        to_pil_image(pixels).save(file, compress_level=0)
        objects = [
            Annotation(
                train.class_names[label], Box.from_format(box, BoxFormat.XYXY_NORMALIZED, size)
            )
            for box, label in zip(target.boxes.tolist(), target.labels.tolist())
        ]
        samples.append(Sample(train[view.image].path, *size, objects, file=file))
    return Dataset.from_samples(samples, train.class_names)
