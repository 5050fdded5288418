"""The classic baseline: one class and one box for each image, those of its biggest object."""

from collections.abc import Sequence

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import box_area, box_convert, box_iou, generalized_box_iou_loss

from annot.trainers.models.base import Card, Detector, Found, Target, normalized
from annot.trainers.models.precision import in_float32

_GRID = 7


class LargestObjectDetector(Detector):
    """The last class stands for an empty image.

    The class-only variant gives the whole image as its box. The box-only variant gives the class
    that was most often the largest in training.
    """

    native_size = 224
    learning_rate = 3e-4
    most_boxes = None

    def __init__(self, card: Card, *, download: bool) -> None:
        super().__init__()
        self.card = card
        self.body = timm.create_model(
            card.backbone, pretrained=download, features_only=True, out_indices=(-1,)
        )
        channels = self.body.feature_info.channels()[0]
        self.classifier = nn.Linear(channels, len(card.classes) + 1)
        self.locator = nn.Sequential(
            nn.Conv2d(channels, 32, 1),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(32 * _GRID**2, 128),
            nn.ReLU(),
            nn.Linear(128, 4),
        )
        self.locator.forward = in_float32(self.locator.forward)  # type: ignore[method-assign]
        self.seen = nn.Buffer(torch.zeros(len(card.classes)))
        self._classifies, self._locates = (
            not card.family.endswith("-box"),
            not card.family.endswith("-class"),
        )
        self.classifier.requires_grad_(self._classifies)
        self.locator.requires_grad_(self._locates)

    def _outputs(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        config = self.body.pretrained_cfg
        features = self.body(normalized(pixels, config["mean"], config["std"]))[0]
        grid = functional.interpolate(features, size=_GRID, mode="bilinear")
        boxes = box_convert(self.locator(grid).sigmoid(), "cxcywh", "xyxy")
        return self.classifier(features.mean(dim=(2, 3))).float(), boxes

    def _largest(self, targets: Sequence[Target]) -> tuple[Tensor, Tensor]:
        boxes = targets[0].boxes.new_tensor([0, 0, 1, 1]).repeat(len(targets), 1)
        labels = targets[0].labels.new_full((len(targets),), len(self.card.classes))
        for row, target in enumerate(targets):
            if len(target.labels):
                biggest = box_area(target.boxes).argmax()
                boxes[row], labels[row] = target.boxes[biggest], target.labels[biggest]
        return boxes, labels

    def forward(self, pixels: Tensor, targets: Sequence[Target]) -> Tensor:
        (logits, boxes), (true_boxes, labels) = self._outputs(pixels), self._largest(targets)
        filled = labels < len(self.card.classes)
        self.seen.add_(labels[filled].bincount(minlength=len(self.seen)))
        misplaced = (boxes - true_boxes).abs().sum(dim=1) + generalized_box_iou_loss(
            boxes, true_boxes
        )
        loss: Tensor = self._locates * (misplaced * filled).mean()
        return loss + self._classifies * functional.cross_entropy(logits, labels)

    def detect(self, pixels: Tensor) -> list[Found]:
        logits, boxes = self._outputs(pixels)
        scores, labels = logits.softmax(dim=1)[:, :-1].max(dim=1)
        if not self._classifies:
            scores, labels = torch.ones_like(scores), self.seen.argmax().expand(len(labels))
        if not self._locates:
            boxes = boxes.new_tensor([0, 0, 1, 1]).expand_as(boxes)
        return [Found(*each) for each in zip(boxes[:, None], labels[:, None], scores[:, None])]

    def extra_metrics(self, found: Sequence[Found], targets: Sequence[Target]) -> dict[str, float]:
        """Accuracy and mean IoU over the images that have an object."""
        true_boxes, labels = self._largest(targets)
        filled = labels < len(self.card.classes)
        right = torch.cat([each.labels for each in found]) == labels
        ious = torch.cat(
            [box_iou(each.boxes, box[None])[0] for each, box in zip(found, true_boxes)]
        )
        wanted = {"accuracy": (self._classifies, right.float()), "IoU": (self._locates, ious)}
        return {
            name: float(values[filled].mean().nan_to_num())
            for name, (on, values) in wanted.items()
            if on
        }

    def backbone(self) -> nn.Module:
        body: nn.Module = self.body
        return body

    def head_parameters(self) -> list[nn.Parameter]:
        return [*self.classifier.parameters(), *self.locator.parameters()]
