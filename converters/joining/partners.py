"""Joining two datasets by image path and class name, never by id."""

import posixpath
from collections import Counter
from collections.abc import Callable, Hashable

import numpy as np

from annot.arrays import Ints, Mask
from annot.schema.dataset import Dataset


def _stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0].casefold()


_KEYS: tuple[Callable[[str, str | None], Hashable], ...] = (
    lambda path, split: (split, path),
    lambda path, split: (split, posixpath.splitext(path)[0]),
    lambda path, split: path,
    lambda path, split: (split, _stem(path)),
    lambda path, split: _stem(path),
)


def image_partners(dataset: Dataset, other: Dataset) -> Ints:
    """For each image of `dataset`, its row in `other`, or -1.

    Looser keys, down to the bare stem, count only where they single out one image on each side
    and do not contradict what both sides say of its folder.
    """
    names = [each.images.select(["path", "split"]) for each in (dataset, other)]
    if names[0].equals(names[1]):
        return np.arange(len(dataset))
    mine, theirs = (
        list(zip(each.images["path"].to_pylist(), each.images["split"].to_pylist()))
        for each in (dataset, other)
    )
    partners = np.full(len(mine), -1)
    for key in _KEYS:
        if (partners >= 0).all():
            break
        my_keys, their_keys = [key(*each) for each in mine], [key(*each) for each in theirs]
        my_counts, their_counts = Counter(my_keys), Counter(their_keys)
        taken = set(partners.tolist())
        free = {
            k: row for row, k in enumerate(their_keys) if their_counts[k] == 1 and row not in taken
        }
        for row in np.flatnonzero(partners < 0).tolist():
            partner = free.get(my_keys[row]) if my_counts[my_keys[row]] == 1 else None
            if partner is not None and folders_agree(mine[row][0], theirs[partner][0]):
                partners[row] = partner
    return partners


def folders_agree(first: str, second: str) -> bool:
    return first == second or all(
        a == b for a, b in zip(first.split("/")[-2::-1], second.split("/")[-2::-1])
    )


def predicted_splits(truth: Dataset, predicted: Mask) -> list[str | None]:
    """The splits that predictions on these images are for.

    A split is left out if its share of predicted images is at most half that of another. Images
    without objects do not count against it, since many formats name only those with a detection.
    """
    expected = predicted | (np.diff(truth.offsets) > 0)
    shares = {
        split: predicted[expected & truth.in_split(split)].mean()
        for split in truth.splits
        if predicted[truth.in_split(split)].any()
    }
    return [split for split, share in shares.items() if 2 * share > max(shares.values())]


def class_partners(dataset: Dataset, other: Dataset) -> Ints:
    """For each class of `dataset`, its row in `other`, or -1."""
    rows = {name: row for row, name in enumerate(other.class_names)}
    return np.array([rows.get(name, -1) for name in dataset.class_names], dtype=np.int64)
