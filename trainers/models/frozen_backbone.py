"""A backbone that does not learn: run as cheaply as it can be, and only once for each input."""

from collections.abc import Hashable, Sequence
from typing import Any, Self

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
        self.bytes_per_image = 0
        self._dtype = dtype
        self._features_used = features_used
        self._folded = folded_copy(backbone).to(dtype=dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._cache: dict[Hashable, list[Tensor]] = {}
        self._output_structure: Any = None

    @classmethod
    def install(cls, backbone: nn.Module, dtype: torch.dtype, features_used: int | None) -> Self:
        frozen = cls(backbone, dtype, features_used)
        backbone.forward = frozen
        return frozen

    @torch.no_grad()
    def __call__(self, images: Tensor, **options: Any) -> Any:
        keys, self.keys = self.keys, None
        features = {
            row: self._cache[key] for row, key in enumerate(keys or ()) if key in self._cache
        }
        if missing := [row for row in range(len(images)) if row not in features]:
            for row, maps in zip(missing, self._compute(images[missing], options)):
                features[row] = maps
                self.bytes_per_image = sum(each.nbytes for each in maps)
                if keys and (len(self._cache) + 1) * self.bytes_per_image <= CACHE_BYTES:
                    self._cache[keys[row]] = maps
        levels = zip(*(features[row] for row in range(len(images))))
        return tree_unflatten([torch.cat(level) for level in levels], self._output_structure)

    def _compute(self, images: Tensor, options: dict[str, Any]) -> list[list[Tensor]]:
        """Each image's feature maps, in memory of their own."""
        images = images.to(self._dtype, memory_format=torch.channels_last)
        maps, self._output_structure = tree_flatten(self._folded(images, **options))
        if self._features_used:
            unread = slice(-self._features_used)
            maps[unread] = [each[..., :1, :1] for each in maps[unread]]
        return [[each[row : row + 1].clone() for each in maps] for row in range(len(images))]
