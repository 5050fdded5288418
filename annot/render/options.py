"""Options of sample grids."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

from annot.errors import UsageError
from annot.settings import Names, Settings

Palette = Names | Mapping[str, str]
DEFAULT_SAMPLES = 12
_MAX_SAMPLES = 400


@dataclass(frozen=True, kw_only=True)
class GridOptions(Settings):
    samples: Annotated[int | None, "How many images, or crops of each class, to show."] = None
    columns: Annotated[int | None, "Images, or crops, in a row."] = None
    seed: Annotated[int, "Another seed shows other samples."] = 0
    captions: Annotated[bool, "Write each box's class beside it."] = True
    crops: Annotated[bool, "Show the objects of each class side by side."] = False
    lowest_first: Annotated[bool, "With crops, show the lowest scores of each class."] = False
    palette: Annotated[
        Palette | None, "Colours in class order (red,#0072b2) or by name (dog=red,cat=blue)."
    ] = None
    threshold: Annotated[
        float | None, "Show predictions from this score up. Default: the best F1's."
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("samples", "columns"):
            value = getattr(self, name)
            if value is not None and not 1 <= value <= _MAX_SAMPLES:
                raise UsageError(f"{name} must be from 1 to {_MAX_SAMPLES}; got {value}")
