"""Checks of the class list."""

from collections.abc import Iterator

import numpy as np

from annot.checks.spec import Case, Subject, check
from annot.prepare.similar_names import similar_names
from annot.schema.classes import class_counts, without_parent_class

_RARE = 5


def _first_box(subject: Subject, category: int, detail: str) -> Case:
    row = int((subject.dataset.category_ids == category).argmax())
    return Case(detail, int(subject.dataset.image_ids[row]), row)


@check(
    "similar-classes",
    "warning",
    "class names nearly the same",
    "Join them with `annot remap`. --fix joins those that differ in case or spacing.",
)
def similar(subject: Subject) -> Iterator[Case]:
    return (_first_box(subject, index, both) for index, both in similar_names(subject.dataset))


@check(
    "unused-class",
    "info",
    "class without boxes",
    "Drop it with `annot remap --drop`, unless its index must stay.",
)
def unused(subject: Subject) -> Iterator[Case]:
    dataset = without_parent_class(subject.dataset)
    return (
        Case(name) for name, count in zip(dataset.class_names, class_counts(dataset)) if not count
    )


@check(
    "rare-class",
    "info",
    f"class with under {_RARE} boxes",
    "A model will hardly learn it. Label more, or join it to another.",
)
def rare(subject: Subject) -> Iterator[Case]:
    for index, (name, count) in enumerate(
        zip(subject.dataset.class_names, class_counts(subject.dataset))
    ):
        if 0 < count < _RARE:
            yield _first_box(subject, index, f"{name} ({count})")


@check(
    "class-absent",
    "warning",
    "class missing from a split",
    "`annot split --replace` spreads every class.",
)
def absent(subject: Subject) -> Iterator[Case]:
    dataset = subject.dataset
    counts = {
        split: class_counts(dataset, dataset.in_split(split)[dataset.image_ids])
        for split in dataset.splits
        if split is not None
    }
    for index in np.flatnonzero(class_counts(dataset)).tolist():
        if lacking := [split for split, each in counts.items() if each.any() and not each[index]]:
            yield _first_box(
                subject, index, f"{dataset.class_names[index]} is not in {' or '.join(lacking)}"
            )


CHECKS = (similar, absent, rare, unused)
