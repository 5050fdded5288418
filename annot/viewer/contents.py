"""What the viewer shows, and where each part of it stands in the original dataset."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from annot.arrays import Floats, Ints, Mask
from annot.auditing.api import audit_datasets
from annot.auditing.options import AuditOptions
from annot.auditing.result import Audit
from annot.checks.api import FindingGroup, check
from annot.converters.options import Data, ReadOptions
from annot.errors import DataError
from annot.evaluation.alignment import align_datasets
from annot.evaluation.api import evaluate_datasets
from annot.evaluation.inputs import load_predictions, load_truth
from annot.evaluation.options import ThresholdOptions
from annot.evaluation.result import Evaluation
from annot.logs import log_findings, logger
from annot.runs import Run, is_run
from annot.schema.authors import predicted_images, without_labels
from annot.schema.dataset import Dataset
from annot.schema.splits import NO_SPLIT
from annot.settings import Names


@dataclass(frozen=True)
class Contents:
    """`truth` is the part of `whole` that is shown, such as one split.

    `evaluation` is of all that is shown: the images that `eval` scores, whose own evaluation is
    `scored`, and those that `audit` audits. `custom_threshold` says that the user chose the
    threshold, or what to choose it by. `format` is the one that the user's labels came in.
    """

    whole: Dataset
    truth: Dataset
    format: str | None
    evaluation: Evaluation | None = None
    scored: Evaluation | None = None
    audit: Audit | None = None
    custom_threshold: bool = False

    @cached_property
    def image_rows(self) -> Ints:
        """The row in `whole` of each image of `truth`."""
        return _rows_in(self.whole, self.truth)

    @cached_property
    def box_rows(self) -> Ints:
        """The row in `whole` of each box of `truth`."""
        shifts = self.whole.offsets[self.image_rows] - self.truth.offsets[:-1]
        return np.arange(len(self.truth.annotations)) + shifts[self.truth.image_ids]

    @cached_property
    def audited_rows(self) -> Ints:
        """The row in `truth` of each audited image, or -1."""
        return _rows_in(self.truth, self.audit.aligned.truth) if self.audit else np.zeros(0, int)

    @cached_property
    def suspicion(self) -> Floats:
        """For each image of `truth`, the score of its likeliest fault."""
        scores = np.zeros(len(self.truth))
        if self.audit:
            shown = self.audited_rows >= 0
            scores[self.audited_rows[shown]] = self.audit.image_scores[shown]
        return scores

    @cached_property
    def finding_groups(self) -> list[FindingGroup]:
        """The errors and warnings of `annot check` on `whole`."""
        return [group for group in check(self.whole).groups if group.severity != "info"]

    @cached_property
    def findings(self) -> dict[int, list[str]]:
        """The codes of `finding_groups`, for each image of `whole` that has any."""
        codes: dict[int, list[str]] = {}
        for group in self.finding_groups:
            rows = {row for case in group.violations for row in (case.image, case.other_image)}
            for row in rows:
                if row is not None:
                    codes.setdefault(row, []).append(group.code)
        return codes

    def scored_part(self) -> Contents:
        if self.scored is None:
            return self
        return replace(self, truth=self.scored.aligned.truth, evaluation=self.scored)


def read_contents(
    data: Data | Run,
    predictions: Data | Run | None,
    thresholds: ThresholdOptions,
    auditing: AuditOptions,
    reading: ReadOptions,
) -> Contents:
    whole, used = load_truth(data, reading)
    truth = whole.select_images(used)
    format = whole.format
    if (isinstance(data, Run) or is_run(data)) and whole.manifest.sources:
        format = whole.manifest.sources[0].format
    predictions = load_predictions(data, predictions, truth, reading)
    if predictions is None:
        return Contents(
            whole, truth.select_split(reading.split) if reading.split else truth, format
        )
    scored = evaluate_datasets(truth, predictions, reading.split, thresholds)
    audit = _audit(truth, predictions, reading.split, auditing, scored)
    shown = _with_audited_images(scored, audit, truth, predictions) if audit else scored
    custom_threshold = not thresholds.is_default
    return Contents(whole, shown.aligned.truth, format, shown, scored, audit, custom_threshold)


def _audit(
    truth: Dataset,
    predictions: Dataset,
    split: Names | None,
    options: AuditOptions,
    scored: Evaluation,
) -> Audit | None:
    """What `annot audit` finds. Where that refuses, the mistakes are still worth seeing."""
    try:
        audit = audit_datasets(truth, predictions, split, options)
    except DataError as error:
        logger.warning("No fixes are proposed. %s", error)
        return None
    log_findings(each for each in audit.findings if each not in scored.aligned.findings)
    return audit


def _with_audited_images(
    scored: Evaluation, audit: Audit, truth: Dataset, predictions: Dataset
) -> Evaluation:
    """A run is scored on test, and audited on val too. Both are shown, at the same threshold."""
    parts = (scored.aligned.truth, audit.aligned.truth)
    if _is_in(parts[0], parts[1]).all():
        return scored
    splits = sorted({split or NO_SPLIT for part in parts for split in part.splits})
    aligned = align_datasets(without_labels(truth, predicted_images(truth)), predictions, splits)
    shown = _is_in(parts[0], aligned.truth) | _is_in(parts[1], aligned.truth)
    evaluation = Evaluation(aligned.with_images(shown))
    return evaluation.with_threshold(scored.threshold, scored.threshold_source)


def _rows_in(dataset: Dataset, part: Dataset) -> Ints:
    """The row in `dataset` of each image of `part`, or -1."""

    def keys(each: Dataset) -> zip[tuple[str | None, str]]:
        return zip(each.images["split"].to_pylist(), each.images["path"].to_pylist())

    rows = {key: row for row, key in enumerate(keys(dataset))}
    return np.array([rows.get(key, -1) for key in keys(part)], np.int64)


def _is_in(dataset: Dataset, part: Dataset) -> Mask:
    return _rows_in(dataset, part) >= 0
