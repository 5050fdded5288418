"""The images that were picked, with the reason for each."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from annot.converters.writing.api import Report
from annot.findings import count_text
from annot.notebook import titled_table
from annot.render.grids import Grid, captioned_grid
from annot.schema.dataset import Dataset

_MAX_DRAWN = 60


@dataclass(repr=False)
class Picks:
    """`images` are in the order of picking, with the model's boxes if there was a model.

    `candidates` is how many there were to pick from, and `report` tells what went to `out`.
    """

    images: Dataset
    reasons: list[str]
    candidates: int
    report: Report | None = None

    def __len__(self) -> int:
        return len(self.images)

    @property
    def paths(self) -> list[str]:
        return list(self.images.images["path"].to_pylist())

    def grid(self) -> Grid:
        """The first 60, each with its reason."""
        return captioned_grid(self.images[:_MAX_DRAWN], self.reasons)

    def rows(self) -> list[dict[str, Any]]:
        counts = np.diff(self.images.offsets).tolist()
        return [
            {"image": path, "boxes": boxes, "why": why}
            for path, boxes, why in zip(self.paths, counts, self.reasons)
        ]

    def to_dict(self) -> dict[str, Any]:
        """What `annot pick --json` prints."""
        tasks = self.report and self.report.to_dict()
        return {"candidates": self.candidates, "picks": self.rows(), "tasks": tasks}

    def __repr__(self) -> str:
        return f"<Picks: {len(self):,} of {count_text(self.candidates, 'image')}>"

    def _repr_html_(self) -> str:
        return titled_table(repr(self), self.rows())
