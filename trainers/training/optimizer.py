"""AdamW, with a learning rate for each part of the model."""

from collections import defaultdict
from typing import Any

import torch
from torch import nn

from annot.trainers.models.base import Detector
from annot.trainers.settings import TrainSettings

# Multiples of the learning rate: a new head has most to learn, a pretrained backbone least.
_RATE_MULTIPLIERS = {"backbone": 0.1, "body": 1.0, "head": 10.0}
# For each choice of `--freeze`.
_FROZEN_PARTS = {None: (), "none": (), "backbone": ("backbone",), "body": ("backbone", "body")}


def build_optimizer(detector: Detector, settings: TrainSettings) -> torch.optim.AdamW:
    """Freezes what the settings name. Each group's "peak" is its rate at the top of the schedule."""
    members: dict[tuple[str, bool], list[nn.Parameter]] = defaultdict(list)
    for parameter, part in _parts(detector).items():
        if part in _FROZEN_PARTS[settings.freeze]:
            parameter.requires_grad_(False)
        if parameter.requires_grad:
            decays = parameter.ndim > 1  # biases and norms do not
            members[part, decays].append(parameter)
    rate = settings.learning_rate or detector.learning_rate
    groups = [
        {
            "params": parameters,
            "peak": rate * _RATE_MULTIPLIERS[part],
            "weight_decay": settings.weight_decay if decays else 0.0,
        }
        for (part, decays), parameters in members.items()
    ]
    return torch.optim.AdamW(groups, fused=True)


def _parts(detector: Detector) -> dict[nn.Parameter, str]:
    """In the model's order, by which a checkpoint numbers the parameters."""
    parts = dict.fromkeys(detector.parameters(), "body")
    if backbone := detector.backbone():
        parts |= dict.fromkeys(backbone.parameters(), "backbone")
    return parts | dict.fromkeys(detector.head_parameters(), "head")


def restore_optimizer(optimizer: torch.optim.Optimizer, state: dict[str, Any]) -> None:
    """Fused Adam walks a parameter and its moments by memory address, so their layouts must agree.

    They do not in a checkpoint from another device: CUDA keeps convolutions channels-last.
    """
    optimizer.load_state_dict(state)
    for parameter, moments in optimizer.state.items():
        for name in ("exp_avg", "exp_avg_sq"):
            moments[name] = torch.empty_like(parameter).copy_(moments[name])
