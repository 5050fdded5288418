"""Options of `pick` and `round`."""

from dataclasses import dataclass
from typing import Annotated, Literal

from annot.errors import UsageError
from annot.settings import Settings

DEFAULT_COUNT = 20
MAX_COUNT = 5000
DEFAULT_TOOL = "labelme"
# How long a model is trained on the labels so far.
TRAINING_MINUTES = 1.0


@dataclass(frozen=True, kw_only=True)
class PickOptions(Settings):
    count: Annotated[int | None, f"How many images to pick. Default: {DEFAULT_COUNT}."] = None
    strategy: Annotated[
        Literal["useful", "varied", "random"],
        "useful also asks the model, if there is one; varied goes by the pictures alone.",
    ] = "useful"
    embedder: Annotated[
        str | None, "The DINOv2 checkpoint that compares images. Default: facebook/dinov2-small."
    ] = None
    seed: Annotated[int, "Seeds all that is drawn at random."] = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.count is not None and not 1 <= self.count <= MAX_COUNT:
            raise UsageError(f"count must be from 1 to {MAX_COUNT:,}; got {self.count}")
