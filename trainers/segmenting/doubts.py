"""Which of a model's masks a person should look at."""

from typing import TYPE_CHECKING, Any

import numpy as np

from annot.notes import Note
from annot.schema import extras
from annot.schema.box_formats import BoxFormat
from annot.schema.dataset import Dataset

if TYPE_CHECKING:
    from annot.trainers.segmenting.sam import BoxMask

DOUBT = "mask_doubt"
"""The key of the reason, among an object's own extras."""
DOUBTFUL = Note("mask-doubtful", "outline", "in doubt; --json lists each with its reason")

_MIN_QUALITY = 0.8
_MAX_SPILL = 0.15
# The share of its box that the rectangle around a mask should cover.
_MIN_SPAN = 0.6


def doubt_about(mask: BoxMask) -> str | None:
    rows, columns = (np.flatnonzero(mask.pixels.any(axis=axis)) for axis in (1, 0))
    span = (np.ptp(rows) + 1) * (np.ptp(columns) + 1) / mask.pixels.size
    if span < _MIN_SPAN:
        return "it spans only a part of its box"
    if mask.spill > _MAX_SPILL:
        return "it ran past its box, and was cut off"
    return "the model is unsure of it" if mask.quality < _MIN_QUALITY else None


def doubtful_masks(dataset: Dataset) -> list[dict[str, Any]]:
    """Each object whose outline `segment` has put in doubt."""
    own = extras.extras_for(dataset.annotations["extras"], extras.OWN)
    paths, xyxy = dataset.images["path"].to_pylist(), dataset.boxes(BoxFormat.XYXY)
    return [
        {
            "image": paths[dataset.image_ids[row]],
            "label": dataset.class_names[dataset.category_ids[row]],
            "xyxy": xyxy[row].tolist(),
            "reason": fields[DOUBT],
        }
        for row, fields in enumerate(own)
        if DOUBT in fields
    ]
