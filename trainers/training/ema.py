"""An exponential moving average (EMA) of a model's weights."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

# The average reaches back over about one in this many of the steps so far...
_WINDOW_DIVISOR = 20
# ...until its decay has risen to 1 minus this.
_MIN_UPDATE_WEIGHT = 1e-4


class WeightEma:
    """Its decay rises with the steps, so that it suits a run of any length."""

    def __init__(self, parameters: list[Tensor]) -> None:
        self._live = [parameter.detach() for parameter in parameters]
        self.values = [each.clone() for each in self._live]

    def update(self, step: int) -> None:
        weight = max(_WINDOW_DIVISOR / (step + _WINDOW_DIVISOR), _MIN_UPDATE_WEIGHT)
        torch._foreach_lerp_(self.values, self._live, weight)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """The model has the averaged weights for this long."""
        saved = [each.clone() for each in self._live]
        torch._foreach_copy_(self._live, self.values)
        try:
            yield
        finally:
            torch._foreach_copy_(self._live, saved)
