"""The loss of the original DETR's family, weighted so that a short schedule reaches rare classes."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torchvision.ops import box_convert, generalized_box_iou, generalized_box_iou_loss


def class_weights(counts: Tensor) -> Tensor:
    """The inverse square root of each class's frequency, 1 for the average box and at most 10."""
    weights = counts.clamp(min=1) ** -0.5
    return (weights * counts.sum() / (weights * counts).sum()).clamp(max=10)


class SetLoss:
    """Takes the place of transformers' loss function, for all decoder layers in one pass.

    Its matcher builds costs against every box of the batch, once for each layer. This one builds
    them for each image's own boxes, and copies them to the CPU together.
    """

    def __init__(self, weights: Tensor) -> None:
        self._weights = weights

    def __call__(
        self,
        logits: Tensor,
        labels: Sequence[Mapping[str, Tensor]],
        device: torch.device,
        pred_boxes: Tensor,
        config: Any,
        layer_logits: Tensor,
        layer_boxes: Tensor,
    ) -> tuple[Tensor, dict[str, Tensor], None]:
        """`layer_logits` has shape (layers, images, queries, classes + 1); boxes are cxcywh."""
        logits, boxes = (
            torch.cat([layer_logits[:-1], logits[None]]),
            torch.cat([layer_boxes[:-1], pred_boxes[None]]),
        )
        log_chances = logits.log_softmax(dim=-1)
        *where, truth = _match(log_chances.detach().exp(), boxes.detach(), labels, config).to(
            device
        )
        classes = torch.cat([each["class_labels"] for each in labels])[truth]
        true_boxes, found = (
            torch.cat([each["boxes"] for each in labels])[truth],
            boxes[tuple(where)],
        )
        weights = self._weights.to(device)[classes]

        corners = [box_convert(each, "cxcywh", "xyxy") for each in (found, true_boxes)]
        misfit = generalized_box_iou_loss(*corners)
        distance = (found - true_boxes).abs().sum(dim=1)
        placing = config.bbox_loss_coefficient * distance + config.giou_loss_coefficient * misfit

        matched, every = log_chances[tuple(where)], log_chances[..., -1]
        named = -(weights * matched.gather(1, classes[:, None])[:, 0]).sum()
        idle = config.eos_coefficient * (matched[:, -1].sum() - every.sum())
        naming = (named + idle) / (
            len(classes) + config.eos_coefficient * (every.numel() - len(classes))
        )
        return len(logits) * (naming + (weights * placing).sum() / max(len(classes), 1)), {}, None


def _match(
    chances: Tensor, boxes: Tensor, labels: Sequence[Mapping[str, Tensor]], config: Any
) -> Tensor:
    """Layer, image, query and true box (counted over the batch) of each match, shape (4, N)."""
    layers, _, queries, _ = boxes.shape
    costs = []
    for image, target in enumerate(labels):
        own = boxes[:, image].flatten(0, 1)
        overlap = generalized_box_iou(
            *(box_convert(each, "cxcywh", "xyxy") for each in (own, target["boxes"]))
        )
        costs.append(
            config.bbox_cost * torch.cdist(own, target["boxes"], p=1)
            - config.giou_cost * overlap
            - config.class_cost * chances[:, image].flatten(0, 1)[:, target["class_labels"]]
        )
    table = torch.cat(costs, dim=1).nan_to_num().unflatten(0, (layers, queries)).cpu().numpy()
    matches, first = [], 0
    for image, cost in enumerate(costs):
        for layer in range(layers):
            rows, columns = linear_sum_assignment(table[layer, :, first : first + cost.shape[1]])
            matches += [
                (layer, image, row, first + column)
                for row, column in zip(rows.tolist(), columns.tolist())
            ]
        first += cost.shape[1]
    return torch.tensor(matches, dtype=torch.int64).reshape(-1, 4).T
