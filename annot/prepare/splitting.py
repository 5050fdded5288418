"""Splitting a dataset into train, val and test, or into folds."""

import re
from dataclasses import asdict

import numpy as np

from annot.converters.options import Data, ReadOptions
from annot.converters.reading.api import read_with
from annot.duplicates.search import Duplicates
from annot.errors import DataError, UsageError
from annot.notes import Note, Notes
from annot.prepare.assignment import UNDEALT, Deal, Pairs, dealt
from annot.prepare.options import USUAL_SHARES, SplitOptions
from annot.prepare.outcome import recorded
from annot.schema.dataset import Dataset

KEPT = Note(
    "splits-kept", "image", "left in the split that it had; --replace deals all anew", "info"
)
OFF_SHARE = Note("share-not-met", "split", "given another share, to keep images together")
EMPTY_PART = Note("empty-split", "split", "left empty, as there are too few images or groups")

# A split is said to miss its share if it is off by this much of all images.
_NOTABLE = 0.05


def split(
    dataset: Data, *, settings: SplitOptions = SplitOptions(), reading: ReadOptions = ReadOptions()
) -> Dataset:
    """A seeded split, stratified over classes, that keeps copies and related images together.

    Where some images have a split and others have none, only those others are dealt.
    """
    dataset, notes = read_with(dataset, reading), Notes()
    names, shares = _parts(settings, len(dataset))
    new = np.ones(len(dataset), bool)
    if len(dataset.splits) > 1 and not settings.replace:
        new = dataset.in_split(None)
        if not new.any():
            present = ", ".join(map(str, dataset.splits))
            raise DataError(
                f"The data has splits already ({present}). Pass --replace to split anew."
            )
        notes.add(KEPT, count=int((~new).sum()))
        if settings == SplitOptions(seed=settings.seed, group_by=settings.group_by):
            shares = _present_shares(dataset) or shares
    wanted = dict.fromkeys(names, 0.0)
    for name, share in zip(names, shares):
        wanted[name] += share / sum(shares)
    names = [*names, *(name for name in dataset.splits if name and name not in names)]
    given = np.full(len(dataset), UNDEALT)
    for name in filter(None, dataset.splits):
        given[dataset.in_split(name) & ~new] = names.index(name)
    bound = _same_match(dataset, settings.group_by)
    parts = dealt(dataset, Deal(shares, settings.seed, given), Duplicates.of(dataset), notes, bound)
    result = dataset.with_images(split=[names[part] for part in parts.tolist()])
    for name, share in wanted.items():
        held = result.in_split(name)
        if share and not held.any():
            notes.add(EMPTY_PART, detail=name)
        elif abs(held[new].sum() - share * new.sum()) > max(_NOTABLE * len(dataset), 1):
            notes.add(OFF_SHARE, detail=f"{name} {held[new].mean():.0%} for {share:.0%}")
    return recorded(
        result,
        notes,
        "split",
        **asdict(settings) | ({} if settings.folds else dict(zip(names, shares))),
    )


def _present_shares(dataset: Dataset) -> list[float] | None:
    """Those of train, val and test, if the data has at least the first two."""
    sizes = [int(dataset.in_split(name).sum()) for name in USUAL_SHARES]
    return [size / sum(sizes) for size in sizes] if all(sizes[:2]) else None


def _parts(settings: SplitOptions, images: int) -> tuple[list[str], list[float]]:
    if settings.folds is not None or settings.val_fold is not None:
        folds, chosen = settings.folds or 0, settings.val_fold
        if not 2 <= folds <= images or not 1 <= (1 if chosen is None else chosen) <= folds:
            raise UsageError(
                "--folds must be from 2 to the number of images, and --val-fold one of them."
            )
        numbers = range(1, folds + 1)
        return [
            f"fold{n}" if chosen is None else "val" if n == chosen else "train" for n in numbers
        ], [1] * folds
    stated = {
        name: share for name in USUAL_SHARES if (share := getattr(settings, name)) is not None
    }
    rest, usual = (
        max(1 - sum(stated.values()), 0),
        sum(USUAL_SHARES[n] for n in USUAL_SHARES if n not in stated),
    )
    shares = {
        name: stated[name] if name in stated else round(rest * share / usual, 9)
        for name, share in USUAL_SHARES.items()
    }
    if not (min(shares.values()) >= 0 and abs(sum(shares.values()) - 1) < 1e-6):
        given = ", ".join(f"{name} {share:g}" for name, share in shares.items())
        raise UsageError(f"The shares must be 0 or more and add up to 1; got {given}.")
    return list(shares), list(shares.values())


def _same_match(dataset: Dataset, pattern: str | None) -> Pairs:
    """Each image whose path matches, with the first that gives the same match."""
    if pattern is None:
        return []
    paths = dataset.images["path"].to_pylist()
    try:
        matches = [re.search(pattern, path) for path in paths]
    except re.error as error:
        raise UsageError(f"--group-by is not a regular expression: {error}") from None
    if not any(matches):
        raise UsageError(f"--group-by {pattern!r} matches no path, such as {paths[0]!r}.")
    firsts: dict[object, int] = {}
    return [
        (firsts.setdefault(match.groups() or match[0], row), row)
        for row, match in enumerate(matches)
        if match
    ]
