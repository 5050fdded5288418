"""Class names that are likely meant as one."""

import re
import unicodedata
from collections.abc import Iterator

import numpy as np

from annot.schema.classes import class_counts
from annot.schema.dataset import Dataset

# In a shorter name, one changed letter too often makes another word.
_MIN_TYPO_LENGTH = 5
# "horse" and "house" are both words. A typo must be this many times rarer than the right name.
_MIN_TYPO_RARITY = 5
_PLURAL_ENDINGS = ((r"(?<=.)s$", ""), (r"(?<=[sxzho])es$", ""), (r"ies$", "y"))


def normalize_name(name: str) -> str:
    """A name without its case, and with one way to space its words."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def _letters(name: str) -> str:
    return re.sub(r"[\s-]", "", normalize_name(name))


def _singulars(name: str) -> set[str]:
    """The name, and what it may be the plural of."""
    letters = _letters(name)
    return {letters, *(re.sub(plural, singular, letters) for plural, singular in _PLURAL_ENDINGS)}


def _variants(name: str) -> set[str]:
    """Its singulars, and the name without each letter. Names one typo apart share one of these."""
    letters = _letters(name)
    variants = _singulars(name)
    if len(letters) >= _MIN_TYPO_LENGTH:
        positions = (at for at, letter in enumerate(letters) if letter.isalpha())
        variants.update(letters[:at] + letters[at + 1 :] for at in positions)
    return variants


def similar_names(dataset: Dataset) -> Iterator[tuple[int, str]]:
    """Each class that is named nearly like a commoner one, with both names and their counts."""
    names = dataset.class_names
    counts = class_counts(dataset)
    commonest_first = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist()
    class_by_variant: dict[str, int] = {}
    for index in commonest_first:
        variants = _variants(names[index])
        for other in sorted({class_by_variant[key] for key in variants if key in class_by_variant}):
            same_word = _singulars(names[index]) & _singulars(names[other])
            if same_word or _MIN_TYPO_RARITY * counts[index] <= counts[other]:
                both = (f"{names[each]!r} ({counts[each]:,})" for each in (index, other))
                yield index, " and ".join(both)
                break
        for key in variants:
            class_by_variant.setdefault(key, index)
