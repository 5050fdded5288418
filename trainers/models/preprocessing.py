"""How an image becomes a network's input."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import torch
from PIL import Image
from torch import Tensor
from torchvision.transforms.v2 import functional

from annot.trainers.devices import to_device

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)

PADDING_GREY = 114
"""What shows where there is no image, as when one has been shifted or shrunk."""

Resampling = Literal["bilinear", "bilinear-antialiased"]


class Preprocessing(NamedTuple):
    """An RGB image is stretched to `size_wh`, scaled to 0..1, and normalized by channel.

    With `padding`, it keeps its shape, and that grey fills the input's right or bottom.
    """

    size_wh: tuple[int, int]
    mean: Sequence[float] = IMAGENET_MEAN
    std: Sequence[float] = IMAGENET_STD
    resampling: Resampling = "bilinear-antialiased"
    padding: int | None = None

    @property
    def antialias(self) -> bool:
        return self.resampling == "bilinear-antialiased"

    def filled_share(self, image_wh: tuple[int, int]) -> tuple[float, float]:
        """How much of the input's width and height the image takes, in whole pixels."""
        if self.padding is None:
            return 1, 1
        scale = min(side / own for side, own in zip(self.size_wh, image_wh))
        x, y = (max(round(own * scale), 1) / side for side, own in zip(self.size_wh, image_wh))
        return x, y

    def resize(self, image: Image.Image) -> Tensor:
        """uint8 of shape (3, H, W), resized as transformers' image processors do it."""
        width, height = self.size_wh
        share_x, share_y = self.filled_share(image.size)
        columns, rows = round(width * share_x), round(height * share_y)
        pixels: Tensor = functional.resize(
            functional.pil_to_tensor(image), [rows, columns], antialias=self.antialias
        )
        if self.padding is not None:
            pixels = functional.pad(pixels, [0, 0, width - columns, height - rows], self.padding)
        return pixels

    def normalize(self, pixels: Tensor) -> Tensor:
        """From uint8 of shape (B, 3, H, W) to float, on the same device."""
        mean, std = (
            to_device(255 * torch.tensor(values).view(1, 3, 1, 1), pixels.device)
            for values in (self.mean, self.std)
        )
        return ((pixels - mean) / std).contiguous(memory_format=torch.channels_last)
