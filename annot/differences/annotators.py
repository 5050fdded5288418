"""How much each annotator of an export has labelled, and how well each two of them agree."""

import os
from dataclasses import dataclass, replace
from itertools import combinations

from annot.converters.options import ReadOptions
from annot.converters.reading.annotators import annotator_names
from annot.converters.reading.api import read_with
from annot.differences.api import differences
from annot.errors import UsageError
from annot.logs import log_findings, unlogged
from annot.schema.box_formats import DECIMAL_ROUNDING
from annot.schema.classes import class_counts
from annot.schema.dataset import Dataset


@dataclass(frozen=True)
class Annotator:
    """`images` counts the accepted answers, and `classes` the boxes of each class."""

    name: str
    images: int
    boxes: int
    classes: dict[str, int]


@dataclass(frozen=True)
class PairAgreement:
    """As in `Difference`, on the `images` that both answered."""

    first: str
    second: str
    images: int
    agreement: float | None
    mean_iou: float | None


@dataclass(frozen=True)
class Agreement:
    annotators: list[Annotator]
    pairs: list[PairAgreement]


def agreement(export: str | os.PathLike[str], *, reading: ReadOptions = ReadOptions()) -> Agreement:
    """Compare the annotators of a Prodigy or Label Studio export."""
    path = os.fspath(export)
    if reading.annotator is not None:
        raise UsageError("All annotators of the export are compared. Leave out --annotator.")
    names = annotator_names(path, reading)
    if not names:
        raise UsageError(
            f"{path} names no annotators. Give a Prodigy or Label Studio export that does, "
            "or a second dataset to compare it with."
        )
    with unlogged():
        labels = {name: read_with(path, replace(reading, annotator=name)) for name in names}
    faults = (f for each in labels.values() for f in each.findings if f.severity == "error")
    log_findings(dict.fromkeys(faults))
    pairs = []
    for first, second in combinations(names, 2):
        found = differences(labels[first], labels[second], DECIMAL_ROUNDING)
        pairs.append(
            PairAgreement(first, second, found.images_compared, found.agreement, found.mean_iou)
        )
    return Agreement([_counts(name, each) for name, each in labels.items()], pairs)


def _counts(name: str, labels: Dataset) -> Annotator:
    boxes = zip(labels.class_names, class_counts(labels).tolist())
    classes = {label: count for label, count in boxes if count}
    return Annotator(name, int(labels.labelled.sum()), len(labels.annotations), classes)
