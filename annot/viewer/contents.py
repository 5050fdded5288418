"""What the viewer shows, and where each part of it stands in the original dataset."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from annot.arrays import Ints
from annot.auditing.result import Audit
from annot.checks.api import check
from annot.evaluation.result import Evaluation
from annot.schema.dataset import Dataset


@dataclass(frozen=True)
class Contents:
    """`truth` is the part of `whole` that is shown, such as one split: its `image_rows`.

    `custom_threshold` says that the user chose the evaluation's threshold, or what to choose it by.
    """

    whole: Dataset
    image_rows: Ints
    truth: Dataset
    evaluation: Evaluation | None = None
    custom_threshold: bool = False

    @cached_property
    def audit(self) -> Audit | None:
        return Audit(self.evaluation.aligned) if self.evaluation else None

    @cached_property
    def findings(self) -> dict[int, list[str]]:
        """The codes of `annot check`'s errors and warnings, for each image of `whole` that has any."""
        codes: dict[int, list[str]] = {}
        for group in check(self.whole).groups:
            if group.severity == "info":
                continue
            rows = {row for case in group.violations for row in (case.image, case.other_image)}
            for row in rows:
                if row is not None:
                    codes.setdefault(row, []).append(group.code)
        return codes

    @cached_property
    def box_rows(self) -> Ints:
        """The row in `whole` of each box of `truth`."""
        shifts = self.whole.offsets[self.image_rows] - self.truth.offsets[:-1]
        return np.arange(len(self.truth.annotations)) + shifts[self.truth.image_ids]
