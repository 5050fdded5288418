"""The family `fast`: the dense head on MobileNetV4, which learns along with it."""

from itertools import pairwise

import timm
import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from annot.trainers.devices import in_float32
from annot.trainers.models.dense.detector import DenseDetector, DenseNetwork
from annot.trainers.models.dense.head import PyramidHead
from annot.trainers.models.info import ModelInfo

_CHANNELS = (64, 96, 128)


class MobileNetBackbone(nn.Module):
    """From images to feature maps at strides of 8, 16 and 32, with all batch norms folded away.

    The first stages stay as they are, and so do the depthwise convolutions. On a CPU, their
    gradients would take longer than all else together.
    """

    def __init__(self, name: str, pretrained: bool) -> None:
        super().__init__()
        model = timm.create_model(name, pretrained=pretrained).eval()
        self.fine = nn.Sequential(model.conv_stem, model.bn1, *model.blocks[:2])
        self.middle, self.top = model.blocks[2:4]
        for parent in list(self.modules()):
            for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
                if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                    setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                    setattr(parent, norm_name, norm.act)  # timm's norms hold the activation
        self.fine.requires_grad_(False)
        for conv in (each for each in self.modules() if isinstance(each, nn.Conv2d)):
            if conv.groups > 1:
                conv.requires_grad_(False)
            if conv.groups > 1 and conv.stride != (1, 1):  # its backward pass is very slow in bf16
                conv.forward = in_float32(conv.forward)  # type: ignore[method-assign]
            elif not conv.weight.requires_grad:
                # The layers above learn to fit these as bf16 rounds them. An export must have the same.
                for parameter in conv.parameters():
                    parameter.copy_(parameter.bfloat16())
        self.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        fine = self.fine(images)
        middle = self.middle(fine)
        return fine, middle, self.top(middle)


class FastDetector(DenseDetector):
    patch_size = 16
    backbone_rate = 2.0
    default_backbone = "mobilenetv4_conv_small.e2400_r224_in1k"

    def __init__(self, info: ModelInfo, *, pretrained: bool = False) -> None:
        super().__init__(info)
        self.network = DenseNetwork(
            MobileNetBackbone(str(info.backbone), pretrained),
            PyramidHead(_CHANNELS, len(info.classes)),
        )

    def freeze_backbone(self, dtype: torch.dtype, *, keep_features: bool) -> None:
        """It is folded already, and quicker to run than its features are to keep."""
