"""The loss of the original DETR's family, weighted so that a short schedule reaches rare classes."""

from typing import Any

import torch
from torch import Tensor

from annot.trainers.models.matcher import Labels, PaddedTargets, box_errors, match


def class_weights(counts: Tensor) -> Tensor:
    """The inverse square root of each class's frequency, 1 for the average box and at most 10."""
    weights = counts.clamp(min=1) ** -0.5
    return (weights * counts.sum() / (weights * counts).sum()).clamp(max=10)


class SetLoss:
    """Takes the place of transformers' loss function, for all decoder layers in one pass."""

    def __init__(self, weights: Tensor) -> None:
        self._weights = weights

    def __call__(
        self,
        logits: Tensor,
        labels: Labels,
        device: torch.device,
        pred_boxes: Tensor,
        config: Any,
        layer_logits: Tensor,
        layer_boxes: Tensor,
    ) -> tuple[Tensor, dict[str, Tensor], None]:
        """`layer_logits` has shape (layers, images, queries, classes + 1); boxes are cxcywh."""
        log_chances = torch.cat([layer_logits[:-1], logits[None]]).log_softmax(dim=-1)
        boxes = torch.cat([layer_boxes[:-1], pred_boxes[None]])
        targets = PaddedTargets.of(labels)
        class_costs = -config.class_cost * targets.of_their_class(log_chances.detach().exp())
        matches = match(class_costs, boxes, targets, config.bbox_cost, config.giou_cost)

        classes, count = matches.true(targets.classes), matches.slot.numel()
        self._weights = self._weights.to(device)
        weights = self._weights[classes]
        distance, giou_loss, _ = box_errors(matches.predicted(boxes), matches.true(targets.boxes))
        placing = config.bbox_loss_coefficient * distance + config.giou_loss_coefficient * giou_loss

        matched, every = matches.predicted(log_chances), log_chances[..., -1]
        named = -(weights * matched.gather(2, classes[..., None])[..., 0]).sum()
        idle = config.eos_coefficient * (matched[..., -1].sum() - every.sum())
        naming = (named + idle) / (count + config.eos_coefficient * (every.numel() - count))
        return len(boxes) * (naming + (weights * placing).sum() / max(count, 1)), {}, None
