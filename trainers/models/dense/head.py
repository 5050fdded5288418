"""The head: each cell of a grid proposes a box, from a backbone's features.

Saved models hold only its weights, so a change to what they mean needs a new family name.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from annot.trainers.devices import in_float32
from annot.trainers.models.dense.refiner import Refiner

CELLS_PER_PATCH = 2
"""Along each side."""
_WIDTH, _CELL_WIDTH, _STEM_WIDTH = 96, 64, 32
# The stem sees the image at this many pixels a patch, which its strides divide into cells.
_STEM_PIXELS = 16
# The same features come again and again, so training drops some, and zooms them in or out.
_CHANNEL_DROPOUT = 0.1
_MAX_LOG_ZOOM = 0.3
# The score that each class starts with, as most cells are background.
_PRIOR_SCORE = 0.01
# In cells: a side's distance from the cell's centre at the start, and how far it may lie past it.
_PRIOR_DISTANCE, _OVERSHOOT = 3.0, 0.5
_MAX_LOG_DISTANCE = 5.0
# One in this many cells goes to the second stage. So there can be an object for each patch.
_CELLS_PER_CANDIDATE = 4
# Where time counts, only those that score this much do, but at least this many.
_HOPEFUL_SCORE, _MIN_CANDIDATES = 0.02, 100
# Export needs a bound on their number that fits in 64 bits when it is multiplied by a size.
_MAX_CANDIDATES = 2**24
# The second stage's weight in the geometric mean of the two scores.
_REFINER_SHARE = 0.75


class Proposals(NamedTuple):
    """For each cell: `logits` is (B, rows, columns, classes), and `boxes` is xyxy from 0 to 1.

    `maps` is what they were predicted from, with shape (B, channels, rows, columns).
    """

    logits: Tensor
    boxes: Tensor
    maps: Tensor

    def of_cells(self, cells: Tensor) -> tuple[Tensor, Tensor]:
        """The logits and the boxes of these cells, which have shape (B, count)."""
        images = torch.arange(cells.shape[0], device=cells.device)[:, None]
        return self.logits.flatten(1, 2)[images, cells], self.boxes.flatten(1, 2)[images, cells]


class DenseOutputs(NamedTuple):
    """`scores` has shape (B, candidates, classes), and `boxes` is xyxy from 0 to 1."""

    scores: Tensor
    boxes: Tensor


class DenseHead(nn.Module, ABC):
    """Coarse features say what is where, to within a patch. Fine ones find the edges."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.patches = nn.Sequential(nn.BatchNorm2d(_WIDTH), _Residual(_WIDTH))
        self.context = nn.Sequential(
            _convolution(_WIDTH, _WIDTH, stride=2), _Residual(_WIDTH), _Residual(_WIDTH, dilation=2)
        )
        self.to_cells = nn.Sequential(
            _Residual(_WIDTH),
            nn.Conv2d(_WIDTH, _CELL_WIDTH * CELLS_PER_PATCH**2, 1),
            nn.PixelShuffle(CELLS_PER_PATCH),
        )
        self.cells = _Residual(_CELL_WIDTH)
        self.classifier = nn.Linear(_CELL_WIDTH, classes)
        self.locator = nn.Linear(_CELL_WIDTH, 4)
        for layer in (self.classifier, self.locator):
            nn.init.normal_(layer.weight, std=0.01)
        nn.init.constant_(self.classifier.bias, math.log(_PRIOR_SCORE / (1 - _PRIOR_SCORE)))
        nn.init.zeros_(self.locator.bias)
        self.refiner = Refiner(_CELL_WIDTH, classes)

    @abstractmethod
    def _coarse_and_fine(self, images: Tensor, features: Any) -> tuple[Tensor, Tensor]:
        """A feature map with a vector for each patch, and one with a vector for each cell."""

    def forward(self, images: Tensor, features: Any) -> Proposals:
        """`images` is a normalized batch, and `features` is what the backbone made of it."""
        coarse, fine = self._coarse_and_fine(images, features)
        rows, columns = coarse.shape[2:]
        patches = self.patches(coarse)
        context = functional.interpolate(self.context(patches), scale_factor=2.0)
        cells = self.cells(self.to_cells(patches + context[..., :rows, :columns]) + fine)
        outputs: Proposals = in_float32(self._predict)(cells)
        return outputs

    def detect(self, images: Tensor, features: Any) -> DenseOutputs:
        """Both stages. The cells with the highest scores get the closer look."""
        proposals = self(images, features)
        cells, wanted = self._candidates(proposals.logits.flatten(1, 2).amax(dim=2))
        logits, boxes = proposals.of_cells(cells)
        refined = self.refiner(proposals.maps, boxes)
        scores = (
            logits.sigmoid() ** (1 - _REFINER_SHARE) * refined.logits.sigmoid() ** _REFINER_SHARE
        )
        return DenseOutputs(scores * wanted[..., None], refined.boxes)

    def _candidates(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """From each cell's best logit to the cells for the second stage, and which of them count."""
        logits, cells = logits.topk(logits.shape[1] // _CELLS_PER_CANDIDATE)
        return cells, torch.ones_like(logits)

    def _predict(self, maps: Tensor) -> Proposals:
        cells = maps.permute(0, 2, 3, 1)
        rows, columns = cells.shape[1:3]
        logarithms = self.locator(cells).clamp(max=_MAX_LOG_DISTANCE)
        distances = _PRIOR_DISTANCE * logarithms.exp() - _OVERSHOOT
        left, top, right, bottom = distances.unbind(dim=3)
        x, y = cell_centres(rows, columns, cells.device)
        corners = x - left / columns, y - top / rows, x + right / columns, y + bottom / rows
        return Proposals(self.classifier(cells), torch.stack(corners, dim=3), maps)


class PatchHead(DenseHead):
    """For a vision transformer, which has only patches. A stem on the pixels finds the edges."""

    def __init__(self, channels: int, classes: int) -> None:
        super().__init__(classes)
        self.projection = nn.Linear(channels, _WIDTH, bias=False)
        self.stem = nn.Sequential(
            _convolution(3, _STEM_WIDTH, size=4, stride=4),
            _convolution(_STEM_WIDTH, _CELL_WIDTH, stride=2),
        )
        self.to(memory_format=torch.channels_last)

    def _coarse_and_fine(self, images: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        count, rows, columns, channels = features.shape
        if not torch.is_autocast_enabled(features.device.type):
            features = features.float()
        if self.training:
            features = features * functional.dropout(
                features.new_ones(count, 1, 1, channels), _CHANNEL_DROPOUT
            )
        patches = self.projection(features).permute(0, 3, 1, 2)
        if self.training:
            zoom = math.exp(torch.empty(()).uniform_(-_MAX_LOG_ZOOM, _MAX_LOG_ZOOM))
            rows, columns = round(rows * zoom), round(columns * zoom)
            patches = functional.interpolate(patches, (rows, columns), mode="bilinear")
        size = rows * _STEM_PIXELS, columns * _STEM_PIXELS
        return patches, self.stem(functional.interpolate(images, size, mode="bilinear"))


class PyramidHead(DenseHead):
    """For three feature maps at strides of 8, 16 and 32 pixels. The second gives the patches."""

    def __init__(self, channels: Sequence[int], classes: int) -> None:
        super().__init__(classes)
        fine, middle, top = channels
        self.from_fine = _convolution(fine, _CELL_WIDTH, size=1)
        self.from_middle = nn.Conv2d(middle, _WIDTH, 1, bias=False)
        self.from_top = nn.Sequential(
            nn.Dropout2d(_CHANNEL_DROPOUT),
            nn.Conv2d(top, _WIDTH, 1, bias=False),
            nn.Upsample(scale_factor=2.0),
        )
        self.to(memory_format=torch.channels_last)

    def _coarse_and_fine(self, images: Tensor, features: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        fine, middle, top = features
        return self.from_middle(middle) + self.from_top(top), self.from_fine(fine)

    def _candidates(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """The second stage would take a third of this model's time, so hopeless cells skip it."""
        cells, _ = super()._candidates(logits)
        ranks = torch.arange(cells.shape[1], device=cells.device)
        wanted = (logits.gather(1, cells).sigmoid() >= _HOPEFUL_SCORE) | (ranks < _MIN_CANDIDATES)
        by_any_image = wanted.any(dim=0).nonzero()[:, 0]
        torch._check(by_any_image.shape[0] <= _MAX_CANDIDATES)
        return cells[:, by_any_image], wanted[:, by_any_image]


def cell_centres(rows: int, columns: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """x of shape (columns,) and y of shape (rows, 1), from 0 to 1."""
    x, y = ((torch.arange(count, device=device) + 0.5) / count for count in (columns, rows))
    return x, y[:, None]


class _Residual(nn.Module):
    def __init__(self, width: int, dilation: int = 1) -> None:
        super().__init__()
        self.layers = _convolution(width, width, dilation=dilation)

    def forward(self, maps: Tensor) -> Tensor:
        change: Tensor = self.layers(maps)
        return maps + change


def _convolution(
    inputs: int, outputs: int, size: int = 3, stride: int = 1, dilation: int = 1
) -> nn.Sequential:
    padding = 0 if size == stride else dilation
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, padding, dilation, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )
