"""A model from a few labels, in about a minute."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from annot.labelling.options import TRAINING_MINUTES, PickOptions
from annot.prepare.options import SplitOptions
from annot.prepare.splitting import split
from annot.runs import Run
from annot.schema.dataset import Dataset
from annot.trainers.settings import CPU_MODEL, TrainSettings
from annot.trainers.training.api import train
from annot.trainers.training.dense_defaults import hurried_image_size

_VAL_SHARE = 0.2
_MIN_IMAGES_WITH_BOXES = 3


def can_train_on(labels: Dataset) -> bool:
    usable = labels.has_pixels & ~labels.in_split("test") & (np.diff(labels.offsets) > 0)
    return int(usable.sum()) >= _MIN_IMAGES_WITH_BOXES


def with_val(labels: Dataset, seed: int) -> Dataset:
    """Labels that have no val split get one. Their test split stays as it is."""
    test = labels.in_split("test")
    if labels.in_split("val").any() and (~test & ~labels.in_split("val")).any():
        return labels
    # The first images are few, and val is of no use without boxes.
    rows = np.flatnonzero(~test & labels.has_pixels & (np.diff(labels.offsets) > 0))
    shares = SplitOptions(train=1 - _VAL_SHARE, val=_VAL_SHARE, test=0, seed=seed, replace=True)
    val = rows[split(labels.select_images(rows), settings=shares).in_split("val")]
    splits = np.where(test, "test", "train").astype(object)
    splits[val if 0 < len(val) < len(rows) else rows[-1:]] = "val"
    return labels.with_images(split=splits.tolist())


def train_quickly(labels: Dataset, out: Path, settings: TrainSettings, options: PickOptions) -> Run:
    """dinov2 is the default on any device, as it needs the fewest labels."""
    settings = replace(settings, model=settings.model_name or CPU_MODEL)
    if settings.model == CPU_MODEL:
        size = settings.image_size or hurried_image_size(labels)
        settings = replace(
            settings, backbone=settings.backbone or options.embedder, image_size=size
        )
    if not (settings.epochs or settings.max_minutes):
        settings = replace(settings, max_minutes=TRAINING_MINUTES)
    return train(labels, out, force=True, settings=settings)
