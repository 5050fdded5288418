"""Splitting a dataset into train, val and test, or into folds."""

import re
from dataclasses import asdict

import numpy as np

from annot.arrays import Mask
from annot.converters.options import Data, ReadOptions
from annot.converters.reading.api import ensure_dataset
from annot.duplicates.search import Duplicates
from annot.errors import DataError, UsageError
from annot.notes import Note, Notes
from annot.prepare.assignment import UNASSIGNED, Pairs, SplitPlan, assign_splits
from annot.prepare.options import DEFAULT_SHARES, SplitOptions
from annot.prepare.outcome import record_operation
from annot.schema.dataset import Dataset

KEPT = Note(
    "splits-kept", "image", "left in the split that it had; --replace assigns all anew", "info"
)
OFF_SHARE = Note("share-not-met", "split", "given another share, to keep images together")
EMPTY_PART = Note("empty-split", "split", "left empty, as there are too few images or groups")

# A split is said to miss its share if it is off by this much of all images.
_SHARE_TOLERANCE = 0.05
# Shares that are worked out lose their float error, as the manifest records them.
_SHARE_DECIMALS = 9
_SUM_TOLERANCE = 1e-6


def split(
    dataset: Data, *, settings: SplitOptions = SplitOptions(), reading: ReadOptions = ReadOptions()
) -> Dataset:
    """A seeded split, stratified over classes, that keeps copies and related images together.

    Where some images have a split and others have none, only those others are assigned.
    """
    dataset = ensure_dataset(dataset, reading)
    if settings.folds is None and settings.val_fold is None:
        names, shares = list(DEFAULT_SHARES), _requested_shares(settings)
    else:
        names = _fold_names(settings, len(dataset))
        shares = [1] * len(names)

    notes = Notes()
    is_new = _images_to_assign(dataset, settings.replace)
    notes.add(KEPT, count=int((~is_new).sum()))
    no_shares_given = settings == SplitOptions(seed=settings.seed, group_by=settings.group_by)
    if no_shares_given and not is_new.all():
        shares = _existing_shares(dataset) or shares

    part_names = [*names, *(name for name in dataset.splits if name and name not in names)]
    existing = np.full(len(dataset), UNASSIGNED)
    for name in filter(None, dataset.splits):
        existing[dataset.in_split(name) & ~is_new] = part_names.index(name)
    inseparable = _pairs_with_same_match(dataset, settings.group_by)
    plan = SplitPlan(shares, settings.seed, existing)
    parts = assign_splits(dataset, plan, Duplicates.of(dataset), notes, inseparable)
    result = dataset.with_images(split=[part_names[part] for part in parts.tolist()])
    _note_missed_shares(result, is_new, names, shares, notes)

    used_settings = asdict(settings)
    if not settings.folds:
        used_settings.update(zip(names, shares))
    return record_operation(result, notes, "split", **used_settings)


def _requested_shares(settings: SplitOptions) -> list[float]:
    """Those of train, val and test. The ones that are not given divide the rest as by default."""
    shares = {name: getattr(settings, name) for name in DEFAULT_SHARES}
    not_given = [name for name, share in shares.items() if share is None]
    rest = max(1 - sum(share for share in shares.values() if share is not None), 0)
    default_total = sum(DEFAULT_SHARES[name] for name in not_given)
    for name in not_given:
        shares[name] = round(rest * DEFAULT_SHARES[name] / default_total, _SHARE_DECIMALS)
    if not (min(shares.values()) >= 0 and abs(sum(shares.values()) - 1) < _SUM_TOLERANCE):
        given = ", ".join(f"{name} {share:g}" for name, share in shares.items())
        raise UsageError(f"The shares must be 0 or more and add up to 1; got {given}.")
    return list(shares.values())


def _fold_names(settings: SplitOptions, image_count: int) -> list[str]:
    """The split that each fold becomes."""
    folds = settings.folds or 0
    numbers = range(1, folds + 1)
    if not 2 <= folds <= image_count or settings.val_fold not in (None, *numbers):
        raise UsageError(
            "--folds must be from 2 to the number of images, and --val-fold one of them."
        )
    if settings.val_fold is None:
        return [f"fold{number}" for number in numbers]
    return ["val" if number == settings.val_fold else "train" for number in numbers]


def _images_to_assign(dataset: Dataset, replace: bool) -> Mask:
    if replace or len(dataset.splits) <= 1:
        return np.ones(len(dataset), bool)
    without_split = dataset.in_split(None)
    if not without_split.any():
        present = ", ".join(map(str, dataset.splits))
        raise DataError(f"The data has splits already ({present}). Pass --replace to split anew.")
    return without_split


def _existing_shares(dataset: Dataset) -> list[float] | None:
    """Those of train, val and test, if the data has at least the first two."""
    sizes = [int(dataset.in_split(name).sum()) for name in DEFAULT_SHARES]
    return [size / sum(sizes) for size in sizes] if all(sizes[:2]) else None


def _pairs_with_same_match(dataset: Dataset, pattern: str | None) -> Pairs:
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
    first_rows: dict[object, int] = {}
    pairs = []
    for row, match in enumerate(matches):
        if match:
            first = first_rows.setdefault(match.groups() or match[0], row)
            pairs.append((first, row))
    return pairs


def _note_missed_shares(
    result: Dataset, is_new: Mask, names: list[str], shares: list[float], notes: Notes
) -> None:
    # Several folds can have one name.
    targets = dict.fromkeys(names, 0.0)
    for name, share in zip(names, shares):
        targets[name] += share / sum(shares)
    tolerance = max(_SHARE_TOLERANCE * len(result), 1)
    for name, target in targets.items():
        in_split = result.in_split(name)
        if target and not in_split.any():
            notes.add(EMPTY_PART, detail=name)
        elif abs(in_split[is_new].sum() - target * is_new.sum()) > tolerance:
            notes.add(OFF_SHARE, detail=f"{name} {in_split[is_new].mean():.0%} for {target:.0%}")
