"""The result of an audit: its suspects, their fixes, and the images to look at again."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from annot.arrays import Floats
from annot.auditing.options import AuditOptions
from annot.auditing.suspects import Suspect, find_suspects
from annot.converters.tasks import as_unanswered, with_notes
from annot.converters.writing.api import Report
from annot.differences.changes import (
    Change,
    box_record,
    box_records,
    format_instruction,
    make_change,
)
from annot.evaluation.alignment import AlignedDatasets
from annot.findings import Finding, count_text
from annot.notebook import titled_table
from annot.schema.dataset import Dataset

_SCORE_DECIMALS = 4


@dataclass(repr=False)
class Audit:
    """`suspects` are the likely faults, likeliest first, and `fixes` has a change for each.

    `fold_predictions` are those that `folds` made, and `queue_report` tells what went to `out`.
    """

    aligned: AlignedDatasets
    min_score: float = AuditOptions.min_score
    fold_predictions: Dataset | None = None
    queue_report: Report | None = None

    @cached_property
    def _candidates(self) -> list[Suspect]:
        """The suspects, and the best of those that score too low to be listed."""
        return find_suspects(self.aligned, self.min_score)

    @property
    def suspects(self) -> list[Suspect]:
        return [each for each in self._candidates if each.score >= self.min_score]

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.aligned.findings

    @property
    def image_scores(self) -> Floats:
        """For each audited image, the score of its likeliest fault."""
        scores = np.zeros(len(self.aligned.truth))
        of_every_score = find_suspects(self.aligned)
        images = [each.image for each in of_every_score]
        np.maximum.at(scores, images, [each.score for each in of_every_score])
        return scores

    @property
    def fixes(self) -> list[Change]:
        suspects = self.suspects
        paths = self.aligned.truth.images["path"].to_pylist()
        labels = box_records(self.aligned.truth, [each.box for each in suspects])
        proposals = box_records(self.aligned.predictions, [each.proposal for each in suspects])
        fixes = []
        for suspect, label, proposal in zip(suspects, labels, proposals):
            if suspect.new_class is not None and label:
                # Only the class is in doubt, so the box keeps its place.
                proposal = box_record(
                    self.aligned.truth.class_names[suspect.new_class], label["xyxy"]
                )
            fixes.append(make_change(paths[suspect.image], label, proposal))
        return fixes

    def queue(self, format: str | None = None) -> Dataset:
        """The suspect images, likeliest first, with their labels as they are.

        For Prodigy and Label Studio, each task also says what is in doubt.
        """
        instructions: dict[int, list[str]] = {}
        for suspect, fix in zip(self.suspects, self.fixes):
            instructions.setdefault(suspect.image, []).append(format_instruction(fix))
        dataset = as_unanswered(self.aligned.truth.select_images(list(instructions)), format)
        return with_notes(dataset, format, "audit", list(map("; ".join, instructions.values())))

    @property
    def next_score(self) -> float | None:
        """The score of the likeliest suspect that `min_score` leaves out."""
        unlisted = self._candidates[len(self.suspects) :]
        return round(unlisted[0].score, _SCORE_DECIMALS) if unlisted else None

    def to_dict(self) -> dict[str, Any]:
        """What `annot audit --json` prints."""
        document = {
            "images": len(self.aligned.truth),
            "suspects": self._suspect_dicts(),
            "next_score": self.next_score,
            "findings": [finding.to_dict() for finding in self.findings],
        }
        if self.queue_report is not None:
            document["queue"] = self.queue_report.to_dict()
        return document

    def _suspect_dicts(self) -> list[dict[str, Any]]:
        images = self.aligned.truth.images.select(["split", "label_file"]).to_pydict()
        lines = self.aligned.truth.annotations["line"]
        return [
            {
                "fault": suspect.fault.value,
                "score": round(suspect.score, _SCORE_DECIMALS),
                "image": fix["image"],
                "split": images["split"][suspect.image],
                "file": images["label_file"][suspect.image],
                "line": None if suspect.box is None else lines[suspect.box].as_py(),
                "box": fix["before"],
                "fix": fix["after"],
            }
            for suspect, fix in zip(self.suspects, self.fixes)
        ]

    def __repr__(self) -> str:
        images = count_text(len(self.aligned.truth), "image")
        return f"<Audit of {images}: {count_text(len(self.suspects), 'suspect')}>"

    def _repr_html_(self) -> str:
        rows = [
            {
                "score": suspect.score,
                "image": fix["image"],
                "fault": suspect.fault.value,
                "fix": format_instruction(fix),
            }
            for suspect, fix in zip(self.suspects, self.fixes)
        ]
        return titled_table(repr(self), rows)
