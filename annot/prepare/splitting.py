"""Splitting a dataset into train, val and test, or into folds."""

import re
from dataclasses import asdict
from typing import Any

import numpy as np

from annot.media.likeness import Likeness
from annot.prepare.options import USUAL_SHARES, SplitOptions
from annot.prepare.outcome import recorded
from annot.prepare.stratify import stratified_parts
from annot.schema.box_formats import Ints
from annot.schema.dataset import Dataset
from annot.schema.errors import DataError, UsageError
from annot.schema.notes import Note, Notes
from annot.schema.splits import NO_SPLIT

TOGETHER = Note("kept-together", "image", "kept with a copy of it, or with its group", "info")
EMPTY_PART = Note("empty-split", "split", "left empty, as there are too few images or groups")


def split(dataset: Dataset, **options: Any) -> Dataset:
    """A seeded split, stratified over classes, that keeps copies of an image together.

    `options` are the fields of `SplitOptions`.
    """
    settings, notes = SplitOptions(**options), Notes()
    names, shares = _parts(settings, len(dataset))
    if len(dataset.splits) > 1 and not settings.replace:
        present = ", ".join(name or NO_SPLIT for name in dataset.splits)
        raise DataError(f"The data has splits already ({present}). Pass --replace to split anew.")
    groups = image_groups(dataset, settings.group_by)
    notes.add_images(TOGETHER, dataset, groups != np.arange(len(dataset)))
    parts = stratified_parts(dataset, shares, settings.seed, groups).tolist()
    for part in sorted({part for part, share in enumerate(shares) if share} - set(parts)):
        notes.add(EMPTY_PART, detail=names[part])
    return recorded(
        dataset.with_images(split=[names[part] for part in parts]),
        notes,
        "split",
        **asdict(settings) | ({} if settings.folds else dict(zip(names, shares))),
    )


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


def image_groups(dataset: Dataset, pattern: str | None = None) -> Ints:
    """For each image, the first of those that must share its split: copies, and matches of a pattern."""
    paths = dataset.images["path"].to_pylist()
    groups = Likeness(dataset.images["file"].to_pylist(), paths).groups
    if pattern is None:
        return groups
    try:
        matches = [re.search(pattern, path) for path in paths]
    except re.error as error:
        raise UsageError(f"--group-by is not a regular expression: {error}") from None
    if not any(matches):
        raise UsageError(f"--group-by {pattern!r} matches no path, such as {paths[0]!r}.")
    firsts: dict[object, int] = {}
    named = np.array(
        [firsts.setdefault(m.groups() or m[0], row) if m else row for row, m in enumerate(matches)]
    )
    merged = groups
    while True:  # a copy can tie two groups together
        before = merged
        for ties in (named, groups):
            lowest = merged.copy()
            np.minimum.at(lowest, ties, merged)
            merged = lowest[ties]
        if np.array_equal(merged, before):
            return merged
