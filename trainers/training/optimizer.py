"""The optimizer, with a learning rate for each part of the model."""

from collections import defaultdict
from typing import Any

import torch
from torch import nn

from annot.trainers.models.base import Detector
from annot.trainers.settings import TrainSettings
from annot.trainers.training.muon import MuonAdamW

# A multiple of the learning rate, as a new head has most to learn.
_HEAD_RATE = 10.0
# For each choice of `--freeze`.
_FROZEN_PARTS = {None: (), "none": (), "backbone": ("backbone",), "body": ("backbone", "body")}


def build_optimizer(detector: Detector, settings: TrainSettings) -> torch.optim.AdamW:
    """Freezes what the settings name. Each group's "peak" is its rate at the top of the schedule."""
    members: dict[tuple[str, bool, bool], list[nn.Parameter]] = defaultdict(list)
    for_muon = set(detector.muon_parameters())
    for parameter, part in _parts(detector).items():
        if part in _FROZEN_PARTS[settings.freeze]:
            parameter.requires_grad_(False)
        if parameter.requires_grad:
            decays = parameter.ndim > 1  # biases and norms do not
            members[part, decays, parameter in for_muon].append(parameter)
    rate = settings.learning_rate or detector.learning_rate
    multipliers = {"backbone": detector.backbone_rate, "body": 1.0, "head": _HEAD_RATE}
    groups = [
        {
            "params": parameters,
            "peak": rate * multipliers[part],
            "weight_decay": settings.weight_decay if decays else 0.0,
            "muon": muon,
        }
        for (part, decays, muon), parameters in members.items()
    ]
    return MuonAdamW(groups, torch.bfloat16 if settings.precision == "bf16" else torch.float32)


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
        for name in moments.keys() - {"step"}:
            moments[name] = torch.empty_like(parameter).copy_(moments[name])
