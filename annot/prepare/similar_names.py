"""Class names that are likely meant as one."""

import re
import unicodedata
from collections.abc import Iterator

import numpy as np

from annot.schema.classes import class_counts
from annot.schema.dataset import Dataset


def plain_name(name: str) -> str:
    """A name without its case, and with one way to space its words."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def _letters(name: str) -> str:
    return re.sub(r"[\s-]", "", plain_name(name))


def _singulars(name: str) -> set[str]:
    """The name, and what it may be the plural of."""
    letters = _letters(name)
    endings = ((r"(?<=.)s$", ""), (r"(?<=[sxzho])es$", ""), (r"ies$", "y"))
    return {letters, *(re.sub(plural, singular, letters) for plural, singular in endings)}


def _slips(name: str) -> set[str]:
    """The name without one letter. Names that are one slip apart share one of these."""
    letters = _letters(name)
    cuts = (at for at, letter in enumerate(letters) if letter.isalpha() and len(letters) >= 5)
    return {*_singulars(name), *(letters[:at] + letters[at + 1 :] for at in cuts)}


def similar_names(dataset: Dataset) -> Iterator[tuple[int, str]]:
    """Each class that is named nearly like a commoner one, with both names and their counts."""
    names, counts = dataset.class_names, class_counts(dataset)
    seen: dict[str, int] = {}
    for index in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist():
        for other in sorted({seen[key] for key in _slips(names[index]) if key in seen}):
            same_word = _singulars(names[index]) & _singulars(names[other])
            # Horse and house are both words. A slip is the rarer by far.
            if same_word or 5 * counts[index] <= counts[other]:
                both = (f"{names[each]!r} ({counts[each]:,})" for each in (index, other))
                yield index, " and ".join(both)
                break
        for key in _slips(names[index]):
            seen.setdefault(key, index)
