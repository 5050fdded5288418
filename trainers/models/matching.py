"""Hungarian matching for all images and decoder layers at once, with one wait for the device."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torchvision.ops import box_convert, box_iou, generalized_box_iou

from annot.trainers.devices import to_device

ImageLabels = Sequence[Mapping[str, Tensor]]
"""For each image, its `class_labels` and cxcywh `boxes`, as transformers takes them."""


class PaddedTargets(NamedTuple):
    """`boxes` is cxcywh of shape (images, slots, 4). Image i fills its first `counts[i]` slots."""

    boxes: Tensor
    classes: Tensor
    counts: list[int]

    @classmethod
    def from_labels(cls, labels: ImageLabels) -> Self:
        boxes = [each["boxes"] for each in labels]
        classes = [each["class_labels"] for each in labels]
        return cls(
            pad_sequence(boxes, batch_first=True),
            pad_sequence(classes, batch_first=True),
            list(map(len, classes)),
        )

    def class_scores(self, scores: Tensor) -> Tensor:
        """From scores of shape (layers, images, queries, classes), those of each slot's class."""
        return scores.gather(3, self.classes[None, :, None].expand(*scores.shape[:3], -1))


class Matches(NamedTuple):
    """Indices of shape (layers, matches): each layer has as many matches as any other."""

    layer: Tensor
    image: Tensor
    query: Tensor
    slot: Tensor

    def predictions(self, outputs: Tensor) -> Tensor:
        """The matched rows of a tensor of shape (layers, images, queries, ...)."""
        return outputs[self.layer, self.image, self.query]

    def targets(self, padded: Tensor) -> Tensor:
        """The matched rows of a tensor of shape (images, slots, ...)."""
        return padded[self.image, self.slot]


@torch.no_grad()
def match(
    class_costs: Tensor, boxes: Tensor, targets: PaddedTargets, l1_cost: float, giou_cost: float
) -> Matches:
    """`class_costs` has shape (layers, images, queries, slots), and `boxes` are cxcywh."""
    distances = (boxes[..., None, :] - targets.boxes[:, None]).abs().sum(dim=-1)
    overlaps = generalized_box_iou(to_xyxy(boxes), to_xyxy(targets.boxes))
    costs = (class_costs + l1_cost * distances - giou_cost * overlaps).nan_to_num().cpu().numpy()
    pairs = []
    for layer, tables in enumerate(costs):
        for image, count in enumerate(targets.counts):
            queries, slots = linear_sum_assignment(tables[image, :, :count])
            pairs.append(np.broadcast_arrays(layer, image, queries, slots))
    indices = np.concatenate(pairs, axis=1).reshape(4, len(costs), -1)
    return Matches(*to_device(torch.from_numpy(indices), boxes.device))


def to_xyxy(cxcywh: Tensor) -> Tensor:
    corners: Tensor = box_convert(cxcywh, "cxcywh", "xyxy")
    return corners


def box_errors(predicted: Tensor, true: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """L1 distance, GIoU loss and IoU of cxcywh boxes, pair by pair. The IoU has no gradient.

    torchvision's GIoU loss would wait for the device, so each pair is a 1 x 1 table of its GIoU.
    """
    first, second = to_xyxy(predicted)[..., None, :], to_xyxy(true)[..., None, :]
    return (
        (predicted - true).abs().sum(dim=-1),
        1 - generalized_box_iou(first, second)[..., 0, 0],
        box_iou(first.detach(), second)[..., 0, 0],
    )
