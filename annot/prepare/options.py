"""Options of the dataset operations."""

from dataclasses import dataclass
from typing import Annotated

from annot.settings import Settings


@dataclass(frozen=True, kw_only=True)
class SplitOptions(Settings):
    train: Annotated[float, "The share of the images for training."] = 0.7
    val: Annotated[float, "The share for validation."] = 0.1
    test: Annotated[float, "The share for testing."] = 0.2
    seed: Annotated[int, "The same seed gives the same split."] = 0
    replace: Annotated[bool, "Split anew although the data has splits already."] = False
