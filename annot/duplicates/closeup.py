"""Whether two images with like thumbnails differ anywhere, seen closely enough for small objects.

Resizing and compression leave errors that grow with the contrast around them, all over the image.
An object that came, went or changed leaves an error that stands out from those.
"""

from typing import NamedTuple

import numpy as np
from PIL import Image

from annot.arrays import Floats, Ints, Mask
from annot.duplicates.thumbnails import turned, turned_boxes
from annot.images.decoding import load_upright, opened, read_header
from annot.schema.box_formats import same_box

# The longer side at which images are compared. It rises until each box spans so many pixels, and
# more if only one of the images has that box.
_LEAST_SIDE, _MOST_SIDE = 320, 2048
_BOX_PIXELS, _DISPUTED_BOX_PIXELS = 12, 32
# A first look at this size settles most pairs of frames, at a fraction of the cost.
_GLANCE_SIDE = 160
# Grey levels added to the local contrast, so that noise on a flat area is a small error.
_FLAT_CONTRAST = 48
# Pixels by which the whole picture must have shifted to show that the camera moved. Resizing and
# flipping shift it a little too.
_SHIFT, _SHIFT_IF_UNALTERED = 0.75, 0.25
_TO_YCBCR = np.array(
    [[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]], np.float32
)
# Two boxes of a class are the same label if no edge is off by more than this share of their size.
_SAME_BOX = 0.01


class _Limit(NamedTuple):
    """An error stands out if it is over `least` plus so many times the pair's usual error."""

    least: float
    times_usual: float

    def passed_by(self, errors: np.ndarray, usual: float) -> bool:
        return bool(errors.max(initial=0) > self.least + self.times_usual * usual)


# As shares of the local contrast. Where the labels disagree too, less is needed, and the less the
# images were altered, the less again.
_ANYWHERE = _Limit(0.24, 1.5)
_DISPUTED, _DISPUTED_AT_ONE_SIZE = _Limit(0.13, 1.5), _Limit(0.085, 2.2)
_DISPUTED_IF_STORED_ALIKE = _Limit(0.045, 2.2)
_DISPUTED_COLOUR = _Limit(0.12, 2.5)
# Levels by which the colours of a spot must lean opposite ways in the two images.
_CLASH = 20
# A copy with less colour than this, in levels, was made grey.
_LEAST_COLOUR = 0.5


class Photo(NamedTuple):
    """An image file and its labels."""

    file: str
    xyxy_normalized: Floats
    classes: Ints


def disputed_boxes(first: Photo, second: Photo, turn: int) -> Floats:
    """The boxes that only one of the two has, in the second's frame."""
    ours = turned_boxes(first.xyxy_normalized, np.full(len(first.classes), turn))
    theirs = second.xyxy_normalized
    slack = _SAME_BOX * (theirs[:, 2:] - theirs[:, :2]).max(axis=1) + 1e-4
    twins = first.classes[:, None] == second.classes
    twins &= same_box(ours[:, None], theirs, slack)
    return np.vstack([ours[~twins.any(axis=1)], theirs[~twins.any(axis=0)]])


def differ(first: Photo, second: Photo, turn: int) -> bool:
    """Whether the first, under `turn`, shows something that the second does not, or the reverse."""
    sizes = np.array([read_header(photo.file)[:2] for photo in (first, second)])
    if turn & 4:
        sizes[0] = sizes[0, ::-1]
    available_wh, disputed = sizes.min(axis=0), disputed_boxes(first, second, turn)
    if available_wh.max() > 2 * _GLANCE_SIDE:
        ours, theirs = _planes(first, second, turn, _scaled(available_wh, _GLANCE_SIDE))
        if _shapes_differ(ours[0], theirs[0], disputed, _DISPUTED):
            return True
    side = max(
        _side_to_show(second.xyxy_normalized, available_wh, _BOX_PIXELS),
        _side_to_show(disputed, available_wh, _DISPUTED_BOX_PIXELS),
    )
    ours, theirs = _planes(first, second, turn, _scaled(available_wh, side))
    one_size = bool((sizes[0] == sizes[1]).all())
    if _shift(ours[0], theirs[0]) > (_SHIFT_IF_UNALTERED if one_size and not turn else _SHIFT):
        return True
    strict = _DISPUTED
    if one_size:
        stored_alike = not turn and compression(first.file) == compression(second.file)
        strict = _DISPUTED_IF_STORED_ALIKE if stored_alike else _DISPUTED_AT_ONE_SIZE
    if _shapes_differ(ours[0], theirs[0], disputed, strict):
        return True
    return _colours_differ(_halved(np.stack([ours[1:], theirs[1:]])), disputed)


def compression(file: str) -> int:
    """Equal for JPEGs of one quality, and for all other files."""
    with opened(file) as image:
        return hash(str(getattr(image, "quantization", None)))


def _shapes_differ(ours: np.ndarray, theirs: np.ndarray, disputed: Floats, strict: _Limit) -> bool:
    contrast, difference = _contrast(ours, theirs), smoothed(ours - theirs)
    errors = np.abs(difference) / contrast
    usual = _usual(errors)
    if _ANYWHERE.passed_by(errors, usual):
        return True
    if not len(disputed):
        return False
    # One may be the blurrier, which shows most on the sharp edges of an object.
    inside = box_mask(disputed, ours.shape)
    sharpness = smoothed(ours + theirs - smoothed(ours + theirs))[inside]
    blur = sharpness @ difference[inside] / (sharpness @ sharpness + 1)
    return strict.passed_by(np.abs(difference[inside] - blur * sharpness) / contrast[inside], usual)


