"""Whether two images with matching thumbnails differ anywhere, seen closely enough for small objects.

Resizing and compression leave errors that grow with the contrast around them, all over the image.
An object that came, went or changed leaves an error that stands out from those.
"""

from typing import NamedTuple

import numpy as np
from PIL import Image

from annot.arrays import Floats, Ints
from annot.duplicates.filters import box_mask, local_max, local_mean, local_min
from annot.duplicates.image_set import CopyPair, ImageLabels, ImageSet
from annot.duplicates.transforms import IDENTITY, SWAP_AXES, transform_pixels
from annot.images.decoding import load_upright, open_image, read_header
from annot.schema.box_formats import same_box

# The longer side at which images are compared. It rises until each box spans enough pixels.
_MIN_SIDE = 320
_MAX_SIDE = 2048
_MIN_BOX_PIXELS = 12
_MIN_DISPUTED_BOX_PIXELS = 32
# A first comparison at this size settles most pairs of frames, at a fraction of the cost.
_PREVIEW_SIDE = 160
# A very narrow image keeps this many pixels across, for the filters to work on.
_MIN_SHORT_SIDE = 8

# Two boxes of a class are the same label if no edge is off by more than this share of their size,
# plus this share of the image, which allows for rounding.
_BOX_TOLERANCE = 0.01
_ROUNDING_TOLERANCE = 1e-4

# Pixels by which the whole picture must have shifted to show that the camera moved. Resizing and
# flipping shift it a little too.
_MAX_SHIFT = 0.75
_MAX_SHIFT_IF_UNALTERED = 0.25

# A pixel from this level up may be clipped, and tells nothing of the exposure. Such pixels are left
# out as long as more than this share remains.
_OVEREXPOSED_LEVEL = 250
_MIN_WELL_EXPOSED_SHARE = 0.25

# The local contrast is the range of levels within this many pixels. Some levels are added to it, so
# that noise on a flat area is a small error.
_CONTRAST_RADIUS = 2
_CONTRAST_FLOOR = 48
# A pair's typical error is this percentile, on which a small object has no effect.
_TYPICAL_PERCENTILE = 95

# A copy with less colour than this, in levels, was made grey.
_MIN_COLOUR_STD = 0.5
# A spot's colour is measured against that within this many pixels. Two images differ if it departs
# from that in opposite directions, by more than this many levels.
_SURROUNDINGS_RADIUS = 5
_MAX_COLOUR_REVERSAL = 20

_RGB_TO_YCBCR = np.array(
    [[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]], np.float32
)


class _ErrorLimit(NamedTuple):
    """`base`, a share of the local contrast, plus a multiple of the pair's typical error."""

    base: float
    times_typical: float

    def is_exceeded(self, errors: np.ndarray, typical: float) -> bool:
        return bool(errors.max(initial=0) > self.base + self.times_typical * typical)


_LIMIT_ANYWHERE = _ErrorLimit(0.24, 1.5)
# In a disputed box a smaller error is enough, and the less the images were altered, the smaller.
_LIMIT_DISPUTED = _ErrorLimit(0.13, 1.5)
_LIMIT_DISPUTED_SAME_SIZE = _ErrorLimit(0.085, 2.2)
_LIMIT_DISPUTED_SAME_ENCODING = _ErrorLimit(0.045, 2.2)
_LIMIT_DISPUTED_COLOUR = _ErrorLimit(0.12, 2.5)


def disputed_boxes(labels: ImageLabels, pair: CopyPair) -> Floats:
    """The boxes that only one of the two images has, in the frame of the copy."""
    first_boxes, first_classes = labels.on_image(pair.first, pair.transform)
    copy_boxes, copy_classes = labels.on_image(pair.copy)
    longer_sides = (copy_boxes[:, 2:] - copy_boxes[:, :2]).max(axis=1)
    tolerances = _BOX_TOLERANCE * longer_sides + _ROUNDING_TOLERANCE
    same = first_classes[:, None] == copy_classes
    same &= same_box(first_boxes[:, None], copy_boxes, tolerances)
    return np.vstack([first_boxes[~same.any(axis=1)], copy_boxes[~same.any(axis=0)]])


