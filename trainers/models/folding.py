"""Folding a backbone's batch norms into the convolutions before them, where that changes nothing."""

import copy
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

_PROBE_SIDE = 64
# Folding only reorders arithmetic, so a larger relative error means that a fold was wrong.
_TOLERANCE = 1e-3


class _Fold(NamedTuple):
    """`norm(conv(x))` is the convolution with its weights times `scale`, plus `shift`."""

    conv: nn.Conv2d
    norm: nn.Module
    scale: Tensor
    shift: Tensor


def _candidate_folds(backbone: nn.Module) -> Iterator[_Fold]:
    """Neighbours in a module are candidates. Only a probe shows that they also run in that order."""
    for parent in backbone.modules():
        for conv, norm in pairwise(parent.children()):
            if type(conv) is nn.Conv2d and _is_batch_norm(norm, conv.out_channels):
                zeros = conv.weight.new_zeros(1, conv.out_channels, 1, 1)
                shift = norm(zeros).flatten()
                yield _Fold(conv, norm, norm(zeros + 1).flatten() - shift, shift)


def _is_batch_norm(module: nn.Module, channels: int) -> bool:
    if not hasattr(module, "running_var") or list(module.children()):
        return False
    return len(module.get_buffer("running_var")) == channels


def _probe(backbone: nn.Module) -> list[Tensor]:
    """Its features for one fixed image, without the rounding of TF32."""
    device = next(backbone.parameters()).device
    shape = torch.Size([1, 3, _PROBE_SIDE, _PROBE_SIDE])
    image = torch.linspace(-2, 2, shape.numel(), device=device).view(shape)  # as if normalized
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        return list(tree_leaves(backbone(image)))


def _all_close(first: list[Tensor], second: list[Tensor]) -> bool:
    return all((a - b).norm() <= _TOLERANCE * a.norm() for a, b in zip(first, second))


def _identity(features: Tensor) -> Tensor:
    return features


@torch.no_grad()
def folded_copy(backbone: nn.Module) -> nn.Module:
    """For a backbone that no longer learns."""
    plain = copy.deepcopy(backbone).eval()
    folded = copy.deepcopy(plain)
    folds = list(_candidate_folds(folded))
    for conv, norm, scale, shift in folds:
        conv.weight *= scale.view(-1, 1, 1, 1)
        conv.bias = nn.Parameter(shift if conv.bias is None else shift + scale * conv.bias)
        norm.forward = _identity
    return folded if folds and _all_close(_probe(plain), _probe(folded)) else plain


@torch.no_grad()
def fold_frozen_norms(backbone: nn.Module) -> None:
    """For a backbone that learns: its weights stay as they are, and are scaled in each pass.

    transformers' frozen norms would widen every feature map to fp32 and go over it twice.
    """
    backbone.eval()
    folds = [
        fold
        for fold in _candidate_folds(backbone)
        if fold.conv.bias is None and not list(fold.norm.parameters())
    ]
    if not folds:
        return
    before = _probe(backbone)
    for fold in folds:
        fold.conv.forward = partial(_scaled_convolution, fold)  # type: ignore[method-assign]
        fold.norm.forward = _identity
    if not _all_close(before, _probe(backbone)):
        for fold in folds:
            del fold.conv.forward, fold.norm.forward


def _scaled_convolution(fold: _Fold, features: Tensor) -> Tensor:
    weight = fold.conv.weight * fold.scale.view(-1, 1, 1, 1)
    result: Tensor = fold.conv._conv_forward(features, weight, fold.shift)
    return result
