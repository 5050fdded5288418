"""DINOv2, as a module from images to the features that the head reads."""

import copy
from pathlib import Path
from typing import Any, Self

import torch
import xxhash
from torch import Tensor, nn
from transformers import AttentionInterface, AutoConfig, AutoModel

from annot.errors import UsageError
from annot.trainers.models.pretrained import from_pretrained

_MODEL_TYPES = ("dinov2", "dinov2_with_registers")
# The blocks are divided into this many runs, and the last block of each is read.
_LEVELS = 3


class Dinov2Backbone(nn.Module):
    """Early blocks know where edges are, and late ones what a thing is."""

    def __init__(self, source: str | Path) -> None:
        super().__init__()
        config = AutoConfig.from_pretrained(source)
        if config.model_type not in _MODEL_TYPES:
            raise UsageError(
                f"{source} is a {config.model_type} model. The backbone of --model dinov2 is a "
                "DINOv2 checkpoint, such as facebook/dinov2-base."
            )
        self.model = from_pretrained(AutoModel, source)
        self.patch_size: int = config.patch_size
        depth = config.num_hidden_layers
        self._blocks_read = {max(depth * level // _LEVELS, 1) for level in range(1, _LEVELS + 1)}
        self.channels: int = config.hidden_size * len(self._blocks_read)

    def weights_digest(self) -> str:
        digest = xxhash.xxh3_128()
        for weights in self.parameters():
            digest.update(weights.detach().contiguous().cpu().numpy().data)
        return digest.hexdigest()

    def frozen_copy(self, dtype: torch.dtype) -> Self:
        frozen = copy.deepcopy(self).to(dtype).eval()
        if dtype == torch.bfloat16 and self.model.device.type == "cpu":
            AttentionInterface.register("by_head", _attention_by_head)
            frozen.model.set_attn_implementation("by_head")
        return frozen

    def forward(self, images: Tensor) -> Tensor:
        """A vector for each patch of each normalized image: shape (B, rows, columns, channels)."""
        rows, columns = (side // self.patch_size for side in images.shape[2:])
        tokens = self.model.embeddings(images)
        levels = []
        for number, block in enumerate(self.model.encoder.layer, 1):
            tokens = block(tokens)
            if number in self._blocks_read:  # the class token and any registers come first
                levels.append(self.model.layernorm(tokens[:, -rows * columns :]))
        return torch.cat(levels, dim=2).view(-1, rows, columns, self.channels)


def _attention_by_head(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, *_: Any, scaling: float, **__: Any
) -> tuple[Tensor, None]:
    """Twice as fast as torch's fused attention, which is no quicker in bf16 on most CPUs."""
    heads = zip(*(each.flatten(0, 1) for each in (query * scaling, key, value)))
    results = torch.stack([(q @ k.T).softmax(dim=1) @ v for q, k, v in heads])
    return results.unflatten(0, query.shape[:2]).transpose(1, 2).contiguous(), None
