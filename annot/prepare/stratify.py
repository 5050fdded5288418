"""Dealing images into parts so that every class is spread like the whole."""

from collections.abc import Sequence

import numpy as np

from annot.schema.box_formats import Ints
from annot.schema.dataset import Dataset


def stratified_parts(dataset: Dataset, shares: Sequence[float], seed: int) -> Ints:
    """The part of each image. Rare classes are dealt first, so they reach every part they can."""
    weights = np.array(shares, dtype=np.float64) / sum(shares)
    room = _whole_sizes(len(dataset), weights)
    totals = np.bincount(dataset.category_ids, minlength=len(dataset.categories))
    wanted = np.outer(totals, weights)
    held = np.zeros_like(wanted)
    rarest = np.full(len(dataset), np.inf)
    np.minimum.at(rarest, dataset.image_ids, totals[dataset.category_ids])
    shuffled = np.random.default_rng(seed).permutation(len(dataset))
    parts = np.empty(len(dataset), np.int64)
    for image in shuffled[rarest[shuffled].argsort(kind="stable")].tolist():
        own = dataset.category_ids[dataset.offsets[image] : dataset.offsets[image + 1]]
        # How far each part is from its due of this image's classes, the rare ones counting most.
        lack = (1 - held[own] / np.maximum(wanted[own], 1e-9)).clip(min=-10) / totals[own, None]
        need = lack.sum(axis=0) if len(own) else room / np.maximum(weights, 1e-9)
        part = parts[image] = np.where(room > 0, need + 1e-9 * weights, -np.inf).argmax()
        room[part] -= 1
        np.add.at(held[:, part], own, 1)
    return parts


def _whole_sizes(count: int, weights: np.ndarray) -> Ints:
    """Sizes that add up to `count`, with an image for each wanted part while there are enough."""
    sizes: Ints = np.diff(np.round(weights.cumsum() * count), prepend=0).astype(np.int64)
    for part in np.flatnonzero((sizes == 0) & (weights > 0)):
        if sizes.max() > 1:
            sizes[sizes.argmax()] -= 1
            sizes[part] = 1
    return sizes