def are_distinct(images: ImageSet, first: int, second: int) -> bool:
    """Whether two rows are different photographs, under whichever transform fits best."""
    matching = images.with_matching_thumbnails([(first, second)])
    return not matching or pixels_differ(images, matching[0])


def pixels_differ(images: ImageSet, pair: CopyPair) -> bool:
    """Whether either image of the pair shows something that the other does not."""
    files = images.file(pair.first), images.file(pair.copy)
    first_wh, copy_wh = (read_header(file)[:2] for file in files)
    if pair.transform & SWAP_AXES:
        first_wh = first_wh[::-1]
    common_wh = np.minimum(first_wh, copy_wh)
    disputed = disputed_boxes(images.labels, pair)

    if common_wh.max() > 2 * _PREVIEW_SIDE:
        first, copy = _load_ycbcr(files, pair.transform, _shrink(common_wh, _PREVIEW_SIDE))
        if _brightness_differs(first[0], copy[0], disputed, _LIMIT_DISPUTED):
            return True

    boxes, _ = images.labels.on_image(pair.copy)
    side = max(
        _side_to_show(boxes, common_wh, _MIN_BOX_PIXELS),
        _side_to_show(disputed, common_wh, _MIN_DISPUTED_BOX_PIXELS),
    )
    first, copy = _load_ycbcr(files, pair.transform, _shrink(common_wh, side))
    unaltered = first_wh == copy_wh and pair.transform == IDENTITY
    if _global_shift(first[0], copy[0]) > (_MAX_SHIFT_IF_UNALTERED if unaltered else _MAX_SHIFT):
        return True

    if unaltered and compression_key(files[0]) == compression_key(files[1]):
        limit = _LIMIT_DISPUTED_SAME_ENCODING
    elif first_wh == copy_wh:
        limit = _LIMIT_DISPUTED_SAME_SIZE
    else:
        limit = _LIMIT_DISPUTED
    if _brightness_differs(first[0], copy[0], disputed, limit):
        return True
    return _colours_differ(_halve(np.stack([first[1:], copy[1:]])), disputed)


def compression_key(file: str) -> int:
    """Equal for JPEGs of one quality, and for all other files."""
    with open_image(file) as image:
        return hash(str(getattr(image, "quantization", None)))


def _side_to_show(xyxy_normalized: Floats, size_wh: Ints, min_box_pixels: int) -> float:
    """The longer side of the image at which the smallest of these boxes spans enough pixels."""
    box_sides = ((xyxy_normalized[:, 2:] - xyxy_normalized[:, :2]) * size_wh).max(axis=1)
    smallest = box_sides[box_sides > 0].min(initial=np.inf)
    return float(np.clip(min_box_pixels * size_wh.max() / smallest, _MIN_SIDE, _MAX_SIDE))


def _shrink(size_wh: Ints, max_side: float) -> Ints:
    scale = min(max_side / size_wh.max(), 1)
    return np.asarray((size_wh * scale).round().clip(min=_MIN_SHORT_SIDE).astype(np.int64))


def _load_ycbcr(files: tuple[str, str], transform: int, size_wh: Ints) -> list[np.ndarray]:
    """The brightness and the two colour differences of each, shape (3, height, width)."""
    first = _load_rgb(files[0], transform, size_wh)
    copy = _load_rgb(files[1], IDENTITY, size_wh)
    return [np.tensordot(_RGB_TO_YCBCR, rgb, 1) for rgb in _match_exposure(first, copy)]


def _load_rgb(file: str, transform: int, size_wh: Ints) -> np.ndarray:
    """Shape (3, height, width), where the size is that after the transform."""
    width, height = size_wh.tolist()
    if transform & SWAP_AXES:
        width, height = height, width
    image = load_upright(file, max(width, height))
    image = image.resize((width, height), Image.Resampling.BILINEAR)
    planes = np.moveaxis(np.asarray(image), 2, 0)
    return transform_pixels(planes, transform).astype(np.float32, order="C")


