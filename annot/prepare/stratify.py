"""Assigning images to parts so that each class is divided in the same shares as the whole."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from annot.arrays import Floats, Ints
from annot.runtime.progress import track
from annot.schema.classes import class_counts
from annot.schema.dataset import Dataset

# How many random swaps are tried after the first pass. The cap bounds the time on large data.
_SWAPS_PER_GROUP = 100
_MAX_SWAPS = 20_000
# A swap must lower the cost by more than float error.
_MIN_IMPROVEMENT = 1e-12
# The cost of a part that lacks a class: more than any error in shares that avoiding it causes.
_MISSING_CLASS_COST = 1.0
# A part with far too much of one class pushes a group away by no more than this.
_MAX_SURPLUS = 10
# Between parts of equal need, the larger one wins by this much of its share.
_TIE_BREAK = 1e-9
# Stands in for a share of 0, to divide by.
_MIN_SHARE = 1e-9


def assign_stratified(
    dataset: Dataset, shares: Sequence[float], seed: int, groups: Ints | None = None
) -> Ints:
    """The part of each image. Images with the same value in `groups` stay together.

    Large groups are placed first, and then those with rare classes, so that these reach every
    part they can. Random swaps then even out the rest.
    """
    rng = np.random.default_rng(seed)
    weights = np.array(shares, dtype=np.float64) / sum(shares)
    if groups is None:
        groups = np.arange(len(dataset))
    groups = np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(groups)
    box_groups = groups[dataset.image_ids]
    class_totals = class_counts(dataset).clip(min=1)

    rarest_class_total = np.full(len(sizes), len(box_groups) + 1)
    np.minimum.at(rarest_class_total, box_groups, class_totals[dataset.category_ids])
    shuffled = rng.permutation(len(sizes))
    order = shuffled[np.lexsort((rarest_class_total[shuffled], -sizes[shuffled]))]

    group_classes = _classes_by_group(dataset.category_ids, box_groups, len(sizes))
    group_sizes = sizes.tolist()
    balance = _ClassBalance(class_totals, weights, part_sizes(len(dataset), weights))
    parts = [0] * len(sizes)
    for group in track(order.tolist(), "Splitting"):
        parts[group] = balance.place(group_classes[group], group_sizes[group])
    fill_empty_parts(parts, group_sizes, weights)
    balance.recount(group_classes, parts)

    swaps = min(_MAX_SWAPS, _SWAPS_PER_GROUP * len(sizes))
    for a, b in rng.integers(max(len(sizes), 1), size=(swaps, 2)).tolist():
        if parts[a] == parts[b] or group_sizes[a] != group_sizes[b]:
            continue
        if balance.swap_if_better(group_classes[a], group_classes[b], parts[a], parts[b]):
            parts[a], parts[b] = parts[b], parts[a]
    return np.array(parts, dtype=np.int64)[groups]


def _classes_by_group(box_classes: Ints, box_groups: Ints, count: int) -> list[list[int]]:
    """For each of `count` groups, the class of each of its boxes."""
    classes = box_classes[box_groups.argsort(kind="stable")].tolist()
    ends = np.bincount(box_groups, minlength=count).cumsum().tolist()
    return [classes[start:stop] for start, stop in pairwise([0, *ends])]


class _ClassBalance:
    """How many boxes of each class each part has. On rows this short, lists beat numpy."""

    def __init__(self, class_totals: Ints, weights: Floats, sizes: Ints) -> None:
        self._totals: list[int] = class_totals.tolist()
        self._weights: list[float] = weights.tolist()
        self._room: list[int] = sizes.tolist()
        self._counts = [[0] * len(self._totals) for _ in weights]
        # How much of its target each part lacks, over the class's total so that rare ones count most.
        self._needs = [[1 / total for total in self._totals] for _ in weights]

    def place(self, classes: list[int], size: int) -> int:
        """Put a group of `size` images, with boxes of these classes, where it is needed most."""
        part = self._neediest_part(classes, size)
        self._room[part] -= size
        counts, needs = self._counts[part], self._needs[part]
        weight = max(self._weights[part], _MIN_SHARE)
        for category in classes:
            counts[category] += 1
            total = self._totals[category]
            lacking = 1 - counts[category] / (total * weight)
            needs[category] = (lacking if lacking > -_MAX_SURPLUS else -_MAX_SURPLUS) / total
        return part

    def _neediest_part(self, classes: list[int], size: int) -> int:
        """If the group fits nowhere, the part with the most room."""
        best, best_need = None, -math.inf
        for part, (room, weight) in enumerate(zip(self._room, self._weights)):
            if room >= size:
                need: float = (
                    sum(map(self._needs[part].__getitem__, classes)) if classes else room / weight
                )
                need += _TIE_BREAK * weight
                if need > best_need:
                    best, best_need = part, need
        return self._room.index(max(self._room)) if best is None else best

    def recount(self, group_classes: list[list[int]], parts: list[int]) -> None:
        self._counts = [[0] * len(self._totals) for _ in self._weights]
        for classes, part in zip(group_classes, parts):
            for category in classes:
                self._counts[part][category] += 1

    def swap_if_better(
        self, classes_a: list[int], classes_b: list[int], part_a: int, part_b: int
    ) -> bool:
        """Count two groups as swapped if that brings the classes closer to the shares."""
        a_to_b = dict.fromkeys([*classes_a, *classes_b], 0)
        for category in classes_a:
            a_to_b[category] += 1
        for category in classes_b:
            a_to_b[category] -= 1
        cost = self._cost_change(part_a, a_to_b, -1) + self._cost_change(part_b, a_to_b, +1)
        if cost >= -_MIN_IMPROVEMENT:
            return False
        for category, count in a_to_b.items():
            self._counts[part_a][category] -= count
            self._counts[part_b][category] += count
        return True

    def _cost_change(self, part: int, boxes: dict[int, int], sign: int) -> float:
        """For a part that gains (+1) or loses (-1) so many boxes of each class."""
        counts, weight = self._counts[part], self._weights[part]
        # A larger part pays more, so that a class with few boxes goes to train first.
        missing_cost = _MISSING_CLASS_COST * (1 + 2 * weight) if weight > 0 else 0.0
        change = 0.0
        for category, count in boxes.items():
            before = counts[category]
            after = before + sign * count
            total = self._totals[category]
            change += abs(after / total - weight) - abs(before / total - weight)
            if before and not after:
                change += missing_cost
            elif after and not before:
                change -= missing_cost
        return change


def fill_empty_parts(parts: list[int], group_sizes: list[int], weights: Floats) -> None:
    """A part too small for any group takes the smallest one of the part that has most groups."""
    for part in np.flatnonzero(weights > 0).tolist():
        group_counts = np.bincount(parts, minlength=len(weights))
        if not group_counts[part] and group_counts.max() > 1:
            candidates = np.flatnonzero(np.equal(parts, group_counts.argmax())).tolist()
            parts[min(candidates, key=group_sizes.__getitem__)] = part


def part_sizes(count: int, weights: Floats) -> Ints:
    """Sizes that add up to `count`, with an image for each wanted part while there are enough."""
    sizes: Ints = np.diff(np.round(weights.cumsum() * count), prepend=0).astype(np.int64)
    for part in np.flatnonzero((sizes == 0) & (weights > 0)):
        if sizes.max() > 1:
            sizes[sizes.argmax()] -= 1
            sizes[part] = 1
    return sizes
