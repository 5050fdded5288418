"""Options of the dataset operations."""

from dataclasses import dataclass
from typing import Annotated

from annot.errors import UsageError
from annot.settings import Settings

DEFAULT_SHARES = {"train": 0.7, "val": 0.1, "test": 0.2}
DEFAULT_TILE_SIZE = 640


@dataclass(frozen=True, kw_only=True)
class SplitOptions(Settings):
    train: Annotated[
        float | None, "The share for training. Those not given divide the rest as 70:10:20."
    ] = None
    val: Annotated[float | None, "The share for validation."] = None
    test: Annotated[float | None, "The share for testing."] = None
    folds: Annotated[int | None, "Make this many equal parts, fold1 and so on, instead."] = None
    val_fold: Annotated[int | None, "With --folds: make this one val, and the others train."] = None
    group_by: Annotated[
        str | None, "Keep together the images whose paths give the same match of this regex."
    ] = None
    seed: Annotated[int, "The same seed gives the same split."] = 0
    replace: Annotated[bool, "Assign every image anew, not only those without a split."] = False


@dataclass(frozen=True, kw_only=True)
class FilterOptions(Settings):
    min_size: Annotated[float | None, "Keep boxes whose shorter side has this many pixels."] = None
    max_size: Annotated[float | None, "Keep boxes whose longer side has at most this many."] = None
    min_score: Annotated[float | None, "Keep predictions from this score up."] = None
    largest: Annotated[bool, "Keep only each image's biggest object."] = False
    min_boxes: Annotated[
        int | None, "Keep images with this many boxes left; 1 drops the empty."
    ] = None
    max_boxes: Annotated[int | None, "Keep images with at most this many boxes left."] = None
    sample: Annotated[int | None, "Keep this many images, with the classes in proportion."] = None
    seed: Annotated[int, "Seeds --sample."] = 0


@dataclass(frozen=True, kw_only=True)
class TileOptions(Settings):
    size: Annotated[
        int | None, f"The side of a tile in pixels. Default: {DEFAULT_TILE_SIZE}, unless resizing."
    ] = None
    overlap: Annotated[float, "The minimum share of a tile that its neighbour has too."] = 0.2
    min_visible: Annotated[float, "The share of a box that a tile must show to keep it."] = 0.3
    resize: Annotated[int | None, "Scale each image's longer side to this, before any tiling."] = (
        None
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (0 <= self.overlap <= 0.9 and 0 < self.min_visible <= 1):
            raise UsageError("overlap must be from 0 to 0.9, and min_visible above 0 up to 1.")
        if any(side is not None and not 16 <= side <= 30_000 for side in (self.size, self.resize)):
            raise UsageError("size and resize must be from 16 to 30,000 pixels.")
