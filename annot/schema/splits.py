"""Split names: one spelling for train, val and test."""

import re
from collections.abc import Iterable

NO_SPLIT = "default"
_SPELLINGS = {
    "train": "train",
    "training": "train",
    "trainval": "trainval",
    "val": "val",
    "valid": "val",
    "validate": "val",
    "validation": "val",
    "dev": "val",
    "test": "test",
    "testing": "test",
}
_ORDER = ("train", "val", "test")


def known_split(word: str) -> str | None:
    """ "Valid" and "val2017" are "val"; a word that names no standard split gives None."""
    return _SPELLINGS.get(re.sub(r"(?<=[a-z])[_-]?(19|20)\d\d$", "", word.strip().lower()))


def split_name(name: str | None) -> str | None:
    """The name of something that is known to be a split. Other names are kept."""
    if name is None or name.strip().lower() in ("", NO_SPLIT):
        return None
    return known_split(name) or name.strip()


def ordered_splits(names: Iterable[str | None]) -> list[str | None]:
    """train, val and test, then other names, then no split."""
    present = set(names)
    others = sorted(name for name in present if name is not None and name not in _ORDER)
    return [name for name in (*_ORDER, *others, None) if name in present]
