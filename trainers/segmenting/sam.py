"""Segment Anything: a mask for each box of an image."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
import xxhash
from PIL import Image
from torch import Tensor
from torch.nn import functional
from transformers import AutoConfig, AutoImageProcessor, SamModel

from annot.arrays import Floats, Mask
from annot.errors import UsageError
from annot.trainers.devices import autocast, best_precision, chosen_device, explain_out_of_memory
from annot.trainers.models.loading import loading_model
from annot.trainers.models.pretrained import from_pretrained

# Bounds the memory: the decoder has a copy of the image's features for each box.
_BOXES_AT_ONCE = 16


class BoxMask(NamedTuple):
    """`pixels` covers the box, from the whole pixel at `left`, `top`.

    `quality` is the model's own guess at the mask's IoU, and `spill` is the share of its mask that
    lay outside the box and was cut off.
    """

    pixels: Mask
    left: int
    top: int
    quality: float
    spill: float


class Sam:
    def __init__(self, name: str, device: str | None) -> None:
        self._device = chosen_device(device)
        self._precision = best_precision(self._device)
        with loading_model(name):
            if (kind := AutoConfig.from_pretrained(name).model_type) != "sam":
                raise UsageError(f"{name} is a {kind} model, not a Segment Anything checkpoint.")
            self._model = from_pretrained(SamModel, name).eval()
            self._processor = AutoImageProcessor.from_pretrained(name)
        digest = xxhash.xxh3_128()
        for weights in self._model.parameters():
            digest.update(weights.detach().contiguous().numpy().data)
        self.identity = digest.hexdigest()
        """A hash of the weights."""
        self.side: int = self._model.config.vision_config.image_size
        """An image's longer side is resized to this."""
        self._model.to(self._device)

    @torch.no_grad()
    @explain_out_of_memory("Choose a smaller --model.")
    def masks(self, image: Image.Image, xyxy: Floats) -> list[BoxMask]:
        """The boxes are in the image's pixels, and have area within it."""
        pixels = self._processor(image, return_tensors="pt", input_data_format="channels_first")
        with autocast(self._device, self._precision):
            features = self._model.get_image_embeddings(pixels["pixel_values"].to(self._device))
        # The image lies at the top left of a square.
        square_side = max(image.size)
        prompts = torch.tensor(xyxy * self.side / square_side, dtype=torch.float32)
        results = zip(self._decode(features.float(), prompts), xyxy)
        return [_cut_to_box(*result, box, square_side) for result, box in results]

    def _decode(self, features: Tensor, prompts: Tensor) -> Iterator[tuple[Tensor, float]]:
        for boxes in prompts.split(_BOXES_AT_ONCE):
            outputs = self._model(
                image_embeddings=features,
                input_boxes=boxes[None].to(self._device),
                multimask_output=False,
            )
            yield from zip(outputs.pred_masks[0, :, 0].cpu(), outputs.iou_scores[0, :, 0].tolist())


def _cut_to_box(logits: Tensor, quality: float, box: Floats, square_side: int) -> BoxMask:
    """`logits` is a coarse map of the whole square. Only the box's part of it is made fine."""
    left, top = np.floor(box[:2] + 0.5).astype(int).tolist()
    right, bottom = np.maximum(np.floor(box[2:] + 0.5).astype(int), [left + 1, top + 1]).tolist()
    xs, ys = ((torch.arange(*span) + 0.5) / square_side for span in ((left, right), (top, bottom)))
    points = 2 * torch.stack(torch.meshgrid(xs, ys, indexing="xy"), dim=2) - 1
    fine = functional.grid_sample(
        logits[None, None], points[None], padding_mode="border", align_corners=False
    )
    coarse = (logits > 0).numpy()
    cells = box * len(coarse) / square_side
    (x1, y1), (x2, y2) = np.floor(cells[:2]).astype(int), np.ceil(cells[2:]).astype(int)
    spill = 1 - coarse[y1:y2, x1:x2].sum() / coarse.sum() if coarse.any() else 0
    return BoxMask((fine[0, 0] > 0).numpy(), left, top, quality, float(spill))
