"""Checks of the class list."""

from collections.abc import Iterator

import numpy as np

from annot.checks.spec import CheckContext, Violation, define_check
from annot.prepare.similar_names import similar_names
from annot.schema.classes import class_counts, without_parent_class

_MIN_BOXES_TO_LEARN = 5


def _at_first_box(context: CheckContext, category: int, detail: str) -> Violation:
    row = int((context.dataset.category_ids == category).argmax())
    return Violation(detail, int(context.dataset.image_ids[row]), row)


@define_check(
    "similar-classes",
    "warning",
    "class names nearly the same",
    "Join them with `annot remap`. --fix joins those that differ in case or spacing.",
)
def similar_classes(context: CheckContext) -> Iterator[Violation]:
    return (
        _at_first_box(context, index, description)
        for index, description in similar_names(context.dataset)
    )


@define_check(
    "unused-class",
    "info",
    "class without boxes",
    "Drop it with `annot remap --drop`, unless its index must stay.",
)
def unused_class(context: CheckContext) -> Iterator[Violation]:
    dataset = without_parent_class(context.dataset)
    for name, count in zip(dataset.class_names, class_counts(dataset)):
        if not count:
            yield Violation(name)


@define_check(
    "rare-class",
    "info",
    f"class with under {_MIN_BOXES_TO_LEARN} boxes",
    "A model will hardly learn it. Label more, or join it to another.",
)
def rare_class(context: CheckContext) -> Iterator[Violation]:
    dataset = context.dataset
    for index, (name, count) in enumerate(zip(dataset.class_names, class_counts(dataset))):
        if 0 < count < _MIN_BOXES_TO_LEARN:
            yield _at_first_box(context, index, f"{name} ({count})")


@define_check(
    "class-absent",
    "warning",
    "class missing from a split",
    "`annot split --replace` spreads every class.",
)
def class_absent(context: CheckContext) -> Iterator[Violation]:
    dataset = context.dataset
    counts_by_split = {
        split: class_counts(dataset, dataset.in_split(split)[dataset.image_ids])
        for split in dataset.splits
        if split is not None
    }
    for index in np.flatnonzero(class_counts(dataset)).tolist():
        # A split without any box lacks no class in particular.
        lacking = [s for s, counts in counts_by_split.items() if counts.any() and not counts[index]]
        if lacking:
            detail = f"{dataset.class_names[index]} is not in {' or '.join(lacking)}"
            yield _at_first_box(context, index, detail)


CHECKS = (similar_classes, class_absent, rare_class, unused_class)
