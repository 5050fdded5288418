"""The optimiser, its schedule and the moving average of the weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from annot.trainers.models.base import Detector
from annot.trainers.settings import TrainSettings

_RATES = {"backbone": 0.1, "body": 1.0, "head": 10.0}
_DECAY_FROM = 0.5


def build_optimizer(detector: Detector, settings: TrainSettings) -> torch.optim.AdamW:
    """Freezes what the settings name, and gives each other group of layers its own rate."""
    module = detector.backbone()
    backbone, head = set(module.parameters() if module else ()), set(detector.head_parameters())
    frozen = {"backbone": ["backbone"], "body": ["backbone", "body"]}.get(str(settings.freeze), [])
    groups: dict[tuple[str, bool], list[nn.Parameter]] = {}
    for parameter in detector.parameters():
        part = "head" if parameter in head else "backbone" if parameter in backbone else "body"
        if part in frozen:
            parameter.requires_grad_(False)
        if parameter.requires_grad:
            groups.setdefault((part, parameter.ndim > 1), []).append(parameter)
    rate = settings.learning_rate or detector.learning_rate
    return torch.optim.AdamW(
        [
            {
                "params": members,
                "peak": rate * _RATES[part],
                "weight_decay": settings.weight_decay * decays,
            }
            for (part, decays), members in groups.items()
        ],
        fused=True,
    )


def restore_optimizer(optimizer: torch.optim.Optimizer, state: dict[str, Any]) -> None:
    """Fused Adam walks a parameter and its moments by memory address, so their layouts must agree.

    They do not in a checkpoint from another device: CUDA keeps convolutions channels-last.
    """
    optimizer.load_state_dict(state)
    for parameter, moments in optimizer.state.items():
        for name in ("exp_avg", "exp_avg_sq"):
            moments[name] = torch.empty_like(parameter).copy_(moments[name])


def rate_factor(progress: float, warmup: float) -> float:
    """Up from nothing, level, then straight down to nothing as `progress` reaches 1."""
    return max(min(progress / warmup if warmup else 1, 1, (1 - progress) / (1 - _DECAY_FROM)), 0.01)


class Average:
    """A moving average whose memory grows with the run: about a twentieth of the steps so far."""

    def __init__(self, parameters: list[Tensor]) -> None:
        self._live = [parameter.detach() for parameter in parameters]
        self.values = [each.clone() for each in self._live]

    def update(self, step: int) -> None:
        torch._foreach_lerp_(self.values, self._live, max(20 / (step + 20), 1e-4))

    @contextmanager
    def applied(self) -> Iterator[None]:
        saved = [each.clone() for each in self._live]
        torch._foreach_copy_(self._live, self.values)
        try:
            yield
        finally:
            torch._foreach_copy_(self._live, saved)
