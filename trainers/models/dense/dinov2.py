"""The family `dinov2`: the dense head on DINOv2, whose features are computed once."""

from pathlib import Path
from typing import Self, cast

import torch
from torch import Tensor, nn

from annot.trainers.models.base import Detections
from annot.trainers.models.dense.detector import DenseDetector, DenseNetwork
from annot.trainers.models.dense.dinov2_backbone import Dinov2Backbone
from annot.trainers.models.dense.features import FeatureExtractor
from annot.trainers.models.dense.head import PatchHead
from annot.trainers.models.info import ModelInfo
from annot.trainers.models.preprocessing import PADDING_GREY, Preprocessing
from annot.trainers.settings import DINOV2_CHECKPOINT

# Saved in transformers' own layout, which its later releases can read although they rename layers.
_BACKBONE_DIR = "backbone"


class Dinov2Detector(DenseDetector):
    native_size = 518
    takes_backbone = True
    default_backbone = DINOV2_CHECKPOINT

    def __init__(
        self, info: ModelInfo, *, pretrained: bool = False, backbone: Path | None = None
    ) -> None:
        """The backbone always has trained weights: from the folder `backbone`, or as `info` says."""
        super().__init__(info)
        dinov2 = Dinov2Backbone(backbone or str(info.backbone))
        self.network = DenseNetwork(dinov2, PatchHead(dinov2.channels, len(info.classes)))
        self.size_step = self.patch_size = dinov2.patch_size
        self.extractor: FeatureExtractor | None = None

    @classmethod
    def _with_fresh_weights(cls, source: str, info: ModelInfo) -> Self:
        return cls(info, backbone=Path(source, _BACKBONE_DIR))

    def _own_module(self) -> nn.Module:
        return self.network.head

    def save_weights(self, folder: Path) -> None:
        super().save_weights(folder)
        self.backbone().model.save_pretrained(folder / _BACKBONE_DIR)

    def backbone(self) -> Dinov2Backbone:
        return cast(Dinov2Backbone, self.network.backbone)

    def training_preprocessing(self) -> Preprocessing:
        """For a backbone that learns. Images of all shapes are padded to one square."""
        return self.preprocessing((1, 1))._replace(padding=PADDING_GREY)

    def freeze_backbone(self, dtype: torch.dtype, *, keep_features: bool) -> None:
        self.extractor = FeatureExtractor(
            self.backbone(), self.preprocessing(), dtype, keep_features
        )

    def detect(self, pixels: Tensor) -> list[Detections]:
        if self.extractor is None:
            return super().detect(pixels)
        outputs = self.network.head.detect(
            self.preprocessing().normalize(pixels), self.extractor(pixels)
        )
        return self.postprocess(outputs, (pixels.shape[3], pixels.shape[2]))
