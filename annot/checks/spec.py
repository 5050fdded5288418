"""What a check is, and what it has to work with."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from annot.arrays import Floats, Ints
from annot.duplicates.search import Duplicates
from annot.findings import Severity
from annot.matching import dataset_overlaps
from annot.schema.box_formats import BoxFormat
from annot.schema.dataset import Dataset

# Two boxes are taken to be on the same object from this IoU up.
_SAME_OBJECT_IOU = 0.95


class Violation(NamedTuple):
    """One thing that a check found, with the rows of the images and boxes that it is about."""

    detail: str = ""
    image: int | None = None
    box: int | None = None
    other_image: int | None = None
    other_box: int | None = None


class CheckContext:
    """The dataset under check, with what several checks need worked out once."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.xyxy: Floats = dataset.boxes(BoxFormat.XYXY)
        self.frames_wh: Floats = dataset.frames_wh
        self.paths: list[str] = dataset.images["path"].to_pylist()
        self.splits: list[str | None] = dataset.images["split"].to_pylist()

    @cached_property
    def coinciding_boxes(self) -> tuple[Ints, Ints]:
        """The later and the earlier row of each pair of boxes on one object, crowd regions aside."""
        rows, others, ious = dataset_overlaps(self.dataset, self.dataset)
        crowd = self.dataset.has("crowd")
        keep = (rows > others) & (ious >= _SAME_OBJECT_IOU) & ~crowd[rows] & ~crowd[others]
        return rows[keep], others[keep]

    @cached_property
    def duplicates(self) -> Duplicates:
        return Duplicates.of(self.dataset)

    def at_box(self, row: int, detail: str = "", other: int | None = None) -> Violation:
        image = int(self.dataset.image_ids[row])
        name = self.dataset.class_names[self.dataset.category_ids[row]]
        corners = ",".join(f"{round(value, 1):g}" for value in self.xyxy[row].tolist())
        where = f"{name} at {corners} in {self.paths[image]}"
        return Violation(f"{where}, {detail}" if detail else where, image, row, other_box=other)

    def at_boxes(
        self, which: ArrayLike, detail: Callable[[int], str] | None = None
    ) -> Iterator[Violation]:
        for row in np.flatnonzero(which).tolist():
            yield self.at_box(row, detail(row) if detail else "")

    def at_images(self, which: ArrayLike) -> Iterator[Violation]:
        return (Violation(self.paths[row], row) for row in np.flatnonzero(which).tolist())


@dataclass(frozen=True)
class Check:
    """`decodes` marks the checks that read every image's pixels."""

    code: str
    severity: Severity
    title: str
    advice: str
    find: Callable[[CheckContext], Iterable[Violation]]
    decodes: bool = False


def define_check(
    code: str, severity: Severity, title: str, advice: str, *, decodes: bool = False
) -> Callable[[Callable[[CheckContext], Iterable[Violation]]], Check]:
    return lambda find: Check(code, severity, title, advice, find, decodes)
