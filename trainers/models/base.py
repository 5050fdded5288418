"""What prediction and the training loop need of a family of models.

A model has three parts, which can each be used without the others:

1. `preprocessing()` is plain data, and says how an image becomes a normalized float batch.
2. `network` is a module from that batch to a named tuple of tensors. It holds all the weights.
3. `postprocess()` turns that tuple into each image's `Detections`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch
from safetensors.torch import load_model, save_model
from torch import Tensor, nn

from annot.errors import UsageError
from annot.schema.rows import Category
from annot.trainers.models.frozen_backbone import FrozenBackbone
from annot.trainers.models.info import ModelInfo
from annot.trainers.models.preprocessing import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    Preprocessing,
    Resampling,
)

WEIGHTS_FILE = "model.safetensors"
# An input is at least this many times `size_step` across, so that no feature map is one cell.
MIN_SIZE_STEPS = 2


class Target(NamedTuple):
    """One image's boxes as xyxy from 0 to 1, shape (N, 4), and their class indices."""

    boxes: Tensor
    labels: Tensor


class Detections(NamedTuple):
    """One image's predictions. Each field has a row for each; `boxes` is xyxy from 0 to 1."""

    boxes: Tensor
    labels: Tensor
    scores: Tensor

    def select(self, rows: Tensor) -> Detections:
        return Detections(*(field[rows] for field in self))

    def cpu(self) -> Detections:
        return Detections(*(field.cpu() for field in self))


class Predictor(nn.Module, ABC):
    """A model that finds objects."""

    network: nn.Module
    mean: Sequence[float] = IMAGENET_MEAN
    std: Sequence[float] = IMAGENET_STD
    resampling: Resampling = "bilinear-antialiased"
    padding: int | None = None
    """For a model that was trained on padded images, the grey of that padding."""
    native_size = 640
    """The side of the images that it was pretrained on."""
    size_step = 32
    """Both sides of its input are multiples of this."""
    keeps_shape = False
    """Whether the input has each image's own shape, at one length of the longer side."""
    default_nms: float | None = None
    """The IoU from which overlapping boxes are suppressed, for a model that needs it."""

    def __init__(self, info: ModelInfo) -> None:
        super().__init__()
        self.info = info

    def input_size(
        self, image_wh: tuple[int, int], longer_side: int | None = None
    ) -> tuple[int, int]:
        """The size to stretch to: the trained one, else one of this image's shape."""
        if self.info.size_wh and longer_side is None:
            return self.info.size_wh
        scale = (longer_side or self.native_size) / max(image_wh)
        width, height = (
            max(MIN_SIZE_STEPS, round(side * scale / self.size_step)) * self.size_step
            for side in image_wh
        )
        return width, height

    def preprocessing(
        self, image_wh: tuple[int, int] = (1, 1), longer_side: int | None = None
    ) -> Preprocessing:
        """Without arguments, a model that annot has trained gives that for its typical image."""
        size_wh = self.input_size(image_wh, longer_side)
        return Preprocessing(size_wh, self.mean, self.std, self.resampling, self.padding)

    @abstractmethod
    def postprocess(self, outputs: Any, size_wh: tuple[int, int]) -> list[Detections]:
        """`outputs` is what `network` gave for a batch of inputs of this size."""

    def detect(self, pixels: Tensor) -> list[Detections]:
        """`pixels` is a batch of resized images, as uint8 of shape (B, 3, H, W)."""
        height, width = pixels.shape[2:]
        outputs = self.network(self.preprocessing().normalize(pixels))
        return self.postprocess(outputs, (width, height))


class Detector(Predictor):
    """A model that can be trained. A family of models is a subclass of this.

    Its `__init__` takes these same arguments and sets `network`, whose weights start from
    published ones if `pretrained` is set.
    """

    learning_rate = 1e-4
    backbone_rate = 0.1
    """The backbone's learning rate, as a share of the model's."""
    weight_decay = 1e-4
    max_boxes: int | None = 100
    """How many objects it can find in an image; None where finding all is not its aim."""
    exportable = True
    """Whether `torch.export` can follow its network and its `postprocess`."""
    takes_backbone = False
    """Whether `--backbone` applies. If so, it arrives as `info.backbone`."""
    default_backbone: str | None = None
    selection_metrics: tuple[str, ...] = ("AP",)
    """The epoch with the highest sum of these is kept. They are COCO's, or from `own_metrics`."""

    def __init__(self, info: ModelInfo, *, pretrained: bool = False) -> None:
        super().__init__(info)

    @classmethod
    def load(cls, source: str, info: ModelInfo | None) -> Self:
        """The model that `save_weights` wrote into the folder `source`."""
        detector = cls(info or ModelInfo.read(source), pretrained=False)
        load_model(detector.network, Path(source, WEIGHTS_FILE))
        return detector

    @classmethod
    def for_fine_tuning(cls, source: str, classes: Sequence[Category]) -> Self:
        """The saved model in `source`, ready to train on these classes."""
        info = ModelInfo.read(source)
        if info.classes != [category.name for category in classes]:
            raise UsageError(
                f"{source} can go on training only with its own classes: {', '.join(info.classes)}."
            )
        return cls.load(source, info).eval()

    def save_weights(self, folder: Path) -> None:
        save_model(self.network, str(folder / WEIGHTS_FILE))

    def forward(self, pixels: Tensor, targets: Sequence[Target]) -> Tensor:
        """The loss for uint8 `pixels`. Several ranks share gradients only through `forward`."""
        return self.loss(self.preprocessing().normalize(pixels), targets)

    @abstractmethod
    def loss(self, images: Tensor, targets: Sequence[Target]) -> Tensor:
        """`images` is a normalized batch, as `network` takes it."""

    @abstractmethod
    def backbone(self) -> nn.Module | None:
        """The part of `network` that takes the normalized images alone and gives features."""

    @abstractmethod
    def head_parameters(self) -> list[nn.Parameter]:
        """The parameters that depend on the classes."""

    def muon_parameters(self) -> list[nn.Parameter]:
        """Weights of hidden layers that have much to learn, and do so sooner with Muon."""
        return []

    def training_preprocessing(self) -> Preprocessing:
        """One size for all images, as a batch needs."""
        return self.preprocessing()

    def freeze_backbone(self, dtype: torch.dtype, *, keep_features: bool) -> FrozenBackbone | None:
        """Make the backbone as quick as it can be, now that it will not learn.

        With `keep_features`, the same images will come again. The result can keep their features.
        """
        if (backbone := self.backbone()) is None:
            return None
        return FrozenBackbone.install(backbone, dtype, self.features_used)

    @property
    def features_used(self) -> int | None:
        """How many of the backbone's last feature maps the model reads; None for all."""
        return None

    def native_longer_side(self, aspect: float) -> int:
        """The longer side at which images of this shape have as many pixels as in pretraining."""
        return round(self.native_size * math.sqrt(max(aspect, 1 / aspect)))

    def set_class_counts(self, counts: Tensor) -> None:
        """Called before training starts, with the number of training boxes of each class."""

    def own_metrics(
        self, detections: Sequence[Detections], targets: Sequence[Target]
    ) -> dict[str, float]:
        """Metrics to report beside COCO's, with names that do not begin with AP or AR as those do.

        Each runs from 0 to 1, and higher is better.
        """
        return {}
