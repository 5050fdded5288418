"""Turning pairs of rows into groups."""

from collections.abc import Iterator

import numpy as np

from annot.arrays import Ints


def connected_components(count: int, firsts: Ints, seconds: Ints) -> Ints:
    """For each of `count` rows, the lowest row that a chain of these pairs leads to."""
    groups = np.arange(count)
    while (apart := groups[firsts] != groups[seconds]).any():
        firsts, seconds = firsts[apart], seconds[apart]
        # Point the higher group of each pair at the lower, then follow the pointers to their ends.
        ends = groups[firsts], groups[seconds]
        np.minimum.at(groups, np.maximum(*ends), np.minimum(*ends))
        while not np.array_equal(groups[groups], groups):
            groups = groups[groups]
    return groups


def group_members(groups: Ints) -> Iterator[Ints]:
    """The rows of each group that has more than one."""
    rows = np.flatnonzero(np.bincount(groups)[groups] > 1)
    if len(rows):
        rows = rows[groups[rows].argsort(kind="stable")]
        yield from np.split(rows, np.flatnonzero(np.diff(groups[rows])) + 1)


class Groups:
    """Union-find: rows that are joined one pair at a time. A group is known by its lowest row."""

    def __init__(self, count: int) -> None:
        self._parents = list(range(count))

    def of(self, row: int) -> int:
        parents = self._parents
        while parents[row] != row:
            parents[row] = parents[parents[row]]
            row = parents[row]
        return row

    def join(self, first: int, second: int) -> int:
        """The group that now holds both."""
        low, high = sorted((self.of(first), self.of(second)))
        self._parents[high] = low
        return low

    def to_array(self) -> Ints:
        return np.array([self.of(row) for row in range(len(self._parents))], dtype=np.int64)