def _match_exposure(first: np.ndarray, second: np.ndarray) -> list[np.ndarray]:
    """The two, with the darker given the brightness and contrast of the other."""
    both = [first, second]
    samples = np.stack([rgb[:, ::4, ::4].reshape(3, -1) for rgb in both])
    well_exposed = samples.max(axis=(0, 1)) < _OVEREXPOSED_LEVEL
    if well_exposed.mean() > _MIN_WELL_EXPOSED_SHARE:
        samples = samples[..., well_exposed]
    greys = _RGB_TO_YCBCR[0] @ samples
    means, stds = greys.mean(axis=1), greys.std(axis=1).clip(min=1)
    dark, bright = means.argsort().tolist()
    gain = stds[bright] / stds[dark]
    both[dark] = ((both[dark] - means[dark]) * gain + means[bright]).clip(0, 255)
    return both


def _global_shift(first: np.ndarray, second: np.ndarray) -> float:
    """How far apart the two lie as a whole, in pixels: one step of Lucas-Kanade."""
    gradients = np.stack(np.gradient(local_mean(first + second) / 2))[:, ::2, ::2].reshape(2, -1)
    difference = local_mean(first - second)[::2, ::2].ravel()
    # The identity keeps the system solvable for a flat image.
    shift = np.linalg.solve(gradients @ gradients.T + np.eye(2), gradients @ difference)
    return float(np.hypot(*shift))


def _brightness_differs(
    first: np.ndarray, second: np.ndarray, disputed: Floats, disputed_limit: _ErrorLimit
) -> bool:
    contrast = _local_contrast(first, second)
    difference = local_mean(first - second)
    errors = np.abs(difference) / contrast
    typical = _typical_error(errors)
    if _LIMIT_ANYWHERE.is_exceeded(errors, typical):
        return True
    if not len(disputed):
        return False
    # One may be the blurrier, which shows most on the sharp edges of an object. So the part of the
    # difference that follows the edges is fitted by least squares, and taken off.
    inside = box_mask(disputed, first.shape)
    edges = local_mean(first + second - local_mean(first + second))[inside]
    blur = edges @ difference[inside] / (edges @ edges + 1)
    remaining = np.abs(difference[inside] - blur * edges) / contrast[inside]
    return disputed_limit.is_exceeded(remaining, typical)


def _colours_differ(colours: np.ndarray, disputed: Floats) -> bool:
    """`colours` has the two colour planes of each image, shape (2, 2, height, width)."""
    if colours.std(axis=(2, 3)).max(axis=1).min() < _MIN_COLOUR_STD:
        return False
    if len(disputed):
        difference = np.abs(local_mean(colours[0] - colours[1]))
        errors = (difference / _local_contrast(*colours)).max(axis=0)
        inside = box_mask(disputed, errors.shape)
        if _LIMIT_DISPUTED_COLOUR.is_exceeded(errors[inside], _typical_error(errors)):
            return True
    # Compression and a change of saturation wash a spot's colour out, but never reverse it.
    first, second = local_mean(colours) - local_mean(colours, _SURROUNDINGS_RADIUS)
    return bool((first * second).sum(axis=0).min() < -(_MAX_COLOUR_REVERSAL**2))


def _local_contrast(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The range of values around each pixel, in whichever image it is wider."""
    both = np.stack([first, second])
    ranges = local_max(both, _CONTRAST_RADIUS) - local_min(both, _CONTRAST_RADIUS)
    return np.asarray(ranges.max(axis=0) + _CONTRAST_FLOOR)


def _typical_error(errors: np.ndarray) -> float:
    return float(np.percentile(errors[::2, ::2], _TYPICAL_PERCENTILE))


def _halve(planes: np.ndarray) -> np.ndarray:
    """At half the size, as JPEG stores colour."""
    height, width = (side // 2 * 2 for side in planes.shape[-2:])
    quarters = [planes[..., y:height:2, x:width:2] for y in (0, 1) for x in (0, 1)]
    return np.asarray(np.mean(quarters, axis=0))
