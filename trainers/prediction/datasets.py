"""From what a model found to a dataset of predictions."""

from collections.abc import Sequence

import numpy as np

from annot.schema import tables
from annot.schema.authors import predictions_on
from annot.schema.box_formats import BoxFormat, convert_boxes
from annot.schema.dataset import Dataset
from annot.trainers.models.info import ModelInfo
from annot.trainers.prediction.found import UNUSED_CLASS, Found


def as_dataset(
    images: Dataset, found: Sequence[Found], info: ModelInfo, threshold: float
) -> Dataset:
    """The boxes on these images, clipped to them. Unused slots of a class list are left out."""
    every = Found.joined(found)
    keep = every.usable(info, threshold)
    image_ids = np.repeat(np.arange(len(found)), [len(each.scores) for each in found])[keep]
    kept = every.select(keep)

    names = list(dict.fromkeys(name for name in info.classes if name != UNUSED_CLASS))
    category_of_label = [names.index(name) if name in names else -1 for name in info.classes]
    xyxy = convert_boxes(
        kept.clipped_boxes(), BoxFormat.XYXY_NORMALIZED, BoxFormat.XYXY, images.sizes_wh[image_ids]
    )
    annotations = {
        "image_id": image_ids,
        "category_id": np.take(category_of_label, kept.labels),
        "score": kept.scores.astype(np.float64),
    }
    source_ids = [info.class_ids[info.classes.index(name)] for name in names]
    categories = tables.build_table(tables.CATEGORIES, {"name": names, "source_id": source_ids})
    return predictions_on(images, annotations | dict(zip(tables.CORNERS, xyxy.T)), categories)
