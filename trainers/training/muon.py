"""Muon (Jordan et al., 2024) for a new head's hidden layers, and AdamW for all else.

torch has a Muon too. It takes no convolutions, and always computes in bf16, which is very slow on
a CPU without instructions for that.
"""

import math
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.9
# The coefficients of a Newton-Schulz iteration that drives each singular value to about 1.
_LINEAR, _CUBIC, _QUINTIC = 3.4445, -4.775, 2.0315
_ITERATIONS = 4
# The root mean square of an AdamW update. Matching it lets both share one learning rate.
_ADAM_SIZE = 0.2


class MuonAdamW(torch.optim.AdamW):
    """A group with "muon" set gets updates of equal size in every direction, and learns sooner."""

    def __init__(self, groups: list[dict[str, Any]], dtype: torch.dtype) -> None:
        super().__init__(groups, fused=True)
        self._dtype = dtype

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for parameter in group["params"] if group.get("muon") else ():
                if parameter.grad is not None:
                    self._update(parameter, parameter.grad, group["lr"], group["weight_decay"])
                    parameter.grad = None  # so that AdamW passes over it
        super().step()

    def _update(self, parameter: Tensor, gradient: Tensor, rate: float, decay: float) -> None:
        state = self.state[parameter]
        if not state:  # AdamW loads only a state that has a step
            state.update(step=torch.zeros(()), momentum=torch.zeros_like(parameter))
        momentum = state["momentum"].lerp_(gradient, 1 - _MOMENTUM)
        # With the channels last, as convolutions keep them, flattening copies nothing.
        direction = gradient.lerp(momentum, _MOMENTUM).movedim(1, -1)
        update = _orthogonalized(direction.flatten(1).to(self._dtype))
        size = _ADAM_SIZE * math.sqrt(max(update.shape))
        parameter.mul_(1 - rate * decay)
        parameter.add_(update.reshape(direction.shape).movedim(-1, 1), alpha=-rate * size)


def _orthogonalized(matrix: Tensor) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalized(matrix.T).T
    matrix = matrix / matrix.norm().clamp(min=1e-12)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=_CUBIC, alpha=_QUINTIC)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=_LINEAR)
    return matrix
