"""Dealing images into parts, with those that belong together in one part if the shares allow."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from annot.arrays import Floats, Ints, Mask
from annot.duplicates.groups import Groups, members
from annot.duplicates.related import ties
from annot.duplicates.search import Duplicates
from annot.notes import Note, Notes
from annot.prepare.stratify import stratified_parts
from annot.schema.dataset import Dataset

TOGETHER = Note("kept-together", "image", "kept with a copy of it, or with its group", "info")
PARTED = Note(
    "related-parted",
    "image",
    "parted from a neighbouring frame or another piece of its photograph to meet the shares, "
    "so scores may be too high",
)
UNDEALT = -1
# To keep every group whole, a part may get from this little to this much of its due.
_LEAST_OF_DUE, _MOST_OF_DUE = 0.5, 2.5
# Otherwise it gets its due to within this share of all images, or to one image.
_SLACK = 0.03

Dealer = Callable[[Dataset, Sequence[float], int, Ints], Ints]
Pairs = list[tuple[int, int]]


class Deal(NamedTuple):
    """`given` has the part of each image that keeps its own, and `UNDEALT` for the others.

    The shares are of those others. A part past the end of `shares` only gets what is tied to it.
    """

    shares: Sequence[float]
    seed: int
    given: Ints | None = None
    dealer: Dealer = stratified_parts


def dealt(
    dataset: Dataset, deal: Deal, duplicates: Duplicates, notes: Notes, bound: Pairs | None = None
) -> Ints:
    """The part of each image. Copies and the pairs `bound` stay together, whatever the shares."""
    table = _Table(dataset, deal, [*(link[:2] for link in duplicates.links), *(bound or [])])
    related = [tie[:2] for tie in ties(dataset, duplicates)]
    for limit in table.size_limits():
        groups, parts = table.attempt(related, limit)
        if not related or table.meets_shares(parts, roughly=limit == len(dataset)):
            break
    # Images of one view, such as a camera's, stay together if that costs nothing.
    views = [
        (rows[0], row)
        for rows in map(np.ndarray.tolist, members(duplicates.views))
        if len(rows) <= table.dues.max() / 2 and len(set(groups[rows].tolist())) > 1
        for row in rows[1:]
    ]
    if views:
        wider_groups, wider = table.attempt([*related, *views], limit)
        if table.meets_shares(wider) and table.classes_in(wider) >= table.classes_in(parts):
            groups, parts = wider_groups, wider
    notes.add_images(TOGETHER, dataset, table.new & (groups != np.arange(len(dataset))))
    parted = [
        second if table.new[second] else first
        for first, second in related
        if parts[first] != parts[second] and (table.new[first] or table.new[second])
    ]
    notes.add_images(PARTED, dataset, np.isin(np.arange(len(dataset)), parted))
    return parts


class _Table:
    """The images to deal, with what is the same in every attempt."""

    def __init__(self, dataset: Dataset, deal: Deal, bound: Pairs) -> None:
        self._dataset, self._deal, self._bound = dataset, deal, bound
        self._given = np.full(len(dataset), UNDEALT) if deal.given is None else deal.given
        self.new: Mask = self._given == UNDEALT
        shares = np.array(deal.shares) / sum(deal.shares)
        self.dues: Floats = self._sizes(self._given[~self.new]) + shares * self.new.sum()

    def _sizes(self, parts: Ints) -> Ints:
        count = len(self._deal.shares)
        return np.bincount(parts, minlength=count)[:count]

    def size_limits(self) -> Iterator[int]:
        """How large a group may be: first without limit, then ever smaller."""
        yield len(self._dataset)
        yield int(self.dues.max())
        limit = int(self.dues[self.dues > 0].min(initial=len(self._dataset)))
        while limit > 1:
            yield limit
            limit //= 2
        yield 1

    def attempt(self, related: Pairs, limit: int) -> tuple[Ints, Ints]:
        """The group and the part of each image. A video past the limit is cut into stretches."""
        groups, count = Groups(len(self._dataset)), len(self._dataset)
        sizes, homes = [1] * count, self._given.tolist()

        def join(pairs: Iterable[tuple[int, int]], most: int) -> None:
            for pair in pairs:
                first, second = map(groups.of, pair)
                settled = {homes[first], homes[second]} - {UNDEALT}
                size = sizes[first] + sizes[second]
                if first != second and size <= most and len(settled) < 2:
                    group = groups.join(first, second)
                    sizes[group], homes[group] = size, min(settled, default=UNDEALT)

        join(self._bound, count)
        join(related, limit)
        found = groups.to_array()
        parts = np.array(homes, dtype=np.int64)[found]
        if (free := parts == UNDEALT).any():
            shares, seed, _, dealer = self._deal
            parts[free] = dealer(self._dataset.select_images(free), shares, seed, found[free])
        return found, parts

    def meets_shares(self, parts: Ints, roughly: bool = False) -> bool:
        sizes, dues = self._sizes(parts), self.dues
        met = np.abs(sizes - dues) <= max(_SLACK * len(parts), 1)
        if roughly:
            met |= (sizes >= _LEAST_OF_DUE * dues) & (sizes <= _MOST_OF_DUE * dues)
        return bool((met & ((sizes > 0) | (dues < 1))).all())

    def classes_in(self, parts: Ints) -> set[tuple[int, int]]:
        """Each part with each class that it has."""
        dataset = self._dataset
        return set(zip(parts[dataset.image_ids].tolist(), dataset.category_ids.tolist()))
