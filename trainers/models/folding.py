"""Folding a backbone's batch norms into the convolutions before them, where that changes nothing."""

import copy
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves


class _Fold(NamedTuple):
    """`norm(conv(x))` is the convolution with its weights times `scale`, plus `shift`."""

    conv: nn.Conv2d
    norm: nn.Module
    scale: Tensor
    shift: Tensor


def _folds(backbone: nn.Module) -> Iterator[_Fold]:
    """Neighbours in a module are candidates. Only a probe shows that they also run in that order."""
    for parent in backbone.modules():
        for conv, norm in pairwise(parent.children()):
            is_norm = hasattr(norm, "running_var") and not list(norm.children())
            if (
                type(conv) is nn.Conv2d
                and is_norm
                and len(norm.get_buffer("running_var")) == conv.out_channels
            ):
                zeros = conv.weight.new_zeros(1, conv.out_channels, 1, 1)
                shift = norm(zeros).flatten()
                yield _Fold(conv, norm, norm(zeros + 1).flatten() - shift, shift)


def _probe(backbone: nn.Module) -> list[Tensor]:
    """Its features for one fixed image, without the rounding of TF32."""
    device = next(backbone.parameters()).device
    image = torch.linspace(-2, 2, 3 * 64 * 64, device=device).view(1, 3, 64, 64)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        return list(tree_leaves(backbone(image)))


def _agree(first: list[Tensor], second: list[Tensor]) -> bool:
    return all((a - b).norm() <= 1e-3 * a.norm() for a, b in zip(first, second))


def _unchanged(features: Tensor) -> Tensor:
    return features


@torch.no_grad()
def folded_copy(backbone: nn.Module) -> nn.Module:
    """For a backbone that no longer learns."""
    plain = copy.deepcopy(backbone).eval()
    folded = copy.deepcopy(plain)
    folds = list(_folds(folded))
    for conv, norm, scale, shift in folds:
        conv.weight *= scale.view(-1, 1, 1, 1)
        conv.bias = nn.Parameter(shift if conv.bias is None else shift + scale * conv.bias)
        norm.forward = _unchanged
    return folded if folds and _agree(_probe(plain), _probe(folded)) else plain


@torch.no_grad()
def fold_frozen_norms(backbone: nn.Module) -> None:
    """For a backbone that learns: its weights stay as they are, and are scaled in each pass.

    transformers' frozen norms would widen every feature map to fp32 and go over it twice.
    """
    backbone.eval()
    folds = [
        fold
        for fold in _folds(backbone)
        if fold.conv.bias is None and not list(fold.norm.parameters())
    ]
    if not folds:
        return
    before = _probe(backbone)
    for fold in folds:
        fold.conv.forward = partial(_scaled_convolution, fold)  # type: ignore[method-assign]
        fold.norm.forward = _unchanged
    if not _agree(before, _probe(backbone)):
        for fold in folds:
            del fold.conv.forward, fold.norm.forward


def _scaled_convolution(fold: _Fold, features: Tensor) -> Tensor:
    weight = fold.conv.weight * fold.scale.view(-1, 1, 1, 1)
    result: Tensor = fold.conv._conv_forward(features, weight, fold.shift)
    return result
