"""Giving a transformers checkpoint new classes, starting from what it knows."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import torch
from transformers import AutoModelForObjectDetection

from annot.converters.joining.class_names import rows_known_as

_PRIOR = 0.01


def with_classes(model: Any, names: Sequence[str], **settings: Any) -> tuple[Any, list[str]]:
    """A copy of the model for these classes, and the names of its class-dependent parameters.

    A class that the checkpoint has by name keeps its row, as does the no-object row of a softmax
    head. Other rows start as the mean of the old ones, which already tells objects from background.
    """
    old_names = [model.config.id2label[index] for index in range(model.config.num_labels)]
    state = model.state_dict()
    with torch.device("meta"):
        wider = _built(model.config, [*map(str, range(len(old_names) + 1))], {}).state_dict()
    head = [key for key, value in state.items() if value.shape != wider[key].shape]
    fresh = _built(model.config, names, settings)
    sources = rows_known_as(names, old_names)
    real = [index for index, name in enumerate(old_names) if name.upper() != "N/A"]
    for key in head:
        old = state[key]
        spare = old[len(old_names) :]
        start = old[real].mean(dim=0)
        if old.ndim == 1 and not len(spare):
            start = torch.tensor(math.log(_PRIOR / (1 - _PRIOR)))
        rows = [
            start + 0.01 * torch.randn_like(start) if row is None else old[row] for row in sources
        ]
        state[key] = torch.cat([torch.stack(rows), spare])
    fresh.load_state_dict(state)
    return fresh, head


def _built(config: Any, names: Sequence[str], settings: dict[str, Any]) -> Any:
    config = copy.deepcopy(config)
    config.update({"id2label": dict(enumerate(names)), **settings})
    config.label2id = {name: index for index, name in enumerate(names)}
    return AutoModelForObjectDetection.from_config(config, dtype=torch.float32)
