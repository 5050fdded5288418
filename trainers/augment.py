"""Box-aware augmentation in a few named strengths."""

import torch
from torch import Tensor
from torchvision import tv_tensors
from torchvision.ops import box_area
from torchvision.transforms import v2

from annot.trainers.models.base import Target
from annot.trainers.settings import Augment

_GREY = 114
_LEAST_VISIBLE = 0.25


def _transform(strength: Augment) -> v2.Transform:
    zoom, shift, colour = (0.4, 0.2, 0.3) if strength == "strong" else (0.15, 0.08, 0.1)
    moved = v2.RandomAffine(
        0,
        (shift, shift),
        (1 - zoom, 1 + zoom),
        interpolation=v2.InterpolationMode.BILINEAR,
        fill=_GREY,
    )
    return v2.Compose(
        [
            v2.RandomHorizontalFlip(),
            v2.RandomVerticalFlip(0.5 * (strength == "overhead")),
            v2.RandomApply([moved], 0.8),
            v2.ColorJitter(colour, colour, colour, 0.03 if strength == "strong" else None),
        ]
    )


def augmented(
    pixels: Tensor, target: Target, strength: Augment, seed: int
) -> tuple[Tensor, Target]:
    """One view of an image, fixed by the seed. Boxes that mostly leave the picture are dropped."""
    height, width = pixels.shape[1:]
    scale = torch.tensor([width, height] * 2)
    boxes = target.boxes * scale
    if strength != "none":
        wrapped = tv_tensors.BoundingBoxes(
            boxes, format="XYXY", canvas_size=(height, width), clamping_mode=None
        )
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            pixels, wrapped = _transform(strength)(pixels, wrapped)
        boxes = wrapped.as_subclass(Tensor)
    visible = boxes.clamp(torch.zeros(4), scale)
    keep = (box_area(visible) > 0) & (box_area(visible) >= _LEAST_VISIBLE * box_area(boxes))
    return pixels, Target(visible[keep] / scale, target.labels[keep])
