"""What the families with the dense head share, whatever their backbone."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from annot.converters.joining.names import find_class_rows
from annot.schema.rows import Category
from annot.trainers.devices import in_float32
from annot.trainers.models.base import WEIGHTS_FILE, Detections, Detector, Target
from annot.trainers.models.dense.head import DenseHead, DenseOutputs
from annot.trainers.models.dense.loss import proposal_loss, refiner_loss, sample_proposals
from annot.trainers.models.dense.suppression import detections_of
from annot.trainers.models.info import ModelInfo
from annot.trainers.models.preprocessing import Preprocessing


class DenseNetwork(nn.Module):
    def __init__(self, backbone: nn.Module, head: DenseHead) -> None:
        super().__init__()
        self.backbone = backbone
        self.head = head

    def forward(self, images: Tensor) -> DenseOutputs:
        return self.head.detect(images, self.backbone(images))


class DenseDetector(Detector):
    """Each image keeps its own shape. `info.size_wh` is that of a typical one."""

    network: DenseNetwork
    learning_rate = 3e-4
    weight_decay = 0.05
    max_boxes = None
    keeps_shape = True
    patch_size: int
    """In pixels."""

    @classmethod
    def _with_fresh_weights(cls, source: str, info: ModelInfo) -> Self:
        """A model that lacks only what the weights file in the folder `source` holds."""
        return cls(info)

    def _own_module(self) -> nn.Module:
        """The part that is shaped by annot's training, and that the weights file holds."""
        return self.network

    @classmethod
    def load(cls, source: str, info: ModelInfo | None) -> Self:
        detector = cls._with_fresh_weights(source, info or ModelInfo.read(source))
        detector._own_module().load_state_dict(load_file(Path(source, WEIGHTS_FILE)))
        return detector

    @classmethod
    def for_fine_tuning(cls, source: str, classes: Sequence[Category]) -> Self:
        """A class that the saved model has by name keeps its weights."""
        old = ModelInfo.read(source)
        info = ModelInfo.for_classes(old.family, classes, old.backbone)
        detector = cls._with_fresh_weights(source, info)
        module, weights = detector._own_module(), load_file(Path(source, WEIGHTS_FILE))
        old_rows = find_class_rows(info.classes, old.classes)
        for name, fresh in module.state_dict().items():
            if "classifier" in name:
                rows = [
                    new if row is None else weights[name][row] for new, row in zip(fresh, old_rows)
                ]
                weights[name] = torch.stack(rows)
        module.load_state_dict(weights)
        return detector

    def save_weights(self, folder: Path) -> None:
        weights = self._own_module().state_dict()
        save_file(
            {name: each.contiguous() for name, each in weights.items()}, folder / WEIGHTS_FILE
        )

    def input_size(
        self, image_wh: tuple[int, int], longer_side: int | None = None
    ) -> tuple[int, int]:
        trained_side = max(self.info.size_wh) if self.info.size_wh else None
        return super().input_size(image_wh, longer_side or trained_side)

    def preprocessing(
        self, image_wh: tuple[int, int] | None = None, longer_side: int | None = None
    ) -> Preprocessing:
        return super().preprocessing(image_wh or self.info.size_wh or (1, 1), longer_side)

    def postprocess(self, outputs: DenseOutputs, size_wh: tuple[int, int]) -> list[Detections]:
        return list(map(in_float32(detections_of), outputs.scores.cpu(), outputs.boxes.cpu()))

    def forward(self, pixels: Tensor, targets: Sequence[Target], features: Any = None) -> Tensor:
        return self.loss(self.preprocessing().normalize(pixels), targets, features)

    def loss(self, images: Tensor, targets: Sequence[Target], features: Any = None) -> Tensor:
        if features is None:
            features = self.network.backbone(images)
        proposals = self.network.head(images, features)
        sampled = sample_proposals(proposals)
        refined = self.network.head.refiner(proposals.maps, sampled)
        with torch.autocast(images.device.type, enabled=False):
            return proposal_loss(proposals, targets) + refiner_loss(sampled, refined, targets)

    def backbone(self) -> nn.Module:
        return self.network.backbone

    def head_parameters(self) -> list[nn.Parameter]:
        """All but the backbone is new."""
        return list(self.network.head.parameters())

    def muon_parameters(self) -> list[nn.Parameter]:
        return [
            each
            for name, each in self._own_module().named_parameters()
            if each.ndim > 1 and "classifier" not in name and "locator" not in name
        ]
