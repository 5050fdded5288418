"""torchvision's Faster R-CNN with a feature pyramid, from its COCO weights or on a timm backbone."""

from collections import OrderedDict
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import timm
import torch
from torch import Tensor, nn
from torchvision.models import detection
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor
from torchvision.models.detection.image_list import ImageList
from torchvision.ops import FeaturePyramidNetwork, FrozenBatchNorm2d
from torchvision.ops.feature_pyramid_network import LastLevelMaxPool

from annot.converters.joining.names import find_class_rows
from annot.trainers.devices import in_float32
from annot.trainers.models.base import Detections, Detector, Target
from annot.trainers.models.info import SCORE_FLOOR, ModelInfo

_COCO_WEIGHTS = detection.FasterRCNN_ResNet50_FPN_Weights.COCO_V1
_COCO_CLASSES = _COCO_WEIGHTS.meta["categories"]
# Images come normalized, so torchvision's own transform must change nothing.
_OPTIONS = {"image_mean": [0.0] * 3, "image_std": [1.0] * 3, "box_score_thresh": SCORE_FLOOR}


class FasterRcnnOutputs(NamedTuple):
    """A row for each proposed region of the whole batch, of which image i has `counts[i]`.

    `proposals` is xyxy in the input's pixels. `logits` has a column for the background and one for
    each class, and `box_deltas` has four for each of those.
    """

    proposals: Tensor
    logits: Tensor
    box_deltas: Tensor
    counts: Tensor


class FasterRcnnNetwork(nn.Module):
    """torchvision's model without its first and last steps, which resize and suppress."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> FasterRcnnOutputs:
        sizes_hw = [tuple(images.shape[2:])] * images.shape[0]
        features = self.model.backbone(images)
        proposals, _ = self.model.rpn(ImageList(images, sizes_hw), features)
        heads = self.model.roi_heads
        pooled = heads.box_roi_pool(features, proposals, sizes_hw)
        logits, box_deltas = heads.box_predictor(heads.box_head(pooled))
        counts = torch.stack([torch.as_tensor(each.shape[0]) for each in proposals])
        return FasterRcnnOutputs(torch.cat(proposals), logits, box_deltas, counts)


class FasterRcnnDetector(Detector):
    """torchvision keeps class 0 for the background, so its labels are ours plus one."""

    network: FasterRcnnNetwork
    native_size = 800
    learning_rate = 2e-4
    exportable = False  # torchvision branches on the number of boxes
    takes_backbone = True

    def __init__(self, info: ModelInfo, *, pretrained: bool = False) -> None:
        super().__init__(info)
        names = ["__background__", *info.classes]
        if info.backbone:
            pyramid = _TimmPyramid(info.backbone, pretrained)
            config = pyramid.body.pretrained_cfg
            self.mean, self.std = config["mean"], config["std"]
            model = detection.FasterRCNN(pyramid, len(names), **_OPTIONS)
        else:
            model = _coco_model(pretrained)
            model.roi_heads.box_predictor = _head_for(names, model.roi_heads.box_predictor)
        for part in (model.roi_heads.box_predictor, model.rpn.head.bbox_pred):
            part.forward = in_float32(part.forward)
        self.network = FasterRcnnNetwork(model)

    def postprocess(self, outputs: FasterRcnnOutputs, size_wh: tuple[int, int]) -> list[Detections]:
        width, height = size_wh
        proposals = outputs.proposals.split(outputs.counts.tolist())
        results = self.network.model.roi_heads.postprocess_detections(
            outputs.logits, outputs.box_deltas, proposals, [(height, width)] * len(proposals)
        )
        scale = torch.tensor([width, height] * 2, device=outputs.logits.device)
        return [
            Detections(boxes / scale, labels - 1, scores) for boxes, scores, labels in zip(*results)
        ]

    def loss(self, images: Tensor, targets: Sequence[Target]) -> Tensor:
        model = self.network.model
        height, width = images.shape[2:]
        # With these sizes, torchvision does not resize the images again.
        model.transform.min_size = (min(height, width),)
        model.transform.max_size = max(height, width)
        scale = torch.tensor([width, height] * 2, device=images.device)
        labels = [{"boxes": each.boxes * scale, "labels": each.labels + 1} for each in targets]
        losses = model(list(images), labels)
        return torch.stack([loss.float() for loss in losses.values()]).sum()

    def backbone(self) -> nn.Module:
        body: nn.Module = self.network.model.backbone.body
        return body

    def head_parameters(self) -> list[nn.Parameter]:
        return list(self.network.model.roi_heads.box_predictor.parameters())


class _TimmPyramid(nn.Module):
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
        features = OrderedDict((str(level), each) for level, each in enumerate(self.body(images)))
        return dict(self.fpn(features))


def _coco_model(pretrained: bool) -> Any:
    backbone = detection.backbone_utils.resnet_fpn_backbone(
        backbone_name="resnet50", weights=None, norm_layer=partial(FrozenBatchNorm2d, eps=0.0)
    )
    model = detection.FasterRCNN(backbone, len(_COCO_CLASSES), **_OPTIONS)
    if pretrained:
        model.load_state_dict(_COCO_WEIGHTS.get_state_dict(progress=False, check_hash=True))
    return model


@torch.no_grad()
def _head_for(names: list[str], coco_head: Any) -> Any:
    """A class that COCO has keeps its weights. The others start from the mean of COCO's."""
    coco_rows = find_class_rows(names, _COCO_CLASSES)
    head = FastRCNNPredictor(coco_head.cls_score.in_features, len(names))
    for name, parameter in head.named_parameters():
        by_class = coco_head.get_parameter(name).unflatten(0, (len(_COCO_CLASSES), -1))
        mean = by_class[1:].mean(dim=0)  # without the background
        parameter.copy_(torch.cat([mean if row is None else by_class[row] for row in coco_rows]))
    return head
