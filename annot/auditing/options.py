"""The settings of an audit."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from annot.errors import UsageError
from annot.settings import Settings


@dataclass(frozen=True, kw_only=True)
class AuditOptions(Settings):
    folds: Annotated[
        int | None, "Cross-validate with this many models, each as long as a run of `train`."
    ] = None
    save_predictions: Annotated[
        Path | None, "Keep the folds' predictions in this folder, for `annot view`."
    ] = None
    min_score: Annotated[float, "List suspects from this score up."] = 0.2
    include_training: Annotated[bool, "Also audit images that the model trained on."] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.min_score <= 1:
            raise UsageError(f"min_score must be a number from 0 to 1; got {self.min_score}")
