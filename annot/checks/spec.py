"""What a check is, and what it has to work with."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from annot.arrays import Floats
from annot.duplicates.search import Duplicates, Link
from annot.findings import Severity
from annot.matching import Overlaps, dataset_overlaps
from annot.schema.box_formats import BoxFormat
from annot.schema.dataset import Dataset


class Case(NamedTuple):
    """One thing that a check found, at the rows of an image and a box, and perhaps of others."""

    detail: str = ""
    image: int | None = None
    box: int | None = None
    other_image: int | None = None
    other_box: int | None = None


class Subject:
    """The dataset under check, with what several checks need worked out once."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.xyxy: Floats = dataset.boxes(BoxFormat.XYXY)
        self.frames_wh: Floats = dataset.frames_wh
        self.paths: list[str] = dataset.images["path"].to_pylist()
        self.splits: list[str | None] = dataset.images["split"].to_pylist()

    @cached_property
    def stacked(self) -> Overlaps:
        """Pairs of boxes that lie on each other, the later one first. Crowd regions are apart."""
        mine, theirs, ious = found = dataset_overlaps(self.dataset, self.dataset)
        single = ~self.dataset.has("crowd")
        return found.only((mine > theirs) & (ious >= 0.9) & single[mine] & single[theirs])

    @cached_property
    def duplicates(self) -> Duplicates:
        return Duplicates.of(self.dataset)

    @property
    def links(self) -> list[Link]:
        return self.duplicates.links

    def boxes(self, which: ArrayLike, detail: Callable[[int], str] | None = None) -> Iterator[Case]:
        for row in np.flatnonzero(which).tolist():
            yield self.box(row, detail(row) if detail else "")

    def box(self, row: int, detail: str = "", other: int | None = None) -> Case:
        image, name = (
            int(self.dataset.image_ids[row]),
            self.dataset.class_names[self.dataset.category_ids[row]],
        )
        corners = ",".join(f"{round(value, 1):g}" for value in self.xyxy[row].tolist())
        where = f"{name} at {corners} in {self.paths[image]}"
        return Case(f"{where}, {detail}" if detail else where, image, row, other_box=other)

    def images(self, which: ArrayLike) -> Iterator[Case]:
        return (Case(self.paths[row], row) for row in np.flatnonzero(which).tolist())


@dataclass(frozen=True)
class Check:
    """`decodes` marks the checks that read every image's pixels."""

    code: str
    severity: Severity
    title: str
    advice: str
    find: Callable[[Subject], Iterable[Case]]
    decodes: bool = False


def check(
    code: str, severity: Severity, title: str, advice: str, *, decodes: bool = False
) -> Callable[[Callable[[Subject], Iterable[Case]]], Check]:
    return lambda find: Check(code, severity, title, advice, find, decodes)
