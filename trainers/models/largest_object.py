"""The classic baseline: one class and one box for each image, those of its biggest object."""

from collections.abc import Sequence
from typing import NamedTuple

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import box_area, box_convert, box_iou, generalized_box_iou_loss

from annot.trainers.devices import in_float32
from annot.trainers.models.base import Detections, Detector, Target
from annot.trainers.models.info import ModelInfo

# The box head sees the features on a grid of this many cells a side, whatever the input's size.
_GRID = 7
_GRID_CHANNELS = 32
_HIDDEN_UNITS = 128
_WHOLE_IMAGE = (0, 0, 1, 1)


class LargestObjectOutputs(NamedTuple):
    """`logits` has shape (B, classes + 1), the last for an empty image. `boxes` is xyxy, (B, 4)."""

    logits: Tensor
    boxes: Tensor


class LargestObjectNetwork(nn.Module):
    def __init__(self, info: ModelInfo, pretrained: bool) -> None:
        super().__init__()
        self.body = timm.create_model(
            info.backbone, pretrained=pretrained, features_only=True, out_indices=(-1,)
        )
        (channels,) = self.body.feature_info.channels()
        self.classifier = nn.Linear(channels, len(info.classes) + 1)
        self.locator = nn.Sequential(
            nn.Conv2d(channels, _GRID_CHANNELS, 1),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(_GRID_CHANNELS * _GRID**2, _HIDDEN_UNITS),
            nn.ReLU(),
            nn.Linear(_HIDDEN_UNITS, 4),
        )
        self.locator.forward = in_float32(self.locator.forward)  # type: ignore[method-assign]
        # How often each class was the largest in training.
        self.seen = nn.Buffer(torch.zeros(len(info.classes)))

    def forward(self, images: Tensor) -> LargestObjectOutputs:
        (features,) = self.body(images)
        grid = functional.interpolate(features, size=_GRID, mode="bilinear")
        boxes = box_convert(self.locator(grid).sigmoid(), "cxcywh", "xyxy")
        return LargestObjectOutputs(self.classifier(features.mean(dim=(2, 3))).float(), boxes)


class LargestObjectDetector(Detector):
    network: LargestObjectNetwork
    native_size = 224
    learning_rate = 3e-4
    max_boxes = None
    takes_backbone = True
    default_backbone = "resnet34"
    selection_metrics: tuple[str, ...] = ("accuracy", "IoU")
    learns_class = True
    learns_box = True

    def __init__(self, info: ModelInfo, *, pretrained: bool = False) -> None:
        super().__init__(info)
        self.network = LargestObjectNetwork(info, pretrained)
        self.network.classifier.requires_grad_(self.learns_class)
        self.network.locator.requires_grad_(self.learns_box)
        config = self.network.body.pretrained_cfg
        self.mean, self.std = config["mean"], config["std"]
        self._empty_label = len(info.classes)

    def postprocess(
        self, outputs: LargestObjectOutputs, size_wh: tuple[int, int]
    ) -> list[Detections]:
        boxes = outputs.boxes
        scores, labels = outputs.logits.softmax(dim=1)[:, :-1].max(dim=1)
        if not self.learns_class:
            scores = torch.ones_like(scores)
            labels = self.network.seen.argmax().expand(len(labels))
        if not self.learns_box:
            boxes = boxes.new_tensor(_WHOLE_IMAGE).expand_as(boxes)
        return [Detections(*each) for each in zip(boxes[:, None], labels[:, None], scores[:, None])]

    def loss(self, images: Tensor, targets: Sequence[Target]) -> Tensor:
        logits, boxes = self.network(images)
        true_boxes, labels = self._largest_objects(targets)
        has_object = labels != self._empty_label
        self.network.seen.add_(labels[has_object].bincount(minlength=len(self.info.classes)))
        losses = []
        if self.learns_box:
            distances = (boxes - true_boxes).abs().sum(dim=1)
            box_losses = distances + generalized_box_iou_loss(boxes, true_boxes)
            losses.append((box_losses * has_object).mean())
        if self.learns_class:
            losses.append(functional.cross_entropy(logits, labels))
        return torch.stack(losses).sum()

    def own_metrics(
        self, detections: Sequence[Detections], targets: Sequence[Target]
    ) -> dict[str, float]:
        """Accuracy and mean IoU over the images that have an object."""
        true_boxes, labels = self._largest_objects(targets)
        has_object = labels != self._empty_label
        correct = torch.cat([each.labels for each in detections]) == labels
        ious = [box_iou(each.boxes, box[None])[0] for each, box in zip(detections, true_boxes)]
        by_image = {"accuracy": correct.float(), "IoU": torch.cat(ious)}
        return {
            name: float(by_image[name][has_object].mean().nan_to_num())
            for name in self.selection_metrics
        }

    def _largest_objects(self, targets: Sequence[Target]) -> tuple[Tensor, Tensor]:
        """One box and one label for each image."""
        boxes = targets[0].boxes.new_tensor(_WHOLE_IMAGE).repeat(len(targets), 1)
        labels = targets[0].labels.new_full((len(targets),), self._empty_label)
        for row, target in enumerate(targets):
            if len(target.labels):
                largest = box_area(target.boxes).argmax()
                boxes[row], labels[row] = target.boxes[largest], target.labels[largest]
        return boxes, labels

    def backbone(self) -> nn.Module:
        body: nn.Module = self.network.body
        return body

    def head_parameters(self) -> list[nn.Parameter]:
        return [*self.network.classifier.parameters(), *self.network.locator.parameters()]


class ClassOnlyDetector(LargestObjectDetector):
    """Its box is always the whole image."""

    selection_metrics = ("accuracy",)
    learns_box = False


class BoxOnlyDetector(LargestObjectDetector):
    """Its class is always the one that was most often the largest in training."""

    selection_metrics = ("IoU",)
    learns_class = False
