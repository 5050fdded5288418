"""An audit of a dataset's labels: its suspects, and the images to look at again."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from annot.arrays import Floats, Mask
from annot.auditing.suspects import Suspect, find_suspects
from annot.converters.joining.partners import image_partners
from annot.converters.options import Data, ReadOptions
from annot.errors import DataError, UsageError
from annot.evaluation.advice import weakness
from annot.evaluation.inputs import load_sides
from annot.evaluation.pairing import Pair, pair
from annot.evaluation.result import Evaluation
from annot.findings import Finding, counted
from annot.logs import log_findings
from annot.notebook import titled_table
from annot.notes import Note, Notes
from annot.runs import Run
from annot.schema import extras
from annot.schema.authors import trained_on
from annot.schema.dataset import Dataset

LIKELY = 0.2
"""The score from which a suspect is listed and queued."""

_LEARNT = "a model learns their faults and then agrees with them. --folds avoids that"
_TRAINED_ON = Note("trained-on", "image", f"used in training: {_LEARNT}")
_PERHAPS_TRAINED_ON = Note(
    "trained-on", "image", f"of the train split, perhaps used in training: {_LEARNT}"
)
_LEFT_OUT = Note(
    "training-left-out",
    "training image",
    "not audited; --folds audits them fairly, and --include-training with this model",
)


@dataclass(frozen=True, repr=False)
class Audit:
    paired: Pair
    least_score: float = LIKELY

    @cached_property
    def _all(self) -> list[Suspect]:
        return find_suspects(self.paired)

    @cached_property
    def _images(self) -> dict[str, list[Any]]:
        return dict(self.paired.truth.images.select(["path", "split", "label_file"]).to_pydict())

    @property
    def suspects(self) -> list[Suspect]:
        return [each for each in self._all if each.score >= self.least_score]

    @property
    def image_scores(self) -> Floats:
        """For each image of `paired.truth`, the score of its likeliest fault."""
        scores = np.zeros(len(self.paired.truth))
        np.maximum.at(
            scores, [each.image for each in self._all], [each.score for each in self._all]
        )
        return scores

    def describe(self, suspect: Suspect) -> dict[str, Any]:
        """The suspect with its image, the label as it is, and the proposed fix. Boxes are xyxy."""
        truth, predictions = self.paired.truth, self.paired.predictions
        image = {name: column[suspect.image] for name, column in self._images.items()}
        label = None if suspect.box is None else truth.describe_box(suspect.box)
        proposal = None if suspect.proposal is None else predictions.describe_box(suspect.proposal)
        if label and proposal:  # a fix changes only what is in doubt
            proposal = (
                label | {"label": proposal["label"]}
                if label["label"] != proposal["label"]
                else proposal
            )
        return {
            "fault": suspect.fault.value,
            "score": round(suspect.score, 4),
            "image": image["path"],
            "split": image["split"],
            "file": image["label_file"],
            "line": None if suspect.box is None else truth.annotations["line"][suspect.box].as_py(),
            "box": label,
            "fix": proposal,
        }

    def queue(self, format: str | None = None) -> Dataset:
        """The suspect images, likeliest first, with their labels as they are.

        For Prodigy and Label Studio, each task also says what is in doubt.
        """
        doubts: dict[int, list[str]] = {}
        for each in self.suspects:
            doubts.setdefault(each.image, []).append(in_words(self.describe(each)))
        dataset = self.paired.truth.select_images(list(doubts))
        field = {"prodigy": "meta", "labelstudio": "data"}.get(format or "")
        if format is None or field is None:
            return dataset
        rows = list(map(extras.unpack, dataset.images["extras"].to_pylist()))
        for row, lines in zip(rows, doubts.values()):
            own = row.setdefault(format, {})
            own[field] = {**(own.get(field) or {}), "audit": "; ".join(lines)}
        return dataset.with_images(extras=list(map(extras.pack, rows)))

    def to_dict(self) -> dict[str, Any]:
        findings = [finding.to_dict() for finding in self.paired.findings]
        return {
            "images": len(self.paired.truth),
            "suspects": list(map(self.describe, self.suspects)),
            "next_score": next(
                (round(e.score, 4) for e in self._all if e.score < self.least_score), None
            ),
            "findings": findings,
        }

    def __repr__(self) -> str:
        return f"<Audit of {counted(len(self.paired.truth), 'image')}: {counted(len(self.suspects), 'suspect')}>"

    def _repr_html_(self) -> str:
        rows = [
            {key: each[key] for key in ("score", "image", "fault")} | {"fix": in_words(each)}
            for each in map(self.describe, self.suspects)
        ]
        return titled_table(repr(self), rows)


def in_words(described: dict[str, Any]) -> str:
    def shown(box: dict[str, Any]) -> str:
        return "{} at {:.0f},{:.0f},{:.0f},{:.0f}".format(box["label"], *box["xyxy"])

    box, fix = described["box"], described["fix"]
    if box is None or fix is None:
        return f"add {shown(fix)}" if fix else f"remove {shown(box)}"
    if box["label"] != fix["label"]:
        return f"relabel {shown(box)} as {fix['label']}"
    return f"move {shown(box)} to {shown(fix).rpartition(' ')[2]}"


def audit(
    data: Data | Run,
    predictions: Data | None = None,
    *,
    least_score: float = LIKELY,
    include_training: bool = False,
    reading: ReadOptions = ReadOptions(),
) -> Audit:
    """Rank likely faults in the labels, from predictions on images that the model did not train on.

    For a run those are its val and test splits. `annot.cross_validate` gives them for all images.
    A model agrees with the faults that it has learnt, so the images that it trained on are left
    out, unless `include_training` is set.
    """
    truth, found = load_sides(data, predictions, reading)
    if found is None:
        raise UsageError("Give a run, or predictions for the data, or --folds to make them.")
    paired = pair(truth, found, reading.split, predicted_only=True)
    # Where annot made the predictions, it knows what the model saw. Else the split has to tell.
    notes, known = Notes(), any(map(found.manifest.last, ("predict", "cross_validate")))
    seen = _marked_images(paired.truth, found) if known else paired.truth.in_split("train")
    if seen.all() and known and not include_training:
        raise DataError(
            "The model was trained on all of these images, and agrees with the faults that it has "
            "learnt. Audit them with --folds 3, or pass --include-training."
        )
    if include_training or seen.all():
        notes.add_images(_TRAINED_ON if known else _PERHAPS_TRAINED_ON, paired.truth, seen)
    else:
        notes.add_images(_LEFT_OUT, paired.truth, seen)
        paired = paired._replace(
            truth=paired.truth.select_images(~seen),
            predictions=paired.predictions.select_images(~seen),
        )
    findings = [*paired.findings, *notes.findings()]
    if (evaluation := Evaluation(paired)).too_weak:
        findings.append(Finding("weak-model", "warning", weakness(evaluation)))
    log_findings(each for each in findings if each not in found.findings)
    return Audit(paired._replace(findings=tuple(findings)), least_score)


def _marked_images(truth: Dataset, predictions: Dataset) -> Mask:
    rows = image_partners(truth, predictions)
    return (rows >= 0) & trained_on(predictions)[rows]
