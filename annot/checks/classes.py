"""Checks of the class list."""

import re
import unicodedata
from collections.abc import Iterator

import numpy as np

from annot.checks.spec import Case, Subject, check
from annot.schema.classes import class_counts, without_parent_class

_RARE = 5


def plain_name(name: str) -> str:
    """A name without its case, and with one way to space its words."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def _first_box(subject: Subject, category: int, detail: str) -> Case:
    row = int((subject.dataset.category_ids == category).argmax())
    return Case(detail, int(subject.dataset.image_ids[row]), row)


def _slips(name: str) -> set[str]:
    """The name without one letter. Names that are one slip apart share one of these."""
    letters = re.sub(r"[\s-]", "", plain_name(name))
    cuts = (at for at, letter in enumerate(letters) if letter.isalpha() and len(letters) >= 5)
    return {letters, letters.removesuffix("s"), *(letters[:at] + letters[at + 1 :] for at in cuts)}


@check(
    "similar-classes",
    "warning",
    "class names nearly the same",
    "Join them with `annot remap`. --fix joins those that differ in case or spacing.",
)
def similar(subject: Subject) -> Iterator[Case]:
    names, counts = subject.dataset.class_names, class_counts(subject.dataset)
    seen: dict[str, int] = {}
    for index in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist():
        for other in sorted({seen[key] for key in _slips(names[index]) if key in seen}):
            mine, theirs = (
                re.sub(r"[\s-]|s$", "", plain_name(names[each])) for each in (index, other)
            )
            # Horse and house are both words. A slip is the rarer by far.
            if mine == theirs or 5 * counts[index] <= counts[other]:
                yield _first_box(
                    subject,
                    index,
                    f"{names[index]!r} ({counts[index]:,}) and {names[other]!r} ({counts[other]:,})",
                )
                break
        for key in _slips(names[index]):
            seen.setdefault(key, index)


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
