"""Assigning images to train, val and test so that few change their split when more are added."""

import hashlib
from collections import Counter
from collections.abc import Sequence

import numpy as np

from annot.arrays import Ints
from annot.duplicates.related import original_name
from annot.prepare.stratify import fill_empty_parts, part_sizes
from annot.schema.dataset import Dataset

TRAIN, VAL, TEST = range(3)


def assign_stable(dataset: Dataset, shares: Sequence[float], seed: int, groups: Ints) -> Ints:
    """The part of each image. Images with the same value in `groups` stay together.

    Groups are sorted by a hash of their names. Val is taken from the front of that order and test
    from its back. New images fall anywhere in it, so only those next to a cut can change parts.
    """
    groups = np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(groups).tolist()
    weights = np.array(shares) / sum(shares)
    order = _hash_order(dataset, groups, seed)
    parts = [TRAIN] * len(sizes)
    room = part_sizes(len(dataset), weights).tolist()
    for part, candidates in ((VAL, order), (TEST, order[::-1])):
        for group in candidates:
            # A group may overfill the part, if that misses its size by less than leaving it out.
            if parts[group] == TRAIN and sizes[group] < 2 * room[part]:
                parts[group] = part
                room[part] -= sizes[group]
    fill_empty_parts(parts, sizes, weights)

    classes: list[set[int]] = [set() for _ in sizes]
    for group, category in zip(groups[dataset.image_ids].tolist(), dataset.category_ids.tolist()):
        classes[group].add(category)
    _spread_classes(parts, sizes, classes, order)
    return np.array(parts, dtype=np.int64)[groups]


def _hash_order(dataset: Dataset, groups: Ints, seed: int) -> list[int]:
    """A group is named after the photograph that its first path comes from."""
    hashes: dict[int, bytes] = {}
    for group, path in sorted(zip(groups.tolist(), dataset.images["path"].to_pylist())):
        if group not in hashes:
            hashes[group] = hashlib.sha256(f"{seed} {original_name(path)}".encode()).digest()
    return sorted(hashes, key=hashes.__getitem__)


def _spread_classes(
    parts: list[int], sizes: list[int], classes: list[set[int]], order: list[int]
) -> None:
    """Swap groups of one size so that each class reaches train, and then val and test if it can."""
    group_counts = Counter(
        (part, category) for part, categories in zip(parts, classes) for category in categories
    )
    groups_by_class: dict[int, list[int]] = {}
    for group in order:
        for category in classes[group]:
            groups_by_class.setdefault(category, []).append(group)

    def can_leave(group: int) -> bool:
        """Whether its part keeps every class without it."""
        return all(group_counts[parts[group], category] > 1 for category in classes[group])

    def move(group: int, part: int) -> None:
        group_counts.subtract((parts[group], category) for category in classes[group])
        group_counts.update((part, category) for category in classes[group])
        parts[group] = part

    for part in sorted(set(parts)):
        # Those nearest to the cut leave first, as new images would move them anyway.
        nearest_first = order[::-1] if part == VAL else order
        members = [group for group in nearest_first if parts[group] == part]
        for category, groups in sorted(groups_by_class.items()):
            if group_counts[part, category]:
                continue
            incoming = next((group for group in groups if part == TRAIN or can_leave(group)), None)
            if incoming is None:
                continue
            same_size = (g for g in members if parts[g] == part and sizes[g] == sizes[incoming])
            outgoing = next(filter(can_leave, same_size), None)
            if outgoing is not None:
                move(outgoing, parts[incoming])
                move(incoming, part)
            elif part == TRAIN and parts.count(parts[incoming]) > 1:
                move(incoming, part)
