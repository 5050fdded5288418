"""Giving a transformers checkpoint new classes, starting from what it knows."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForObjectDetection

from annot.converters.joining.names import find_class_rows

# The score that a new class of a sigmoid head starts with, as most boxes are background.
_PRIOR_SCORE = 0.01
# Keeps the new classes from starting out identical.
_NOISE_STD = 0.01


def with_classes(
    model: Any, names: Sequence[str], config_overrides: dict[str, Any]
) -> tuple[Any, list[str]]:
    """A copy of the model for these classes, and the names of its class-dependent parameters.

    A class that the checkpoint has by name keeps its row, as does the no-object row of a softmax
    head. Other rows start as the mean of the old ones, which already tells objects from background.
    """
    old_names = [model.config.id2label[index] for index in range(model.config.num_labels)]
    old_rows = find_class_rows(names, old_names)
    head_names = _class_dependent_names(model)
    new_model = _build(model.config, names, config_overrides)
    state = model.state_dict()
    for name in head_names:
        state[name] = _new_rows(state[name], old_names, old_rows)
    new_model.load_state_dict(state)
    return new_model, head_names


def _class_dependent_names(model: Any) -> list[str]:
    """The tensors whose shape changes with one more class."""
    names = [str(index) for index in range(model.config.num_labels + 1)]
    with torch.device("meta"):
        wider = _build(model.config, names, {}).state_dict()
    return [name for name, value in model.state_dict().items() if value.shape != wider[name].shape]


def _new_rows(old: Tensor, old_names: list[str], old_rows: Sequence[int | None]) -> Tensor:
    no_object = old[len(old_names) :]  # empty in a sigmoid head
    if old.ndim == 1 and not len(no_object):
        initial = torch.tensor(math.log(_PRIOR_SCORE / (1 - _PRIOR_SCORE)))
    else:
        trained = [row for row, name in enumerate(old_names) if name.upper() != "N/A"]
        initial = old[trained].mean(dim=0)
    rows = [
        initial + _NOISE_STD * torch.randn_like(initial) if row is None else old[row]
        for row in old_rows
    ]
    return torch.cat([torch.stack(rows), no_object])


def _build(config: Any, names: Sequence[str], overrides: dict[str, Any]) -> Any:
    config = copy.deepcopy(config)
    config.update({"id2label": dict(enumerate(names)), **overrides})
    config.label2id = {name: index for index, name in enumerate(names)}
    return AutoModelForObjectDetection.from_config(config, dtype=torch.float32)
