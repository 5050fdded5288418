"""Evaluating a run, or any predictions against any ground truth."""

from typing import Any

from annot.analysis.evaluation import Evaluation
from annot.analysis.pairing import pair
from annot.analysis.runs import Run
from annot.analysis.sides import load_sides
from annot.converters.options import Data, ReadOptions
from annot.logs import log_findings
from annot.schema import rules
from annot.schema.dataset import Dataset
from annot.schema.errors import SchemaError, UsageError


def evaluate(
    truth: Data | Run,
    predictions: Data | None = None,
    *,
    threshold: float | None = None,
    **options: Any,
) -> Evaluation:
    """Score a run, or predictions against their truth. `options` are the fields of `ReadOptions`.

    Mistakes are counted from the score `threshold` up; by default from the one with the best F1.
    """
    reading = ReadOptions(**options)
    return evaluation_of(*load_scored_sides(truth, predictions, reading), reading.split, threshold)


def load_scored_sides(
    truth: Data | Run, predictions: Data | None, options: ReadOptions
) -> tuple[Dataset, Dataset]:
    known, found = load_sides(truth, predictions, options)
    if found is None:
        raise UsageError("Give a run, or the ground truth and then the predictions.")
    return known, found


def evaluation_of(
    truth: Dataset, predictions: Dataset, split: str | None = None, threshold: float | None = None
) -> Evaluation:
    try:
        rules.SCORE.check("threshold", threshold or 0)
    except SchemaError as error:
        raise UsageError(error.message) from None
    paired = pair(truth, predictions, split)
    log_findings(paired.findings)
    faults = [
        each
        for dataset in (truth, predictions)
        for each in dataset.findings
        if each.severity == "error"
    ]
    return Evaluation(paired._replace(findings=(*faults, *paired.findings)), threshold)