def _colours_differ(colours: np.ndarray, disputed: Floats) -> bool:
    """`colours` has the two colour planes of each image."""
    if colours.std(axis=(2, 3)).max(axis=1).min() < _LEAST_COLOUR:
        return False
    if len(disputed):
        errors = (np.abs(smoothed(colours[0] - colours[1])) / _contrast(*colours)).max(axis=0)
        if _DISPUTED_COLOUR.passed_by(errors[box_mask(disputed, errors.shape)], _usual(errors)):
            return True
    # Compression and a change of saturation wash a spot's colour out, but never reverse it.
    ours, theirs = smoothed(colours) - smoothed(colours, 5)
    return bool((ours * theirs).sum(axis=0).min() < -(_CLASH**2))


def _side_to_show(xyxy_normalized: Floats, available_wh: Ints, pixels: int) -> float:
    sides = ((xyxy_normalized[:, 2:] - xyxy_normalized[:, :2]) * available_wh).max(axis=1)
    wanted = pixels * available_wh.max() / sides[sides > 0].min(initial=np.inf)
    return float(np.clip(wanted, _LEAST_SIDE, _MOST_SIDE))


def _scaled(available_wh: Ints, side: float) -> Ints:
    scale = min(side / available_wh.max(), 1)
    return np.asarray((available_wh * scale).round().clip(min=8).astype(np.int64))


def _planes(first: Photo, second: Photo, turn: int, size_wh: Ints) -> list[np.ndarray]:
    """The brightness and the two colour differences of each, shape (3, height, width)."""
    both = _equally_exposed(_pixels(first.file, size_wh, turn), _pixels(second.file, size_wh, 0))
    return [np.tensordot(_TO_YCBCR, each, 1) for each in both]


def _pixels(file: str, size_wh: Ints, turn: int) -> np.ndarray:
    """Red, green and blue, shape (3, height, width)."""
    width, height = (size_wh[::-1] if turn & 4 else size_wh).tolist()
    image = load_upright(file, max(width, height))
    image = image.resize((width, height), Image.Resampling.BILINEAR)
    return turned(np.moveaxis(np.asarray(image), 2, 0), turn).astype(np.float32, order="C")


def around(values: np.ndarray, combine: np.ufunc, reach: int) -> np.ndarray:
    """Each pixel combined with all that are up to `reach` rows and columns from it."""
    height, width = values.shape[-2:]
    rows, columns = (np.arange(-reach, side + reach).clip(0, side - 1) for side in (height, width))
    padded = values.take(rows, axis=-2)
    values = padded[..., :height, :].copy()
    for shift in range(1, 2 * reach + 1):
        combine(values, padded[..., shift : shift + height, :], out=values)
    padded = values.take(columns, axis=-1)
    values = padded[..., :width].copy()
    for shift in range(1, 2 * reach + 1):
        combine(values, padded[..., shift : shift + width], out=values)
    return values


def _equally_exposed(ours: np.ndarray, theirs: np.ndarray) -> list[np.ndarray]:
    """The two, with the darker made as bright as the other. Burnt-out pixels tell nothing of that."""
    both = [ours, theirs]
    samples = np.stack([each[:, ::4, ::4].reshape(3, -1) for each in both])
    unburnt = samples.max(axis=(0, 1)) < 250
    greys = _TO_YCBCR[0] @ (samples[..., unburnt] if unburnt.mean() > 0.25 else samples)
    means, spreads = greys.mean(axis=1), greys.std(axis=1).clip(min=1)
    dark, bright = means.argsort().tolist()
    gain = spreads[bright] / spreads[dark]
    both[dark] = ((both[dark] - means[dark]) * gain + means[bright]).clip(0, 255)
    return both


def smoothed(values: np.ndarray, reach: int = 1) -> np.ndarray:
    return np.asarray(around(values, np.add, reach) / (2 * reach + 1) ** 2)


def _shift(ours: np.ndarray, theirs: np.ndarray) -> float:
    """How far apart the two lie as a whole, in pixels."""
    slopes = np.stack(np.gradient(smoothed(ours + theirs) / 2))[:, ::2, ::2].reshape(2, -1)
    difference = smoothed(ours - theirs)[::2, ::2].ravel()
    return float(np.hypot(*np.linalg.solve(slopes @ slopes.T + np.eye(2), slopes @ difference)))


def _contrast(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """The range of values around each pixel, in whichever image it is wider."""
    both = np.stack([ours, theirs])
    ranges = around(both, np.maximum, 2) - around(both, np.minimum, 2)
    return np.asarray(ranges.max(axis=0) + _FLAT_CONTRAST)


def _usual(errors: np.ndarray) -> float:
    return float(np.percentile(errors[::2, ::2], 95))


def _halved(planes: np.ndarray) -> np.ndarray:
    """At half the size, as JPEG stores colour."""
    height, width = (side // 2 * 2 for side in planes.shape[-2:])
    corners = [planes[..., y:height:2, x:width:2] for y in (0, 1) for x in (0, 1)]
    return np.asarray(np.mean(corners, axis=0))


def box_mask(xyxy_normalized: Floats, shape: tuple[int, ...]) -> Mask:
    """The pixels in and right next to these boxes."""
    mask = np.zeros(shape, bool)
    corners = xyxy_normalized * np.tile(shape[::-1], 2) + np.array([-1, -1, 2, 2])
    for x1, y1, x2, y2 in corners.clip(min=0).astype(int).tolist():
        mask[y1:y2, x1:x2] = True
    return mask
