"""Box-aware augmentation in a few named strengths, done for a whole batch on the model's device."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from annot.arrays import Floats
from annot.schema.box_formats import box_areas
from annot.trainers.devices import to_device
from annot.trainers.models.base import Target
from annot.trainers.models.preprocessing import PADDING_GREY
from annot.trainers.settings import Augment

# A box with less than this share of its area left in the image is dropped.
_MIN_VISIBLE = 0.25
# The other images are neither zoomed nor shifted.
_MOVE_PROBABILITY = 0.8
_FLIP_PROBABILITY = 0.5
# The weights of red, green and blue in brightness (ITU-R BT.601).
_LUMA = np.array([0.299, 0.587, 0.114])
# Its product with a colour is the cross product with the grey axis, about which hue turns.
_CROSS_WITH_GREY = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / np.sqrt(3)


class _Limits(NamedTuple):
    """The largest changes: `shift` as a share of the image, `hue` of a full turn."""

    zoom: float
    shift: float
    colour: float
    hue: float = 0
    flips_vertically: bool = False


_LIGHT = _Limits(zoom=0.15, shift=0.08, colour=0.1)
_LIMITS = {
    "light": _LIGHT,
    "strong": _Limits(zoom=0.4, shift=0.2, colour=0.3, hue=0.03),
    "overhead": _LIGHT._replace(flips_vertically=True),
}


class Transform(NamedTuple):
    """What is done to one image. A point from -1 to 1 goes to `point * scale + shift`.

    A negative scale is a flip. `colour` is a 3 x 3 matrix for RGB.
    """

    scale: Floats
    shift: Floats
    colour: Floats
    contrast: float


def random_transform(strength: Augment, seed: Sequence[int], mirrored: bool | None) -> Transform:
    """`mirrored` is whether left and right change places. With None, chance decides."""
    rng = np.random.default_rng(seed)
    limits = _LIMITS[strength]
    if rng.random() > _MOVE_PROBABILITY:
        limits = limits._replace(zoom=0, shift=0)
    flipped_xy = rng.random(2) < _FLIP_PROBABILITY
    if mirrored is not None:
        flipped_xy[0] = mirrored
    flipped_xy[1] &= limits.flips_vertically
    brightness, contrast, saturation = rng.uniform(1 - limits.colour, 1 + limits.colour, 3)
    saturation_matrix = saturation * np.eye(3) + (1 - saturation) * _LUMA
    hue_matrix = _hue_rotation(2 * np.pi * rng.uniform(-limits.hue, limits.hue))
    return Transform(
        scale=np.where(flipped_xy, -1, 1) * rng.uniform(1 - limits.zoom, 1 + limits.zoom),
        shift=2 * rng.uniform(-limits.shift, limits.shift, 2),  # the image is 2 across
        colour=brightness * hue_matrix @ saturation_matrix,
        contrast=contrast,
    )


def _hue_rotation(angle: float) -> Floats:
    """Rodrigues' formula for a rotation about the grey axis."""
    cos, sin = np.cos(angle), np.sin(angle)
    rotation: Floats = cos * np.eye(3) + (1 - cos) / 3 + sin * _CROSS_WITH_GREY
    return rotation


def transform_target(target: Target, transform: Transform) -> Target:
    corners = 2 * target.boxes.numpy().reshape(-1, 2, 2) - 1
    moved = (corners * transform.scale + transform.shift + 1) / 2
    return visible_part(np.sort(moved, axis=1).reshape(-1, 4), target.labels)


def visible_part(boxes: Floats, labels: Tensor) -> Target:
    """Of xyxy boxes that may reach past 0 and 1."""
    visible = boxes.clip(0, 1)
    keep = (box_areas(visible) > 0) & (box_areas(visible) >= _MIN_VISIBLE * box_areas(boxes))
    return Target(torch.from_numpy(visible[keep]).float(), torch.from_numpy(labels.numpy()[keep]))


def transform_pixels(pixels: Tensor, transforms: Sequence[Transform]) -> Tensor:
    """`pixels` is uint8 of shape (B, 3, H, W), and so is the result."""
    scale, shift, *_ = _as_tensors(transforms, pixels.device)
    height, width = pixels.shape[2:]
    xs = (_pixel_centres(width, pixels.device) - shift[:, :1]) / scale[:, :1]
    ys = (_pixel_centres(height, pixels.device) - shift[:, 1:]) / scale[:, 1:]
    sources = torch.stack(torch.broadcast_tensors(xs[:, None, :], ys[:, :, None]), dim=-1)
    # grid_sample pads with zero, so grey is made zero for it.
    moved = functional.grid_sample(pixels.float() - PADDING_GREY, sources, align_corners=False)
    return recoloured(moved + PADDING_GREY, transforms)


def recoloured(pixels: Tensor, transforms: Sequence[Transform]) -> Tensor:
    """From float of shape (B, 3, H, W) to uint8, with only the transforms' colour and contrast."""
    *_, colour, contrast = _as_tensors(transforms, pixels.device)
    coloured = (colour @ pixels.flatten(2)).view_as(pixels)
    mean = coloured.mean(dim=(1, 2, 3), keepdim=True)
    contrasted = coloured.sub_(mean).mul_(contrast.view(-1, 1, 1, 1)).add_(mean)
    return contrasted.round_().clamp_(0, 255).to(torch.uint8)


def _as_tensors(transforms: Sequence[Transform], device: torch.device) -> list[Tensor]:
    """One for each field."""
    return [
        to_device(torch.from_numpy(np.array(values, dtype=np.float32)), device)
        for values in zip(*transforms)
    ]


def _pixel_centres(count: int, device: torch.device) -> Tensor:
    return torch.linspace(1 / count - 1, 1 - 1 / count, count, device=device)
