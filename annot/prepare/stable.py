"""Dealing images into train, val and test so that few change places when more are added."""

import hashlib
from collections import Counter
from collections.abc import Sequence

import numpy as np

from annot.arrays import Ints
from annot.duplicates.related import origin
from annot.prepare.stratify import fill_empty_parts, whole_sizes
from annot.schema.dataset import Dataset

TRAIN, VAL, TEST = range(3)


def stable_parts(dataset: Dataset, shares: Sequence[float], seed: int, groups: Ints) -> Ints:
    """The part of each image. Images with the same value in `groups` stay together.

    Groups stand in a line by a hash of their names, with val taken from its front and test from
    its back. New images join all along the line, so only those next to a cut can change parts.
    """
    groups = np.unique(groups, return_inverse=True)[1]
    sizes, weights = np.bincount(groups).tolist(), np.array(shares) / sum(shares)
    names: dict[int, str] = {}
    for group, path in sorted(zip(groups.tolist(), dataset.images["path"].to_pylist())):
        names.setdefault(group, origin(path))
    line = sorted(
        names, key=lambda group: hashlib.sha256(f"{seed} {names[group]}".encode()).digest()
    )
    parts, rooms = [TRAIN] * len(sizes), whole_sizes(len(dataset), weights).tolist()
    for part, queue in ((VAL, line), (TEST, line[::-1])):
        for group in queue:
            if parts[group] == TRAIN and sizes[group] < 2 * rooms[part]:
                parts[group] = part
                rooms[part] -= sizes[group]
    fill_empty_parts(parts, sizes, weights)
    classes: list[set[int]] = [set() for _ in sizes]
    for group, category in zip(groups[dataset.image_ids].tolist(), dataset.category_ids.tolist()):
        classes[group].add(category)
    _spread_classes(parts, sizes, classes, line)
    return np.array(parts, dtype=np.int64)[groups]


def _spread_classes(
    parts: list[int], sizes: list[int], classes: list[set[int]], line: list[int]
) -> None:
    """Swap groups of one size so that each class reaches train, and then val and test if it can."""
    held = Counter((part, each) for part, own in zip(parts, classes) for each in own)
    having: dict[int, list[int]] = {}
    for group in line:
        for each in classes[group]:
            having.setdefault(each, []).append(group)

    def is_spare(group: int) -> bool:
        return all(held[parts[group], each] > 1 for each in classes[group])

    def move(group: int, part: int) -> None:
        held.subtract((parts[group], each) for each in classes[group])
        held.update((part, each) for each in classes[group])
        parts[group] = part

    for part in sorted(set(parts)):
        # Those nearest to the cut give way, as they are the first to move anyway.
        own = [group for group in (line[::-1] if part == VAL else line) if parts[group] == part]
        for category, groups in sorted(having.items()):
            if held[part, category]:
                continue
            taken = next((group for group in groups if part == TRAIN or is_spare(group)), None)
            if taken is None:
                continue
            like = (each for each in own if parts[each] == part and sizes[each] == sizes[taken])
            given = next(filter(is_spare, like), None)
            if given is not None:
                move(given, parts[taken])
                move(taken, part)
            elif part == TRAIN and parts.count(parts[taken]) > 1:
                move(taken, part)
