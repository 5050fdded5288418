"""The family `dinov2`: a small dense head on DINOv2, whose features are computed once."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from annot.converters.joining.names import find_class_rows
from annot.schema.rows import Category
from annot.trainers.devices import in_float32
from annot.trainers.models.base import WEIGHTS_FILE, Detections, Detector, Target
from annot.trainers.models.dense.backbone import Dinov2Backbone
from annot.trainers.models.dense.features import FeatureExtractor
from annot.trainers.models.dense.head import DenseHead, DenseOutputs
from annot.trainers.models.dense.loss import proposal_loss, refiner_loss, sample_proposals
from annot.trainers.models.dense.suppression import detections_of
from annot.trainers.models.info import ModelInfo
from annot.trainers.models.preprocessing import PADDING_GREY, Preprocessing

# Saved in transformers' own layout, which its later releases can read although they rename layers.
_BACKBONE_DIR = "backbone"


class DenseNetwork(nn.Module):
    def __init__(self, backbone: Dinov2Backbone, classes: int) -> None:
        super().__init__()
        self.backbone = backbone
        self.head = DenseHead(backbone.channels, classes)

    def forward(self, images: Tensor) -> DenseOutputs:
        return self.head.detect(images, self.backbone(images))


class DenseDetector(Detector):
    """Each image keeps its own shape. `info.size_wh` is that of a typical one."""

    network: DenseNetwork
    native_size = 518
    learning_rate = 3e-4
    weight_decay = 0.05
    max_boxes = None
    takes_backbone = True
    default_backbone = "facebook/dinov2-small"

    def __init__(
        self, info: ModelInfo, *, pretrained: bool = False, backbone: Path | None = None
    ) -> None:
        """The backbone always has trained weights: from the folder `backbone`, or as `info` says."""
        super().__init__(info)
        self.network = DenseNetwork(
            Dinov2Backbone(backbone or str(info.backbone)), len(info.classes)
        )
        self.size_step = self.network.backbone.patch_size
        self.extractor: FeatureExtractor | None = None

    @classmethod
    def load(cls, source: str, info: ModelInfo | None) -> Self:
        detector = cls(info or ModelInfo.read(source), backbone=Path(source, _BACKBONE_DIR))
        detector.network.head.load_state_dict(load_file(Path(source, WEIGHTS_FILE)))
        return detector

    @classmethod
    def for_fine_tuning(cls, source: str, classes: Sequence[Category]) -> Self:
        """A class that the saved model has by name keeps its weights."""
        old = ModelInfo.read(source)
        info = ModelInfo.for_classes(old.family, classes, old.backbone)
        detector = cls(info, backbone=Path(source, _BACKBONE_DIR))
        head, weights = detector.network.head, load_file(Path(source, WEIGHTS_FILE))
        old_rows = find_class_rows(info.classes, old.classes)
        for name, fresh in head.state_dict().items():
            if "classifier" in name:
                rows = [
                    new if row is None else weights[name][row] for new, row in zip(fresh, old_rows)
                ]
                weights[name] = torch.stack(rows)
        head.load_state_dict(weights)
        return detector

    def save_weights(self, folder: Path) -> None:
        weights = self.network.head.state_dict()
        save_file(
            {name: each.contiguous() for name, each in weights.items()}, folder / WEIGHTS_FILE
        )
        self.network.backbone.model.save_pretrained(folder / _BACKBONE_DIR)

    def input_size(
        self, image_wh: tuple[int, int], longer_side: int | None = None
    ) -> tuple[int, int]:
        trained_side = max(self.info.size_wh) if self.info.size_wh else None
        return super().input_size(image_wh, longer_side or trained_side)

    def preprocessing(
        self, image_wh: tuple[int, int] | None = None, longer_side: int | None = None
    ) -> Preprocessing:
        return super().preprocessing(image_wh or self.info.size_wh or (1, 1), longer_side)

    def training_preprocessing(self) -> Preprocessing:
        """For a backbone that learns. Images of all shapes are padded to one square."""
        return self.preprocessing((1, 1))._replace(padding=PADDING_GREY)

    def freeze_backbone(self, dtype: torch.dtype, *, keep_features: bool) -> None:
        self.extractor = FeatureExtractor(
            self.network.backbone, self.preprocessing(), dtype, keep_features
        )

    def detect(self, pixels: Tensor) -> list[Detections]:
        if self.extractor is None:
            return super().detect(pixels)
        outputs = self.network.head.detect(
            self.preprocessing().normalize(pixels), self.extractor(pixels)
        )
        return self.postprocess(outputs, (pixels.shape[3], pixels.shape[2]))

    def postprocess(self, outputs: DenseOutputs, size_wh: tuple[int, int]) -> list[Detections]:
        return list(map(in_float32(detections_of), outputs.scores.cpu(), outputs.boxes.cpu()))

    def forward(
        self, pixels: Tensor, targets: Sequence[Target], features: Tensor | None = None
    ) -> Tensor:
        return self.loss(self.preprocessing().normalize(pixels), targets, features)

    def loss(
        self, images: Tensor, targets: Sequence[Target], features: Tensor | None = None
    ) -> Tensor:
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
            for name, each in self.network.head.named_parameters()
            if each.ndim > 1 and "classifier" not in name and "locator" not in name
        ]
