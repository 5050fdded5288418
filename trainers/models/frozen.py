"""A backbone that does not learn: run as cheaply as it can be, and only once for each view."""

from collections.abc import Hashable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_flatten, tree_unflatten

from annot.trainers.models.folding import folded_copy

CACHE_BYTES = 4 * 1024**3


class FrozenBackbone:
    """Stands in for a backbone's `forward`, and leaves its weights as they are.

    Set `keys` to name the images of the next call, and their features are kept while there is
    room. Feature maps that the model does not read are not kept, and come back as one pixel.
    """

    def __init__(self, backbone: nn.Module, dtype: torch.dtype, features_used: int | None) -> None:
        self.keys: Sequence[Hashable] | None = None
        self.view_bytes = 0
        self._dtype, self._used = dtype, features_used
        self._fast = folded_copy(backbone).to(dtype=dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._cache: dict[Hashable, list[Tensor]] = {}
        self._structure: Any = None
        backbone.forward = self

    @torch.no_grad()
    def __call__(self, images: Tensor, **options: Any) -> Any:
        keys, self.keys = self.keys, None
        features = [self._cache.get(key) for key in keys or [None] * len(images)]
        if missing := [row for row, found in enumerate(features) if found is None]:
            batch = images[missing].to(self._dtype, memory_format=torch.channels_last)
            maps, self._structure = tree_flatten(self._fast(batch, **options))
            unread = len(maps) - (self._used or len(maps))
            maps = [
                each[..., :1, :1] if level < unread else each for level, each in enumerate(maps)
            ]
            for position, row in enumerate(missing):
                view = features[row] = [each[position : position + 1].clone() for each in maps]
                self.view_bytes = sum(each.nbytes for each in view)
                if keys and (len(self._cache) + 1) * self.view_bytes <= CACHE_BYTES:
                    self._cache[keys[row]] = view
        return tree_unflatten(
            [torch.cat(level) for level in zip(*filter(None, features))], self._structure
        )
