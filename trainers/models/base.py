"""What the training loop and prediction need of a model."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
import torch
from torch import Tensor, nn

from annot.schema.rows import Category
from annot.trainers.devices import to_device
from annot.trainers.settings import Precision

CARD = "detector.json"
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Target(NamedTuple):
    """One image's boxes as xyxy from 0 to 1, shape (N, 4), and their class indices."""

    boxes: Tensor
    labels: Tensor


class Found(NamedTuple):
    """One image's detections, as xyxy from 0 to 1."""

    boxes: Tensor
    labels: Tensor
    scores: Tensor


class Card(msgspec.Struct):
    """What annot saves beside the weights. `class_ids` are the data's own category ids."""

    family: str
    classes: list[str]
    class_ids: list[str | None]
    size_wh: tuple[int, int] | None = None
    backbone: str | None = None
    threshold: float | None = None
    precision: Precision | None = None

    @classmethod
    def of(cls, family: str, classes: Sequence[Category], backbone: str | None = None) -> "Card":
        return cls(
            family, [c.name for c in classes], [c.source_id for c in classes], None, backbone
        )

    def save(self, folder: Path) -> None:
        (folder / CARD).write_bytes(msgspec.json.format(msgspec.json.encode(self)))


class Predictor(nn.Module, ABC):
    """Images come as uint8 of shape (B, 3, H, W), stretched to one size.

    Nothing is padded, so targets and detections share the frame of the whole image.
    """

    card: Card
    native_size = 640
    size_step = 32
    antialias = True
    default_nms: float | None = None

    @abstractmethod
    def detect(self, pixels: Tensor) -> list[Found]: ...

    def input_size(
        self, image_wh: tuple[int, int], longer_side: int | None = None
    ) -> tuple[int, int]:
        """The size to stretch to: the trained one, else one of this image's shape."""
        if self.card.size_wh and longer_side is None:
            return self.card.size_wh
        scale = (longer_side or self.native_size) / max(image_wh)
        width, height = (
            max(2, round(side * scale / self.size_step)) * self.size_step for side in image_wh
        )
        return width, height


class Detector(Predictor):
    """A predictor that can be trained."""

    learning_rate = 1e-4
    most_boxes: int | None = 100
    """How many objects it can find in an image; None where finding all is not its aim."""

    def native_longer_side(self, aspect: float) -> int:
        """The longer side at which images of this shape have as many pixels as in pretraining."""
        return round(self.native_size * math.sqrt(max(aspect, 1 / aspect)))

    @abstractmethod
    def forward(self, pixels: Tensor, targets: Sequence[Target]) -> Tensor:
        """The loss."""

    @abstractmethod
    def backbone(self) -> nn.Module | None:
        """The module that takes the normalized images alone and gives features."""

    @abstractmethod
    def head_parameters(self) -> list[nn.Parameter]:
        """The parameters that depend on the classes."""

    @property
    def features_used(self) -> int | None:
        """How many of the backbone's last feature maps the model reads; None for all."""
        return None

    def expect_classes(self, counts: Tensor) -> None:
        """Hear how many training boxes each class has, before training starts."""

    def save_weights(self, folder: Path) -> None:
        from safetensors.torch import save_model

        save_model(self, str(folder / "model.safetensors"))

    def extra_metrics(self, found: Sequence[Found], targets: Sequence[Target]) -> dict[str, float]:
        return {}


def normalized(pixels: Tensor, mean: Sequence[float], std: Sequence[float]) -> Tensor:
    shift, scale = (
        to_device(255 * torch.tensor(each).view(1, 3, 1, 1), pixels.device) for each in (mean, std)
    )
    return ((pixels - shift) / scale).contiguous(memory_format=torch.channels_last)
