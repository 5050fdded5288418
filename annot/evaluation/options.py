"""The score from which predictions count: by default the one that the model would be used at."""

from dataclasses import dataclass
from typing import Annotated

from annot.errors import UsageError
from annot.settings import Settings


@dataclass(frozen=True, kw_only=True)
class ThresholdOptions(Settings):
    threshold: Annotated[
        float | None,
        "Count predictions from this score up. Default: the model's own, else the best F1's.",
    ] = None
    min_precision: Annotated[
        float | None, "Choose the threshold with the most recall at this precision or more."
    ] = None
    min_recall: Annotated[
        float | None, "Choose the threshold with the most precision at this recall or more."
    ] = None

    @property
    def is_default(self) -> bool:
        return all(value is None for value in self.given.values())

    def __post_init__(self) -> None:
        super().__post_init__()
        given = {name: value for name, value in self.given.items() if value is not None}
        if len(given) > 1:
            raise UsageError("Give one of --threshold, --min-precision and --min-recall.")
        for name, value in given.items():
            if not 0 <= value <= 1:
                raise UsageError(f"{name} must be a number from 0 to 1; got {value}")
