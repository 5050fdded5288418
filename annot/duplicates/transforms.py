"""The eight flips and quarter turns of an image, each a number made of three bits."""

import numpy as np

from annot.arrays import Floats, Ints

IDENTITY = 0
MIRROR_X = 1
MIRROR_Y = 2
SWAP_AXES = 4
"""Applied after the mirroring."""
TRANSFORMS = range(8)


def transform_pixels(pixels: np.ndarray, transform: int) -> np.ndarray:
    """A view of `pixels`, whose last two axes are y and x."""
    if transform & MIRROR_X:
        pixels = pixels[..., ::-1]
    if transform & MIRROR_Y:
        pixels = pixels[..., ::-1, :]
    if transform & SWAP_AXES:
        pixels = pixels.swapaxes(-1, -2)
    return pixels


def transform_boxes(xyxy_normalized: Floats, transforms: Ints) -> Floats:
    """Each box under its own transform."""
    corners = xyxy_normalized.reshape(-1, 2, 2)
    bits = transforms[:, None, None]
    corners = np.where(bits & np.array([MIRROR_X, MIRROR_Y]), 1 - corners, corners)
    corners = np.where(bits & SWAP_AXES, corners[..., ::-1], corners)
    return np.sort(corners, axis=1).reshape(-1, 4)
