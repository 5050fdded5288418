"""From the boxes of all candidates to one box for each object."""

import torch
from torch import Tensor
from torchvision.ops import batched_nms, box_iou

from annot.trainers.models.base import Detections

# Whatever scores this much is kept, however crowded the image...
_KEPT_SCORE = 0.05
# ...and lower scores fill up to these numbers, because AP gains from them.
_MIN_CANDIDATES, _MIN_DETECTIONS = 1000, 100
# Boxes of one class that overlap this much are of one object.
_SAME_OBJECT_IOU = 0.6
# Bounds the memory for the overlaps in a crowded image.
_VOTES_AT_ONCE = 256


def detections_of(scores: Tensor, boxes: Tensor) -> Detections:
    """For one image's `DenseOutputs`. Each box is the mean of those that it suppresses."""
    classes = scores.shape[1]
    scores = scores.flatten()
    scores, places = scores.topk(_count_kept(scores, _MIN_CANDIDATES))
    candidates = Detections(boxes[places // classes], places % classes, scores)
    best = batched_nms(candidates.boxes, scores, candidates.labels, _SAME_OBJECT_IOU)
    best = best[: _count_kept(scores[best], _MIN_DETECTIONS)]
    voted = [_vote(candidates.select(part), candidates) for part in best.split(_VOTES_AT_ONCE)]
    return candidates.select(best)._replace(boxes=torch.cat(voted))


def _count_kept(scores: Tensor, at_least: int) -> int:
    return min(max(int((scores >= _KEPT_SCORE).sum()), at_least), len(scores))


def _vote(best: Detections, candidates: Detections) -> Tensor:
    ious = box_iou(best.boxes, candidates.boxes)
    agrees = (ious > _SAME_OBJECT_IOU) & (best.labels[:, None] == candidates.labels)
    weights = torch.where(agrees, ious * candidates.scores, 0)
    total = weights.sum(dim=1, keepdim=True)
    return torch.where(total > 0, weights @ candidates.boxes / total, best.boxes)
