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

Resampling = Literal["bilinear", "bilinear-antialiased"]


class Preprocessing(NamedTuple):
    """An RGB image is stretched to `size_wh`, scaled to 0..1, and normalized by channel.

    Nothing is padded, so boxes from 0 to 1 are the same in the image and in the input.
    """

    size_wh: tuple[int, int]
    mean: Sequence[float] = IMAGENET_MEAN
    std: Sequence[float] = IMAGENET_STD
    resampling: Resampling = "bilinear-antialiased"

    @property
    def antialias(self) -> bool:
        return self.resampling == "bilinear-antialiased"

    def resize(self, image: Image.Image) -> Tensor:
        """uint8 of shape (3, H, W), resized as transformers' image processors do it."""
        width, height = self.size_wh
        pixels: Tensor = functional.resize(
            functional.pil_to_tensor(image), [height, width], antialias=self.antialias
        )
        return pixels

    def normalize(self, pixels: Tensor) -> Tensor:
        """From uint8 of shape (B, 3, H, W) to float, on the same device."""
        mean, std = (
            to_device(255 * torch.tensor(values).view(1, 3, 1, 1), pixels.device)
            for values in (self.mean, self.std)
        )
        return ((pixels - mean) / std).contiguous(memory_format=torch.channels_last)
