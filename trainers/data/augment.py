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
from annot.trainers.settings import Augment

_PADDING_GREY = 114
_LEAST_VISIBLE = 0.25
_SHARE_MOVED = 0.8
_LUMA = np.array([0.299, 0.587, 0.114])
# Its product with a colour is the cross product with the grey axis, about which hue turns.
_ABOUT_GREY = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / np.sqrt(3)


class Variation(NamedTuple):
    """What is done to one image. A point from -1 to 1 goes to `point * scale + shift`.

    A negative scale is a flip. `colour` is a 3 x 3 matrix for RGB.
    """

    scale: Floats
    shift: Floats
    colour: Floats
    contrast: float


def draw_variation(strength: Augment, seed: Sequence[int]) -> Variation:
    rng = np.random.default_rng(seed)
    zoom, shift, colour, hue = (
        (0.4, 0.2, 0.3, 0.03) if strength == "strong" else (0.15, 0.08, 0.1, 0)
    )
    if rng.random() > _SHARE_MOVED:
        zoom = shift = 0
    flipped = rng.random(2) < (0.5, 0.5 if strength == "overhead" else 0)
    brightness, contrast, saturation = rng.uniform(1 - colour, 1 + colour, 3)
    saturating = saturation * np.eye(3) + (1 - saturation) * _LUMA
    angle = 2 * np.pi * rng.uniform(-hue, hue)
    turning = np.cos(angle) * np.eye(3) + (1 - np.cos(angle)) / 3 + np.sin(angle) * _ABOUT_GREY
    return Variation(
        np.where(flipped, -1, 1) * rng.uniform(1 - zoom, 1 + zoom),
        2 * rng.uniform(-shift, shift, 2),
        brightness * turning @ saturating,
        contrast,
    )


def varied_target(target: Target, variation: Variation) -> Target:
    """Boxes that mostly leave the picture are dropped."""
    corners = 2 * target.boxes.numpy().reshape(-1, 2, 2) - 1
    moved = (corners * variation.scale + variation.shift + 1) / 2
    boxes = np.sort(moved, axis=1).reshape(-1, 4)
    visible = boxes.clip(0, 1)
    keep = (box_areas(visible) > 0) & (box_areas(visible) >= _LEAST_VISIBLE * box_areas(boxes))
    return Target(
        torch.from_numpy(visible[keep]).float(), torch.from_numpy(target.labels.numpy()[keep])
    )


def varied_pixels(pixels: Tensor, variations: Sequence[Variation]) -> Tensor:
    """`pixels` is uint8 of shape (B, 3, H, W), and so is the result."""
    scale, shift, colour, contrast = (
        to_device(torch.from_numpy(np.array(values, dtype=np.float32)), pixels.device)
        for values in zip(*variations)
    )
    xs, ys = (
        (_pixel_centres(size, pixels.device) - shift[:, axis, None]) / scale[:, axis, None]
        for axis, size in enumerate((pixels.shape[3], pixels.shape[2]))
    )
    sources = torch.stack(torch.broadcast_tensors(xs[:, None, :], ys[:, :, None]), dim=-1)
    moved = functional.grid_sample(pixels.float() - _PADDING_GREY, sources, align_corners=False)
    coloured = (colour @ (moved.flatten(2) + _PADDING_GREY)).view_as(moved)
    contrasted = coloured.mean(dim=(1, 2, 3), keepdim=True).lerp(
        coloured, contrast.view(-1, 1, 1, 1)
    )
    return contrasted.round_().clamp_(0, 255).to(torch.uint8)


def _pixel_centres(count: int, device: torch.device) -> Tensor:
    return torch.linspace(1 / count - 1, 1 - 1 / count, count, device=device)
