"""torchvision's Faster R-CNN with a feature pyramid, from its COCO weights or on a timm backbone."""

from collections import OrderedDict
from collections.abc import Sequence
from functools import partial

import timm
import torch
from torch import Tensor, nn
from torchvision.models import detection
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor
from torchvision.ops import FeaturePyramidNetwork, FrozenBatchNorm2d
from torchvision.ops.feature_pyramid_network import LastLevelMaxPool

from annot.converters.joining.class_names import rows_known_as
from annot.trainers.models.base import IMAGENET, Card, Detector, Found, Target, normalized
from annot.trainers.models.precision import in_float32

_WEIGHTS = detection.FasterRCNN_ResNet50_FPN_Weights.COCO_V1


class _Pyramid(nn.Module):
    out_channels = 256

    def __init__(self, backbone: str, pretrained: bool) -> None:
        super().__init__()
        self.body = timm.create_model(
            backbone, pretrained=pretrained, features_only=True, out_indices=(-4, -3, -2, -1)
        )
        self.fpn = FeaturePyramidNetwork(
            self.body.feature_info.channels(), self.out_channels, LastLevelMaxPool()
        )

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        return dict(
            self.fpn(
                OrderedDict((str(level), each) for level, each in enumerate(self.body(images)))
            )
        )


class FasterRcnnDetector(Detector):
    """torchvision keeps class 0 for the background, so its labels are ours plus one."""

    native_size = 800
    learning_rate = 2e-4

    def __init__(self, card: Card, *, download: bool) -> None:
        super().__init__()
        self.card, self._statistics = card, IMAGENET
        count = len(card.classes) + 1
        # Images come normalized and sized, so torchvision's own transform must change nothing.
        options = {"image_mean": [0.0] * 3, "image_std": [1.0] * 3, "box_score_thresh": 0.001}
        if card.backbone:
            pyramid = _Pyramid(card.backbone, download)
            config = pyramid.body.pretrained_cfg
            self._statistics = config["mean"], config["std"]
            self.model = detection.FasterRCNN(pyramid, count, **options)
        else:
            body = detection.backbone_utils.resnet_fpn_backbone(
                backbone_name="resnet50",
                weights=None,
                norm_layer=partial(FrozenBatchNorm2d, eps=0.0),
            )
            self.model = detection.FasterRCNN(body, len(_WEIGHTS.meta["categories"]), **options)
            if download:
                self.model.load_state_dict(_WEIGHTS.get_state_dict(progress=False, check_hash=True))
            self._replace_head(["__background__", *card.classes])
        for part in (self.model.roi_heads.box_predictor, self.model.rpn.head.bbox_pred):
            part.forward = in_float32(part.forward)

    @torch.no_grad()
    def _replace_head(self, names: list[str]) -> None:
        old = self.model.roi_heads.box_predictor
        sources = rows_known_as(names, _WEIGHTS.meta["categories"])
        new = FastRCNNPredictor(old.cls_score.in_features, len(names))
        for layer, width in (("cls_score", 1), ("bbox_pred", 4)):
            for kind in ("weight", "bias"):
                rows = getattr(getattr(old, layer), kind).unflatten(0, (-1, width))
                chosen = [rows[1:].mean(dim=0) if row is None else rows[row] for row in sources]
                getattr(getattr(new, layer), kind).copy_(torch.cat(chosen))
        self.model.roi_heads.box_predictor = new

    def _images(self, pixels: Tensor) -> tuple[list[Tensor], Tensor]:
        height, width = pixels.shape[2:]
        self.model.transform.min_size, self.model.transform.max_size = (
            (min(height, width),),
            max(height, width),
        )
        scale = torch.tensor([width, height] * 2, device=pixels.device)
        return list(normalized(pixels, *self._statistics)), scale

    def forward(self, pixels: Tensor, targets: Sequence[Target]) -> Tensor:
        images, scale = self._images(pixels)
        losses = self.model(
            images, [{"boxes": t.boxes * scale, "labels": t.labels + 1} for t in targets]
        )
        return torch.stack([loss.float() for loss in losses.values()]).sum()

    def detect(self, pixels: Tensor) -> list[Found]:
        images, scale = self._images(pixels)
        return [Found(r["boxes"] / scale, r["labels"] - 1, r["scores"]) for r in self.model(images)]

    def backbone(self) -> nn.Module:
        body: nn.Module = self.model.backbone.body
        return body

    def head_parameters(self) -> list[nn.Parameter]:
        return list(self.model.roi_heads.box_predictor.parameters())
