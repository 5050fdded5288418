"""Counting cases of one kind into a single finding."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from annot.findings import EXAMPLES, Finding, Place, Severity, grouped_finding
from annot.schema.dataset import Dataset


class Note(NamedTuple):
    """A kind of finding. It reads as "3 boxes" followed by `message`."""

    code: str
    noun: str
    message: str
    severity: Severity = "warning"
    loss: bool = False
    drops_boxes: bool = False
    drops_images: bool = False


def loss(
    code: str, noun: str, message: str, *, drops_boxes: bool = False, drops_images: bool = False
) -> Note:
    return Note(code, noun, message, loss=True, drops_boxes=drops_boxes, drops_images=drops_images)


class Notes:
    def __init__(self) -> None:
        self._counts: Counter[Note] = Counter()
        self._places: dict[Note, list[Place]] = {}

    def add(
        self,
        note: Note,
        file: str | None = None,
        line: int | None = None,
        detail: str | None = None,
        count: int = 1,
    ) -> None:
        self.add_many(note, count, [(file, line, detail)])

    def add_many(self, note: Note, count: int, places: Iterable[Place]) -> None:
        if count:
            self._counts[note] += count
            self._places.setdefault(note, []).extend(places)

    def add_boxes(self, note: Note, dataset: Dataset, which: ArrayLike) -> None:
        rows = np.flatnonzero(which)
        places = (
            _place(dataset, int(dataset.image_ids[row]), dataset.annotations["line"][row].as_py())
            for row in rows[:EXAMPLES]
        )
        self.add_many(note, len(rows), places)

    def add_images(self, note: Note, dataset: Dataset, which: ArrayLike) -> None:
        rows = np.flatnonzero(which)
        places = ((None, None, dataset.images["path"][row].as_py()) for row in rows[:EXAMPLES])
        self.add_many(note, len(rows), places)

    def findings(self) -> list[Finding]:
        return [
            grouped_finding(
                note.code,
                note.severity,
                note.noun,
                note.message,
                count,
                self._places[note],
                loss=note.loss,
                boxes_dropped=count if note.drops_boxes else 0,
                images_dropped=count if note.drops_images else 0,
            )
            for note, count in self._counts.items()
        ]


def _place(dataset: Dataset, image: int, line: int | None) -> Place:
    file = dataset.images["label_file"][image].as_py()
    # In a file that is one long line, only the image's name leads to the box.
    path = dataset.images["path"][image].as_py()
    located = file is not None and ((line or 0) > 1 or Path(file).stem == Path(path).stem)
    return file, line, None if located else path
