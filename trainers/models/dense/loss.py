"""The losses of the head's two stages. Both aim a box's score at how tight that box is."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from torchvision.ops import box_iou, generalized_box_iou_loss

from annot.trainers.devices import to_device
from annot.trainers.models.base import Target
from annot.trainers.models.dense.head import Proposals, cell_centres
from annot.trainers.models.dense.refiner import Refined

_CELLS_PER_OBJECT = 10
# A cell's alignment with an object is its score and its IoU, to these powers.
_SCORE_POWER, _IOU_POWER = 0.5, 6.0
# Keeps the alignment of a cell above 0 before its box touches the object.
_IOU_FLOOR = 1e-3
# An object that is not found yet still pulls with this target score.
_MIN_TARGET_SCORE = 0.1
_BOX_WEIGHT = 2.0
# The second stage learns on this many proposals of each image...
_SAMPLED_PROPOSALS = 32
# ...whose sides are moved at random, with a standard deviation of up to this share of the box.
_MAX_JITTER = 0.18
# It learns to move a proposal onto an object that it overlaps by this much.
_MIN_IOU_TO_MOVE = 0.3
# Its target score rises from 0 to 1 between these IoUs.
_POOR_IOU, _TIGHT_IOU = 0.4, 0.95


def proposal_loss(outputs: Proposals, targets: Sequence[Target]) -> Tensor:
    """Each object is learnt by the cells inside it that already find it best.

    This is task-aligned assignment (Feng et al., "TOOD", 2021).
    """
    count, rows, columns, classes = outputs.logits.shape
    logits, boxes = outputs.logits.flatten(1, 2), outputs.boxes.flatten(1, 2)
    true_boxes, labels = map(torch.cat, zip(*targets))
    counts = torch.tensor([len(each.labels) for each in targets])
    images = to_device(torch.arange(count).repeat_interleave(counts), logits.device)

    with torch.no_grad():
        ious = torch.cat([box_iou(each.boxes, own) for each, own in zip(targets, boxes)])
        ious = ious.nan_to_num()
        scores = logits[images, :, labels].sigmoid()
        alignment = scores**_SCORE_POWER * (ious + _IOU_FLOOR) ** _IOU_POWER
        alignment *= _cells_inside(true_boxes, rows, columns)
        alignment, cells = alignment.topk(min(_CELLS_PER_OBJECT, rows * columns))
        ious = ious.gather(1, cells)
        cells += images[:, None] * (rows * columns)
        weights = _target_scores(alignment, ious, cells, count * rows * columns)
        wanted = torch.zeros_like(logits).flatten()
        places = cells * classes + labels[:, None]
        wanted.scatter_reduce_(0, places.flatten(), weights.flatten(), "amax")

    class_loss = functional.binary_cross_entropy_with_logits(
        logits.flatten(), wanted, reduction="sum"
    )
    chosen = boxes.flatten(0, 1).index_select(0, cells.flatten()).view(*cells.shape, 4)
    box_losses = generalized_box_iou_loss(chosen, true_boxes[:, None].expand_as(chosen))
    loss: Tensor = class_loss + _BOX_WEIGHT * (box_losses * weights).sum()
    return loss / weights.sum().clamp(min=1)


def _cells_inside(boxes: Tensor, rows: int, columns: int) -> Tensor:
    """Shape (boxes, cells). A box counts as at least a patch across, so that none has no cell."""
    x, y = cell_centres(rows, columns, boxes.device)
    left, top, right, bottom = boxes[:, :, None, None].unbind(dim=1)
    across = (2 * x - left - right).abs() < (right - left).clamp(min=2 / columns)
    down = (2 * y - top - bottom).abs() < (bottom - top).clamp(min=2 / rows)
    return (across & down).flatten(1)


def _target_scores(alignment: Tensor, ious: Tensor, cells: Tensor, cell_count: int) -> Tensor:
    """For each object's cells. A cell that several objects chose goes to the one it fits best."""
    ious = ious * (alignment > 0)
    best = ious.new_zeros(cell_count).scatter_reduce_(0, cells.flatten(), ious.flatten(), "amax")
    won = ious >= best[cells]
    alignment = alignment * won
    top_alignment = alignment.amax(dim=1, keepdim=True).clamp(min=torch.finfo().tiny)
    top_iou = (ious * won).amax(dim=1, keepdim=True).clamp(min=_MIN_TARGET_SCORE)
    return alignment / top_alignment * top_iou


@torch.no_grad()
def sample_proposals(proposals: Proposals) -> Tensor:
    """Boxes for the second stage to learn on, drawn by their scores.

    They are shaken, because the first stage is more exact on its training images than on others.
    """
    chances = proposals.logits.flatten(1, 2).amax(dim=2).sigmoid().nan_to_num() + 1e-6
    _, boxes = proposals.of_cells(chances.multinomial(min(_SAMPLED_PROPOSALS, chances.shape[1])))
    sizes = (boxes[..., 2:] - boxes[..., :2]).repeat(1, 1, 2)
    strength = _MAX_JITTER * torch.rand_like(boxes[..., :1])
    return (boxes + strength * torch.randn_like(boxes) * sizes).nan_to_num()


def refiner_loss(proposed: Tensor, refined: Refined, targets: Sequence[Target]) -> Tensor:
    # Each image gets a box without area, which matches nothing, so that none is without a box.
    true_boxes = pad_sequence([functional.pad(each.boxes, (0, 0, 0, 1)) for each in targets], True)
    labels = pad_sequence([functional.pad(each.labels, (0, 1)) for each in targets], True)
    ious, matches = box_iou(proposed, true_boxes).nan_to_num().max(dim=2)
    true_boxes = true_boxes.take_along_dim(matches[..., None], dim=1)
    moves = ious > _MIN_IOU_TO_MOVE

    final_ious = box_iou(refined.boxes.detach()[:, :, None], true_boxes[:, :, None]).flatten(1)
    tightness = ((final_ious.nan_to_num() - _POOR_IOU) / (_TIGHT_IOU - _POOR_IOU)).clamp(0, 1)
    wanted = torch.zeros_like(refined.logits).scatter_(
        2, labels.gather(1, matches)[..., None], (tightness * moves)[..., None]
    )
    class_loss = functional.binary_cross_entropy_with_logits(
        refined.logits, wanted, reduction="sum"
    )
    box_loss = (generalized_box_iou_loss(refined.boxes, true_boxes) * moves).sum()
    loss: Tensor = (class_loss + _BOX_WEIGHT * box_loss) / moves.sum().clamp(min=len(targets))
    return loss
