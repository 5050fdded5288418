"""Images that come as PIL images, arrays or tensors, in place of files."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np
from PIL import Image

from annot.arrays import to_numpy
from annot.errors import UsageError
from annot.images.contrast import stretch_to_uint8
from annot.images.decoding import upright_in_8_bits

_CHANNEL_COUNTS = (1, 3, 4)
_BATCH_DIMENSIONS = 4


def is_one_image(images: Any) -> bool:
    """False for a list or a batch of them."""
    if hasattr(images, "ndim"):
        return bool(images.ndim != _BATCH_DIMENSIONS)
    return isinstance(images, str | bytes | os.PathLike) or not isinstance(images, Iterable)


def rgb_image(source: Any, bgr: bool = False) -> Image.Image:
    """Upright RGB, as from a file with these pixels. `bgr` is the channel order of an array."""
    if isinstance(source, Image.Image):
        image = source
    elif hasattr(source, "ndim"):
        image = _from_array(to_numpy(source), bgr)
    else:
        hint = " cv2.imread gives that when it cannot read a file." if source is None else ""
        raise UsageError(
            f"An image is a path, a PIL image or an array; got {type(source).__name__}.{hint}"
        )
    if not min(image.size):
        raise UsageError(f"The image is empty: {image.width} x {image.height} pixels.")
    return upright_in_8_bits(image)


def _from_array(pixels: np.ndarray, bgr: bool) -> Image.Image:
    if pixels.ndim == 2:
        pixels = pixels[:, :, None]
    if (
        pixels.ndim == 3
        and pixels.shape[2] not in _CHANNEL_COUNTS
        and len(pixels) in _CHANNEL_COUNTS
    ):
        pixels = pixels.transpose(1, 2, 0)  # torch has the channels first
    if pixels.ndim != 3 or pixels.shape[2] not in _CHANNEL_COUNTS or not pixels.size:
        raise UsageError(f"An image must have shape (height, width, 3); got {pixels.shape}.")
    if pixels.dtype == np.uint16:
        pixels = stretch_to_uint8(pixels[:, :, :3])
    if pixels.dtype != np.uint8:
        raise UsageError(
            f"An image must be of uint8, from 0 to 255; got {pixels.dtype}. "
            "For values from 0 to 1, pass (image * 255).round().astype('uint8')."
        )
    height, width, channels = pixels.shape
    mode = {1: "L", 3: "RGB", 4: "RGBA"}[channels]
    order = mode.replace("RGB", "BGR") if bgr else mode
    return Image.frombytes(mode, (width, height), np.ascontiguousarray(pixels).data, "raw", order)
