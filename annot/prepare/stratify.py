"""Dealing images into parts so that every class is spread like the whole."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from annot.arrays import Floats, Ints
from annot.runtime.progress import track
from annot.schema.classes import class_counts
from annot.schema.dataset import Dataset

_SWAPS = 20_000
# The price of a part that lacks a class: more than any error in shares that avoiding it costs.
_ABSENCE = 1.0


def stratified_parts(
    dataset: Dataset, shares: Sequence[float], seed: int, groups: Ints | None = None
) -> Ints:
    """The part of each image. Images with the same value in `groups` stay together.

    Rare classes are dealt first, so they reach every part they can. Swaps then even out the rest.
    """
    weights, rng = np.array(shares, dtype=np.float64) / sum(shares), np.random.default_rng(seed)
    _, groups = np.unique(
        np.arange(len(dataset)) if groups is None else groups, return_inverse=True
    )
    sizes, owners = np.bincount(groups), groups[dataset.image_ids]
    totals, rarest = class_counts(dataset).clip(min=1), np.full(len(sizes), len(owners) + 1)
    np.minimum.at(rarest, owners, totals[dataset.category_ids])
    classes = dataset.category_ids[owners.argsort(kind="stable")].tolist()
    ends = np.bincount(owners, minlength=len(sizes)).cumsum().tolist()
    members = [classes[start:stop] for start, stop in pairwise([0, *ends])]
    deal = _Deal(totals.tolist(), weights.tolist(), whole_sizes(len(dataset), weights).tolist())
    shuffled, parts, counts = rng.permutation(len(sizes)), [0] * len(sizes), sizes.tolist()
    for group in track(
        shuffled[np.lexsort((rarest[shuffled], -sizes[shuffled]))].tolist(), "Splitting"
    ):
        parts[group] = deal.place(members[group], counts[group])
    fill_empty_parts(parts, counts, weights)
    deal.recount(members, parts)
    for a, b in rng.integers(max(len(sizes), 1), size=(min(_SWAPS, 100 * len(sizes)), 2)).tolist():
        alike = parts[a] != parts[b] and counts[a] == counts[b]
        if alike and deal.swap_if_better(members[a], members[b], parts[a], parts[b]):
            parts[a], parts[b] = parts[b], parts[a]
    return np.array(parts, dtype=np.int64)[groups]


class _Deal:
    """How many boxes of each class each part holds. On rows this short, lists beat numpy."""

    def __init__(self, totals: list[int], weights: list[float], room: list[int]) -> None:
        self._totals, self._weights, self._room = totals, weights, room
        self._held = [[0] * len(totals) for _ in weights]
        # How far each part is from its due of each class, the rare ones counting most.
        self._lack = [[1 / total for total in totals] for _ in weights]

    def place(self, classes: list[int], size: int) -> int:
        """Put a group of `size` images, with boxes of these classes, where it is needed most."""
        best, most = None, -math.inf
        for part, (room, weight) in enumerate(zip(self._room, self._weights)):
            if room >= size:
                need = sum(map(self._lack[part].__getitem__, classes)) if classes else room / weight
                if need + 1e-9 * weight > most:
                    best, most = part, need + 1e-9 * weight
        best = self._room.index(max(self._room)) if best is None else best
        self._room[best] -= size
        held, lack, weight = self._held[best], self._lack[best], max(self._weights[best], 1e-9)
        for each in classes:
            held[each] += 1
            total = self._totals[each]
            share = held[each] / (total * weight)
            lack[each] = (1 - share if share < 11 else -10) / total
        return best

    def recount(self, members: list[list[int]], parts: list[int]) -> None:
        self._held = [[0] * len(self._totals) for _ in self._weights]
        for classes, part in zip(members, parts):
            for each in classes:
                self._held[part][each] += 1

    def swap_if_better(self, mine: list[int], theirs: list[int], here: int, there: int) -> bool:
        moved = dict.fromkeys([*mine, *theirs], 0)
        for classes, step in ((mine, 1), (theirs, -1)):
            for each in classes:
                moved[each] += step
        change = 0.0
        for part, sign in ((here, -1), (there, 1)):
            held, weight = self._held[part], self._weights[part]
            absence = _ABSENCE * (1 + 2 * weight) * (weight > 0)
            for each, count in moved.items():
                old, new, total = held[each], held[each] + sign * count, self._totals[each]
                change += abs(new / total - weight) - abs(old / total - weight)
                change += absence * ((not new) - (not old))
        if better := change < -1e-12:
            for each, count in moved.items():
                self._held[here][each] -= count
                self._held[there][each] += count
        return better


def fill_empty_parts(parts: list[int], sizes: list[int], weights: Floats) -> None:
    """A part too small for any group takes the smallest one of the part that has most groups."""
    for part in np.flatnonzero(weights > 0).tolist():
        held = np.bincount(parts, minlength=len(weights))
        if not held[part] and held.max() > 1:
            donors = np.flatnonzero(np.equal(parts, held.argmax())).tolist()
            parts[min(donors, key=sizes.__getitem__)] = part


def whole_sizes(count: int, weights: Floats) -> Ints:
    """Sizes that add up to `count`, with an image for each wanted part while there are enough."""
    sizes: Ints = np.diff(np.round(weights.cumsum() * count), prepend=0).astype(np.int64)
    for part in np.flatnonzero((sizes == 0) & (weights > 0)):
        if sizes.max() > 1:
            sizes[sizes.argmax()] -= 1
            sizes[part] = 1
    return sizes
