"""The size and the length of a run of the dense head, chosen by the data and the time."""

import math
from dataclasses import replace

import numpy as np

from annot.schema.dataset import Dataset
from annot.trainers.data.crops import MIN_CROP_SIDE
from annot.trainers.devices import processes
from annot.trainers.models.dense.detector import DenseDetector
from annot.trainers.settings import TrainSettings

SECONDS_PER_PATCH = 1.2e-4
"""For the backbone on two cores. Sizes go by this and not by the clock, so that runs repeat."""

_CROPS_PER_STEP = 16
_DINOV2_PATCH = 14
# The number of patches in an image: at least, at most, and at most where time is short.
_MIN_PATCHES, _MAX_PATCHES, _HURRIED_PATCHES = 600, 1600, 750
# The side of a typical object of the smallest class, in patches, from which more are of no use.
_OBJECT_PATCHES = 3.5
# Sides are rounded to this many patches, so that runs on like data share their features.
_SIDE_STEP = 4
# The share of the time that one view of each image should take.
_FEATURE_SHARE = 0.25
# Without a time limit, the size is chosen as for at least this many minutes.
_MIN_NOMINAL_MINUTES = 8
# Without a budget, a run takes this many crops times the square root of the number of images...
_CROPS_PER_ROOT = 2400
# ...and from this many images on, it takes this many minutes.
_MANY_IMAGES, _MINUTES_FOR_MANY = 3000, 30


def patch_count(detector: DenseDetector) -> int:
    """In an image of the data's typical shape."""
    return math.prod(detector.preprocessing().size_wh) // detector.patch_size**2


def crops_per_image(detector: DenseDetector) -> int:
    return max(round(patch_count(detector) / MIN_CROP_SIDE**2), 1)


def dense_image_size(
    settings: TrainSettings,
    detector: DenseDetector,
    train: Dataset,
    aspect: float,
    object_share: float,
) -> int:
    """`object_share` is the side of the smallest class's objects over the image's longer side."""
    elongation = max(aspect, 1 / aspect)
    nominal = max(_MINUTES_FOR_MANY * min(len(train) / _MANY_IMAGES, 1), _MIN_NOMINAL_MINUTES)
    seconds = 60 * (settings.max_minutes or nominal)
    affordable = _FEATURE_SHARE * seconds / (SECONDS_PER_PATCH * len(train))
    needed = (_OBJECT_PATCHES / object_share) ** 2 / elongation if object_share else math.inf
    own = float(np.median(train.sizes_wh.prod(axis=1))) / detector.patch_size**2
    least = np.clip(own, MIN_CROP_SIDE**2, _MIN_PATCHES)
    patches = np.clip(needed, least, np.clip(affordable, _HURRIED_PATCHES, _MAX_PATCHES))
    return _longer_side(patches, elongation, detector.patch_size)


def hurried_image_size(images: Dataset) -> int:
    """For a DINOv2 model that has to be quick on many more images than it is trained on."""
    sizes_wh = images.sizes_wh[images.has_pixels]
    own = np.median(sizes_wh.prod(axis=1)) / _DINOV2_PATCH**2
    elongation = np.median(sizes_wh.max(axis=1) / sizes_wh.min(axis=1))
    return _longer_side(np.clip(own, MIN_CROP_SIDE**2, _HURRIED_PATCHES), elongation, _DINOV2_PATCH)


def _longer_side(patches: float, elongation: float, patch_size: int) -> int:
    return round(math.sqrt(patches * elongation) / _SIDE_STEP) * _SIDE_STEP * patch_size


def with_crop_defaults(
    settings: TrainSettings, detector: DenseDetector, images: int
) -> TrainSettings:
    """The batch and the length of a run on crops. The detector has its size already."""
    settings = replace(settings, batch_size=settings.batch_size or _CROPS_PER_STEP)
    if settings.epochs or settings.max_minutes:
        return settings
    if images >= _MANY_IMAGES:
        return replace(settings, max_minutes=_MINUTES_FOR_MANY)
    crops_per_step = (settings.batch_size or 1) * processes().num_processes
    steps_per_epoch = math.ceil(images * crops_per_image(detector) / crops_per_step)
    crops = _CROPS_PER_ROOT * math.sqrt(images)
    return replace(settings, epochs=math.ceil(crops / (steps_per_epoch * crops_per_step)))
