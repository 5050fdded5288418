"""COCO's three sizes of object."""

import numpy as np

from annot.schema.box_formats import Floats, Ints

SIZES = ("small", "medium", "large")


def size_classes(areas: Floats) -> Ints:
    """The index into `SIZES`."""
    return (areas >= 32**2).astype(np.int64) + (areas >= 96**2)
