"""From the boxes of all candidates to one box for each object, in steps that ONNX has too."""

import torch
from torch import Tensor
from torchvision.ops import nms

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
    scores, places = scores.flatten().sort(descending=True)
    kept = _kept(scores, _MIN_CANDIDATES)
    places = places[kept]
    candidates = Detections(boxes[places // classes], places % classes, scores[kept])
    # Each class is moved to a place of its own, so that one pass suppresses within them all.
    apart = candidates.boxes + candidates.labels[:, None] * (boxes.max() - boxes.min() + 1)
    best = nms(apart, candidates.scores, _SAME_OBJECT_IOU)
    best = best[_kept(candidates.scores[best], _MIN_DETECTIONS)]
    parts = [best] if torch.compiler.is_exporting() else best.split(_VOTES_AT_ONCE)
    voted = [_vote(candidates.select(part), candidates) for part in parts]
    return candidates.select(best)._replace(boxes=torch.cat(voted))


def _kept(falling_scores: Tensor, at_least: int) -> Tensor:
    ranks = torch.arange(falling_scores.shape[0])
    return ((falling_scores >= _KEPT_SCORE) | (ranks < at_least)).nonzero()[:, 0]


def _vote(best: Detections, candidates: Detections) -> Tensor:
    ious = _ious(best.boxes, candidates.boxes)
    agrees = (ious > _SAME_OBJECT_IOU) & (best.labels[:, None] == candidates.labels)
    weights = torch.where(agrees, ious * candidates.scores, 0)
    total = weights.sum(dim=1, keepdim=True)
    return torch.where(total > 0, weights @ candidates.boxes / total, best.boxes)


def _ious(first: Tensor, second: Tensor) -> Tensor:
    """As torchvision's `box_iou`, but side by side, which ONNX Runtime does far sooner."""
    (left, top, right, bottom), (x1, y1, x2, y2) = first[:, :, None].unbind(1), second.unbind(1)
    widths = (right.minimum(x2) - left.maximum(x1)).clamp(min=0)
    shared = widths * (bottom.minimum(y2) - top.maximum(y1)).clamp(min=0)
    return shared / ((right - left) * (bottom - top) + (x2 - x1) * (y2 - y1) - shared)
