"""Keeping chosen parts of a model in full precision while the rest runs in bf16."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only


def in_float32(function: Callable[..., Any]) -> Callable[..., Any]:
    """bf16 has eight bits: too few to place a small box, or to rank matching costs."""

    def call(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = tree_map_only(torch.Tensor, _widened, (args, kwargs))
        device = next(
            each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)
        ).device
        with torch.autocast(device.type, enabled=False):
            return function(*args, **kwargs)

    return call


def _widened(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.float() if tensor.is_floating_point() else tensor
