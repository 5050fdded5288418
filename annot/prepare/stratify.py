"""Dealing images into parts so that every class is spread like the whole."""

from collections.abc import Sequence

import numpy as np

from annot.schema.box_formats import Floats, Ints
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
    weights, dice = np.array(shares, dtype=np.float64) / sum(shares), np.random.default_rng(seed)
    groups = np.unique(np.arange(len(dataset)) if groups is None else groups, return_inverse=True)[
        1
    ]
    sizes, owners = np.bincount(groups), groups[dataset.image_ids]
    order = owners.argsort(kind="stable")
    members = np.split(
        dataset.category_ids[order], np.searchsorted(owners[order], np.arange(1, len(sizes)))
    )
    totals = np.bincount(dataset.category_ids, minlength=len(dataset.categories)).clip(min=1)
    room, wanted = _whole_sizes(len(dataset), weights), np.outer(totals, weights)
    held, rarest = np.zeros_like(wanted), np.full(len(sizes), np.inf)
    np.minimum.at(rarest, owners, totals[dataset.category_ids])
    shuffled, parts = dice.permutation(len(sizes)), np.empty(len(sizes), np.int64)
    for group in shuffled[np.lexsort((rarest[shuffled], -sizes[shuffled]))].tolist():
        own = members[group]
        # How far each part is from its due of these classes, the rare ones counting most.
        lack = (1 - held[own] / np.maximum(wanted[own], 1e-9)).clip(min=-10) / totals[own, None]
        need = lack.sum(axis=0) if len(own) else room / np.maximum(weights, 1e-9)
        fits = room >= sizes[group]
        part = parts[group] = (
            np.where(fits, need + 1e-9 * weights, -np.inf).argmax() if fits.any() else room.argmax()
        )
        room[part] -= sizes[group]
        np.add.at(held[:, part], own, 1)

    def error(counts: Floats, classes: Ints) -> float:
        absent = (counts == 0) & (weights > 0)
        return float(
            np.abs(counts / totals[classes, None] - weights).sum()
            + (_ABSENCE * absent * (1 + 2 * weights)).sum()
        )

    for a, b in dice.integers(max(len(sizes), 1), size=(min(_SWAPS, 100 * len(sizes)), 2)).tolist():
        if parts[a] != parts[b] and sizes[a] == sizes[b]:
            classes, back = np.unique(np.append(members[a], members[b]), return_inverse=True)
            moved = np.bincount(
                back, np.repeat([1, -1], [len(members[a]), len(members[b])]), len(classes)
            )
            after = held[classes]
            after[:, parts[a]] -= moved
            after[:, parts[b]] += moved
            if error(after, classes) < error(held[classes], classes):
                held[classes], parts[[a, b]] = after, parts[[b, a]]
    return parts[groups]


def _whole_sizes(count: int, weights: Floats) -> Ints:
    """Sizes that add up to `count`, with an image for each wanted part while there are enough."""
    sizes: Ints = np.diff(np.round(weights.cumsum() * count), prepend=0).astype(np.int64)
    for part in np.flatnonzero((sizes == 0) & (weights > 0)):
        if sizes.max() > 1:
            sizes[sizes.argmax()] -= 1
            sizes[part] = 1
    return sizes
