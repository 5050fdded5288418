"""The second stage: a closer look at each proposed box, which moves its sides and scores it."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from annot.trainers.devices import in_float32

_CHANNELS, _HIDDEN = 32, 256
# A box is sampled on a grid with this many points a side, which reaches this far from its centre.
_POINTS, _REACH = 7, 0.65
# An output of 1 moves a side by this share of the box.
_SHIFT_UNIT = 0.2
_PRIOR_LOGIT = -2.0
_MIN_SIDE = 1e-3


class Refined(NamedTuple):
    """`logits` has shape (B, boxes, classes), and `boxes` is xyxy from 0 to 1."""

    logits: Tensor
    boxes: Tensor


class Refiner(nn.Module):
    """It sees each box at one size, so what it learns on one object holds for objects of any."""

    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.narrowing = nn.Conv2d(channels, _CHANNELS, 1)
        self.layers = nn.Sequential(
            nn.Linear(_CHANNELS * _POINTS**2, _HIDDEN),
            nn.LayerNorm(_HIDDEN),
            nn.ReLU(),
            nn.Linear(_HIDDEN, _HIDDEN),
            nn.ReLU(),
        )
        self.classifier = nn.Linear(_HIDDEN, classes)
        self.locator = nn.Linear(_HIDDEN, 4)
        for parameter in (*self.locator.parameters(), self.classifier.weight):
            nn.init.zeros_(parameter)
        nn.init.constant_(self.classifier.bias, _PRIOR_LOGIT)

    def forward(self, maps: Tensor, boxes: Tensor) -> Refined:
        """`maps` has shape (B, channels, rows, columns), and `boxes` (B, boxes, 4)."""
        centres = (boxes[..., :2] + boxes[..., 2:]) / 2
        sizes = (boxes[..., 2:] - boxes[..., :2]).clamp(min=_MIN_SIDE)
        steps = torch.linspace(-_REACH, _REACH, _POINTS, device=boxes.device)
        grid = torch.stack(torch.meshgrid(steps, steps, indexing="xy"), dim=2).flatten(0, 1)
        points = centres[:, :, None] + sizes[:, :, None] * grid
        samples = functional.grid_sample(
            self.narrowing(maps).float(), 2 * points - 1, align_corners=False
        )
        hidden = self.layers(samples.transpose(1, 2).flatten(2))
        logits, shifts = (in_float32(layer)(hidden) for layer in (self.classifier, self.locator))
        return Refined(logits, boxes + _SHIFT_UNIT * shifts * sizes.repeat(1, 1, 2))
