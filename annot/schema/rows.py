"""The row API: frozen dataclasses that refuse wrong values."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, Self

from numpy.typing import ArrayLike
from PIL import Image

from annot.arrays import to_numpy
from annot.errors import DataError, SchemaError
from annot.images.decoding import load_upright
from annot.schema import rules
from annot.schema.box_formats import BoxFormat, convert_boxes
from annot.schema.rle import runs_of

Extras = Mapping[str, Mapping[str, Any]]
"""Fields that the schema does not model, keyed by the format that they came from."""


@dataclass(frozen=True, slots=True)
class Box:
    """Corners in pixels of the upright image. A box that fills it is (0, 0, width, height)."""

    x1: float
    y1: float
    x2: float
    y2: float

    def __post_init__(self) -> None:
        _unwrap_scalars(self, "x1", "y1", "x2", "y2")
        for name in ("x1", "y1", "x2", "y2"):
            rules.COORDINATE.check(name, getattr(self, name))
        rules.EXTENT.check("x2 - x1", self.width)
        rules.EXTENT.check("y2 - y1", self.height)

    @classmethod
    def from_format(
        cls,
        values: ArrayLike,
        box_format: BoxFormat | str,
        size_wh: tuple[int, int] | None = None,
    ) -> Self:
        return cls(*convert_boxes(values, box_format, BoxFormat.XYXY, size_wh).tolist())

    def to_format(
        self, box_format: BoxFormat | str, size_wh: tuple[int, int] | None = None
    ) -> tuple[float, ...]:
        return tuple(convert_boxes(self.xyxy, BoxFormat.XYXY, box_format, size_wh).tolist())

    @property
    def xyxy(self) -> tuple[float, float, float, float]:
        return self.x1, self.y1, self.x2, self.y2

    @property
    def width(self) -> float:
        return self.x2 - self.x1

    @property
    def height(self) -> float:
        return self.y2 - self.y1


@dataclass(frozen=True, slots=True)
class Rotation:
    """A rectangle turned clockwise about the centre of the upright box that encloses it."""

    width: float
    height: float
    degrees: float

    def __post_init__(self) -> None:
        _unwrap_scalars(self, "width", "height", "degrees")
        rules.EXTENT.check("rotation width", self.width)
        rules.EXTENT.check("rotation height", self.height)
        rules.COORDINATE.check("rotation degrees", self.degrees)


@dataclass(frozen=True, slots=True)
class Rle:
    """A mask in COCO's compressed run-length coding."""

    height: int
    width: int
    counts: str

    def __post_init__(self) -> None:
        runs_of(self.counts, self.height, self.width)


@dataclass(frozen=True, slots=True)
class Annotation:
    """One object. `polygons` are flat x, y rings; `keypoints` are flat x, y, visibility."""

    label: str
    box: Box
    _: KW_ONLY
    score: float | None = None
    crowd: bool = False
    difficult: bool = False
    truncated: bool = False
    occluded: bool = False
    area: float | None = None
    polygons: Sequence[Sequence[float]] | None = None
    rle: Rle | None = None
    keypoints: Sequence[float] | None = None
    rotation: Rotation | None = None
    source_id: str | None = None
    extras: Extras = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        _unwrap_scalars(
            self, "label", "score", "area", "crowd", "difficult", "truncated", "occluded"
        )
        rules.check_name("label", self.label)
        if not isinstance(self.box, Box):
            raise SchemaError(
                f"box must be a Box (see Box.from_format); got {rules.short_repr(self.box)}"
            )
        if self.score is not None:
            rules.SCORE.check("score", self.score)
        if self.area is not None:
            rules.EXTENT.check("area", self.area)
        if self.polygons is not None:
            rings = tuple(_coordinates("polygons", r, rules.RING_LENGTH) for r in self.polygons)
            object.__setattr__(self, "polygons", rings or None)
        if self.keypoints is not None:
            points = _coordinates("keypoints", self.keypoints, rules.KEYPOINTS_LENGTH)
            object.__setattr__(self, "keypoints", points or None)

    def with_box(self, box: Box) -> Annotation:
        """The object in another box. Its polygons, mask, keypoints and rotation move with it."""
        from annot.schema.shape_transforms import move_annotation

        return move_annotation(self, box)


def _unwrap_scalars(row: object, *names: str) -> None:
    """Replace numpy scalars and tensors of one element with Python's own values."""
    for name in names:
        value = getattr(row, name)
        if hasattr(value, "item"):
            array = to_numpy(value)
            if array.size != 1:
                raise SchemaError(f"{name} must be a single value; got shape {array.shape}")
            object.__setattr__(row, name, array.item())


def _coordinates(name: str, values: Sequence[float], length: rules.Rule) -> tuple[float, ...]:
    if hasattr(values, "shape"):
        values = to_numpy(values).ravel().tolist()
    length.check(f"length of {name}", len(values))
    for value in values:
        rules.COORDINATE.check(name, value)
    return tuple(values)


@dataclass(frozen=True, slots=True)
class Sample:
    """One image and its objects. `path` names it within the dataset; `file` is where it lies.

    A labelled sample without annotations is known to be empty; an unlabelled one is not.
    """

    path: str
    width: int | None = None
    height: int | None = None
    annotations: Sequence[Annotation] = ()
    _: KW_ONLY
    split: str | None = None
    labelled: bool = True
    file: Path | None = None
    url: str | None = None
    source_id: str | None = None
    source_format: str | None = None
    extras: Extras = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        _unwrap_scalars(self, "path", "width", "height", "split", "labelled")
        rules.check_relative_path(self.path)
        if self.width is not None or self.height is not None:
            rules.SIZE.check("width", self.width)
            rules.SIZE.check("height", self.height)
        if self.split is not None:
            rules.check_name("split", self.split)
        object.__setattr__(self, "annotations", tuple(self.annotations))
        if self.annotations and not self.labelled:
            raise SchemaError(f"labelled must be true for {self.path}, which has boxes; got False")

    @property
    def image(self) -> Image.Image:
        """The upright RGB picture that the boxes are on. It is decoded anew at each use."""
        if self.file is None:
            raise DataError(f"{self.path} has no image file. image_dir says where the images are.")
        picture = load_upright(os.fspath(self.file))
        if self.width is not None and picture.size != (self.width, self.height):
            raise DataError(
                f"{self.file} is {picture.width}x{picture.height}, but the labels of {self.path} "
                f"are for {self.width}x{self.height}."
            )
        return picture


@dataclass(frozen=True, slots=True)
class Category:
    """A class. `skeleton` pairs up keypoints, counted from 1 as in COCO."""

    name: str
    _: KW_ONLY
    source_id: str | None = None
    supercategory: str | None = None
    keypoint_names: Sequence[str] | None = None
    skeleton: Sequence[Sequence[int]] | None = None
    extras: Extras = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        rules.check_name("class name", self.name)
