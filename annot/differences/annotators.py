"""How much each annotator of an export has labelled, and how well each two of them agree."""

import os
from dataclasses import asdict, dataclass, replace
from itertools import combinations
from typing import Any

from annot.converters.options import ReadOptions
from annot.converters.reading.api import annotator_names, ensure_dataset
from annot.differences.api import compare_labels
from annot.errors import UsageError
from annot.logs import findings_not_logged, log_findings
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

    def to_dict(self) -> dict[str, Any]:
        """What `annot diff EXPORT --json` prints."""
        return asdict(self)


def agreement(
    export: str | os.PathLike[str], *, reading: ReadOptions = ReadOptions(skip_invalid=True)
) -> Agreement:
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
    with findings_not_logged():
        labels = {name: ensure_dataset(path, replace(reading, annotator=name)) for name in names}
    # Each reading repeats the same errors, which are logged once.
    findings = (finding for dataset in labels.values() for finding in dataset.findings)
    log_findings(dict.fromkeys(each for each in findings if each.severity == "error"))
    pairs = []
    for first, second in combinations(names, 2):
        result = compare_labels(labels[first], labels[second], DECIMAL_ROUNDING)
        pairs.append(
            PairAgreement(first, second, result.images_compared, result.agreement, result.mean_iou)
        )
    return Agreement([_count_labels(name, dataset) for name, dataset in labels.items()], pairs)


def _count_labels(name: str, labels: Dataset) -> Annotator:
    boxes = zip(labels.class_names, class_counts(labels).tolist())
    classes = {label: count for label, count in boxes if count}
    return Annotator(name, int(labels.labelled.sum()), len(labels.annotations), classes)
