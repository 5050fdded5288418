"""The loss of RT-DETR and D-FINE, for all decoder layers in one pass.

transformers' own loops over layers and images, and waits for the device in each turn. For D-FINE
it also gives each layer's boxes the edge distributions of the next layer.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from transformers.loss.loss_d_fine import weighting_function

from annot.trainers.devices import to_device
from annot.trainers.models.matching import (
    ImageLabels,
    Matches,
    PaddedTargets,
    box_errors,
    match,
    to_xyxy,
)

# These three are transformers' values.
_DISTILLATION_TEMPERATURE = 5
_LOG_EPSILON = 1e-8
_DIVISION_EPSILON = 1e-16


class _Outputs(NamedTuple):
    """Tensors of shape (layers, images, queries, ...), with cxcywh boxes.

    D-FINE's last layers also have `edges`: for each side of a box, logits over its offset from
    that side of the box in `references`.
    """

    logits: Tensor
    boxes: Tensor
    edges: Tensor | None
    references: Tensor | None

    def queries(self, which: slice) -> _Outputs:
        parts: list[Any] = [None if each is None else each[:, :, which] for each in self]
        return _Outputs(*parts)


def rtdetr_loss(
    logits: Tensor,
    labels: ImageLabels,
    device: torch.device,
    pred_boxes: Tensor,
    config: Any,
    layer_logits: Tensor,
    layer_boxes: Tensor,
    *,
    enc_topk_logits: Tensor,
    enc_topk_bboxes: Tensor,
    denoising_meta_values: dict[str, Any] | None = None,
    predicted_corners: Tensor | None = None,
    initial_reference_points: Tensor | None = None,
) -> tuple[Tensor, dict[str, Tensor], None]:
    """Takes the place of transformers' loss function, whose tensors have the images first."""
    targets = PaddedTargets.from_labels(labels)
    count = max(sum(targets.counts), 1)
    decoded = _Outputs(layer_logits.transpose(0, 1), layer_boxes.transpose(0, 1), None, None)
    if predicted_corners is not None and initial_reference_points is not None:
        decoded = decoded._replace(
            boxes=decoded.boxes.clamp(0, 1),
            edges=predicted_corners.transpose(0, 1).unflatten(-1, (4, -1)),
            references=initial_reference_points.transpose(0, 1),
        )
    # The first queries are noised copies of the true boxes, and need no matching.
    noised_count = denoising_meta_values["dn_num_split"][0] if denoising_meta_values else 0

    loss = logits.new_zeros(())
    if denoising_meta_values:  # first, as it needs no wait for the device
        groups = denoising_meta_values["dn_num_group"]
        matches = _denoising_matches(targets, groups, len(decoded.logits))
        loss = _loss(decoded.queries(slice(noised_count)), targets, matches, count * groups, config)

    matchable = decoded.queries(slice(noised_count, None))
    matchable = matchable._replace(
        logits=torch.cat([enc_topk_logits[None], matchable.logits]),
        boxes=torch.cat([enc_topk_bboxes[None], matchable.boxes]),
    )
    class_costs = config.matcher_class_cost * _class_costs(
        matchable.logits.detach(), targets, config
    )
    matches = match(
        class_costs, matchable.boxes, targets, config.matcher_bbox_cost, config.matcher_giou_cost
    )
    return loss + _loss(matchable, targets, matches, count, config), {}, None


def _class_costs(logits: Tensor, targets: PaddedTargets, config: Any) -> Tensor:
    if not config.use_focal_loss:
        return -targets.class_scores(logits.softmax(dim=-1))
    prob = targets.class_scores(logits).sigmoid()
    alpha, gamma = config.matcher_alpha, config.matcher_gamma
    if_absent = (1 - alpha) * prob**gamma * (1 - prob + _LOG_EPSILON).log()
    if_present = alpha * (1 - prob) ** gamma * (prob + _LOG_EPSILON).log()
    costs: Tensor = if_absent - if_present
    return costs


def _denoising_matches(targets: PaddedTargets, groups: int, layers: int) -> Matches:
    """Each group of queries has a lightly noised copy of every slot, then a heavily noised one."""
    slots = max(targets.counts)
    filled = np.arange(slots) < np.array(targets.counts)[:, None]
    layer, group, image, slot = np.broadcast_to(filled, (layers, groups, *filled.shape)).nonzero()
    indices = np.stack([layer, image, 2 * slots * group + slot, slot]).reshape(4, layers, -1)
    return Matches(*to_device(torch.from_numpy(indices), targets.boxes.device))


