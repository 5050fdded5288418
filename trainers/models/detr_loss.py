"""The loss of the original DETR's family, weighted so that a short schedule reaches rare classes."""

from typing import Any

import torch
from torch import Tensor

from annot.trainers.models.matching import ImageLabels, PaddedTargets, box_errors, match

_MAX_CLASS_WEIGHT = 10


def class_weights(counts: Tensor) -> Tensor:
    """The inverse square root of each class's frequency, scaled to 1 for the average box."""
    weights = counts.clamp(min=1) ** -0.5
    return (weights * counts.sum() / (weights * counts).sum()).clamp(max=_MAX_CLASS_WEIGHT)


class DetrLoss:
    """Takes the place of transformers' loss function, for all decoder layers in one pass."""

    def __init__(self, weights: Tensor) -> None:
        self._weights = weights

    def __call__(
        self,
        logits: Tensor,
        labels: ImageLabels,
        device: torch.device,
        pred_boxes: Tensor,
        config: Any,
        layer_logits: Tensor,
        layer_boxes: Tensor,
    ) -> tuple[Tensor, dict[str, Tensor], None]:
        """`layer_logits` has shape (layers, images, queries, classes + 1); boxes are cxcywh."""
        log_probs = torch.cat([layer_logits[:-1], logits[None]]).log_softmax(dim=-1)
        boxes = torch.cat([layer_boxes[:-1], pred_boxes[None]])
        targets = PaddedTargets.from_labels(labels)
        class_costs = -config.class_cost * targets.class_scores(log_probs.detach().exp())
        matches = match(class_costs, boxes, targets, config.bbox_cost, config.giou_cost)

        classes = matches.targets(targets.classes)
        count = matches.slot.numel()
        self._weights = self._weights.to(device)
        weights = self._weights[classes]
        distance, giou_loss, _ = box_errors(
            matches.predictions(boxes), matches.targets(targets.boxes)
        )
        box_losses = (
            config.bbox_loss_coefficient * distance + config.giou_loss_coefficient * giou_loss
        )

        # Cross-entropy, in which each query without a match should say "no object".
        matched = matches.predictions(log_probs)
        no_object = log_probs[..., -1]
        matched_loss = -(weights * matched.gather(2, classes[..., None])[..., 0]).sum()
        unmatched_loss = config.eos_coefficient * (matched[..., -1].sum() - no_object.sum())
        total_weight = count + config.eos_coefficient * (no_object.numel() - count)
        class_loss = (matched_loss + unmatched_loss) / total_weight

        layers = len(boxes)
        return layers * (class_loss + (weights * box_losses).sum() / max(count, 1)), {}, None