def _loss(
    outputs: _Outputs, targets: PaddedTargets, matches: Matches, count: int, config: Any
) -> Tensor:
    """The varifocal loss, which teaches a score to be its box's IoU, and the losses on boxes."""
    true_boxes = matches.targets(targets.boxes)
    distance, giou_loss, iou = box_errors(matches.predictions(outputs.boxes), true_boxes)
    matched_indices = (*matches[:3], matches.targets(targets.classes))
    target_scores = torch.zeros_like(outputs.logits).index_put_(matched_indices, iou)
    weights = config.focal_loss_alpha * outputs.logits.detach().sigmoid() ** config.focal_loss_gamma
    varifocal = functional.binary_cross_entropy_with_logits(
        outputs.logits, target_scores, weights.index_put_(matched_indices, iou), reduction="sum"
    )
    loss: Tensor = (
        config.weight_loss_vfl * varifocal
        + config.weight_loss_bbox * distance.sum()
        + config.weight_loss_giou * giou_loss.sum()
    ) / count
    if outputs.edges is None or outputs.references is None:
        return loss

    layers = len(outputs.edges)
    edge_matches = Matches(matches.layer[:layers], *(index[-layers:] for index in matches[1:]))
    per_box = _edge_loss(
        edge_matches.predictions(outputs.edges),
        edge_matches.predictions(outputs.references),
        true_boxes[-layers:],
        config,
    )
    localization = (per_box * iou[-layers:]).sum() / count
    distillation = _distillation_loss(
        outputs.edges, outputs.logits[-1], edge_matches, iou[-layers:]
    )
    edge_loss: Tensor = (
        config.weight_loss_fgl * localization + config.weight_loss_ddf * distillation
    )
    return loss + edge_loss


def _edge_loss(edges: Tensor, references: Tensor, true_boxes: Tensor, config: Any) -> Tensor:
    """Cross-entropy against the two bins that lie on either side of each true edge."""
    scale = abs(config.reg_scale)
    last_bin = config.max_num_bins
    bins = to_device(weighting_function(last_bin, torch.tensor([config.up]), scale), edges.device)
    centres, sizes = references.split(2, dim=-1)
    low, high = to_xyxy(true_boxes).split(2, dim=-1)
    edge_distances = torch.cat([centres - low, high - centres], dim=-1)
    offsets = edge_distances / (sizes.tile(2) / scale + _DIVISION_EPSILON) - scale / 2
    left = (torch.bucketize(offsets, bins, right=True) - 1).clamp(0, last_bin - 1)
    right_weight = ((offsets - bins[left]) / (bins[left + 1] - bins[left])).clamp(0, 1)
    log_probs = edges.log_softmax(dim=-1).gather(-1, torch.stack([left, left + 1], dim=-1))
    return -(log_probs * torch.stack([1 - right_weight, right_weight], dim=-1)).sum(dim=(-2, -1))


def _distillation_loss(edges: Tensor, last_logits: Tensor, matches: Matches, iou: Tensor) -> Tensor:
    """Each layer learns the last layer's edges. Matched and other queries are averaged apart."""
    softened = (edges / _DISTILLATION_TEMPERATURE).log_softmax(dim=-1)
    teacher = softened[-1].detach()
    divergence = (teacher.exp() * (teacher - softened[:-1])).sum(dim=-1).mean(dim=-1)
    divergence = divergence * _DISTILLATION_TEMPERATURE**2
    students = Matches(*(index[:-1] for index in matches))
    score_weighted = divergence * last_logits.detach().sigmoid().amax(dim=-1)
    matched = (students.predictions(divergence) * iou[:-1]).sum()
    unmatched = score_weighted.sum() - students.predictions(score_weighted).sum()
    positives = iou.shape[1]
    negatives = last_logits.shape[:2].numel() - positives
    weighted = matched / math.sqrt(max(positives, 1)) + unmatched / math.sqrt(max(negatives, 1))
    return weighted / (math.sqrt(positives) + math.sqrt(negatives))
