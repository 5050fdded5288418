"""Assigning images to parts, with related ones in the same part where the shares allow it.

A part is a split or a fold, by its index in the list of shares.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from annot.arrays import Floats, Ints, Mask
from annot.duplicates.groups import Groups, group_members
from annot.duplicates.related import find_related_pairs
from annot.duplicates.search import Duplicates
from annot.notes import Note, Notes
from annot.prepare.stratify import assign_stratified
from annot.schema.dataset import Dataset

KEPT_TOGETHER = Note("kept-together", "image", "kept with a copy of it, or with its group", "info")
SEPARATED = Note(
    "related-parted",
    "image",
    "separated from a neighbouring frame or another piece of its photograph to meet the shares, "
    "so scores may be too high",
)
UNASSIGNED = -1
# To keep every group whole, a part may get between these multiples of its target size.
_MIN_TARGET_RATIO = 0.5
_MAX_TARGET_RATIO = 2.5
# Otherwise it meets its target to within this share of all images, or to within one image.
_SIZE_TOLERANCE = 0.03

Strategy = Callable[[Dataset, Sequence[float], int, Ints], Ints]
"""From a dataset, the shares, a seed and the group of each image, to the part of each image."""
Pairs = list[tuple[int, int]]


class SplitPlan(NamedTuple):
    """`existing` has the part of each image that keeps its own, and `UNASSIGNED` for the others.

    The shares are of those others. A part past the end of `shares` only gets the images that are
    related to its own.
    """

    shares: Sequence[float]
    seed: int
    existing: Ints | None = None
    strategy: Strategy = assign_stratified


def assign_splits(
    dataset: Dataset,
    plan: SplitPlan,
    duplicates: Duplicates,
    notes: Notes,
    inseparable: Sequence[tuple[int, int]] = (),
) -> Ints:
    """The part of each image. Copies and `inseparable` pairs stay together, whatever the shares."""
    copies = [link[:2] for link in duplicates.copy_pairs]
    related = [tie[:2] for tie in find_related_pairs(dataset, duplicates)]
    assigner = _Assigner(dataset, plan, [*copies, *inseparable])
    for max_group_size in assigner.group_size_limits():
        groups, parts = assigner.assign(related, max_group_size)
        if not related or assigner.meets_shares(parts, roughly=max_group_size == len(dataset)):
            break

    # Images of one view, such as a fixed camera's, stay together if that costs nothing.
    if same_view := _same_view_pairs(
        duplicates.view_groups, groups, assigner.target_sizes.max() / 2
    ):
        view_groups, view_parts = assigner.assign([*related, *same_view], max_group_size)
        if assigner.meets_shares(view_parts) and assigner.keeps_classes(parts, view_parts):
            groups, parts = view_groups, view_parts

    is_new = assigner.is_new
    notes.add_images(KEPT_TOGETHER, dataset, is_new & (groups != np.arange(len(dataset))))
    notes.add_images(SEPARATED, dataset, _separated_images(related, parts, is_new))
    return parts


def _same_view_pairs(views: Ints, groups: Ints, max_images: float) -> Pairs:
    """Pairs that would join each view of up to `max_images` that is not one group already."""
    pairs: Pairs = []
    for rows in group_members(views):
        if len(rows) <= max_images and len(set(groups[rows].tolist())) > 1:
            first, *others = rows.tolist()
            pairs += [(first, other) for other in others]
    return pairs


def _separated_images(related: Pairs, parts: Ints, is_new: Mask) -> Mask:
    """Of each related pair that ended in two parts, one image that was assigned now."""
    separated = np.zeros(len(parts), bool)
    for first, second in related:
        if parts[first] != parts[second]:
            separated[second if is_new[second] else first] = True
    return separated & is_new


class _Assigner:
    """Tries assignments of one dataset, with groups of different sizes."""

    def __init__(self, dataset: Dataset, plan: SplitPlan, inseparable: Pairs) -> None:
        self._dataset = dataset
        self._plan = plan
        self._inseparable = inseparable
        self._existing = (
            np.full(len(dataset), UNASSIGNED) if plan.existing is None else plan.existing
        )
        self.is_new: Mask = self._existing == UNASSIGNED
        shares = np.array(plan.shares) / sum(plan.shares)
        existing_sizes = self._part_sizes(self._existing[~self.is_new])
        self.target_sizes: Floats = existing_sizes + shares * self.is_new.sum()

    def _part_sizes(self, parts: Ints) -> Ints:
        count = len(self._plan.shares)
        return np.bincount(parts, minlength=count)[:count]

    def group_size_limits(self) -> Iterator[int]:
        """No limit, then the size of the largest part, that of the smallest, and halves of that."""
        targets = self.target_sizes
        yield len(self._dataset)
        yield int(targets.max())
        limit = int(targets[targets > 0].min(initial=len(self._dataset)))
        while limit > 1:
            yield limit
            limit //= 2
        yield 1

    def assign(self, related: Pairs, max_group_size: int) -> tuple[Ints, Ints]:
        """The group and the part of each image."""
        groups, parts = self._form_groups(related, max_group_size)
        if (unassigned := parts == UNASSIGNED).any():
            plan = self._plan
            images = self._dataset.select_images(unassigned)
            parts[unassigned] = plan.strategy(images, plan.shares, plan.seed, groups[unassigned])
        return groups, parts

    def _form_groups(self, related: Pairs, max_group_size: int) -> tuple[Ints, Ints]:
        """The group of each image, and the part that its group has already, if any.

        Joining stops at the size limit, so a long video is cut into stretches.
        """
        count = len(self._dataset)
        groups = Groups(count)
        group_sizes = [1] * count
        group_parts = self._existing.tolist()
        for pairs, max_size in ((self._inseparable, count), (related, max_group_size)):
            for pair in pairs:
                first, second = map(groups.of, pair)
                existing_parts = {group_parts[first], group_parts[second]} - {UNASSIGNED}
                size = group_sizes[first] + group_sizes[second]
                if first != second and size <= max_size and len(existing_parts) < 2:
                    joined = groups.join(first, second)
                    group_sizes[joined] = size
                    group_parts[joined] = min(existing_parts, default=UNASSIGNED)
        image_groups = groups.to_array()
        return image_groups, np.array(group_parts, dtype=np.int64)[image_groups]

    def meets_shares(self, parts: Ints, roughly: bool = False) -> bool:
        sizes = self._part_sizes(parts)
        targets = self.target_sizes
        close = np.abs(sizes - targets) <= max(_SIZE_TOLERANCE * len(parts), 1)
        if roughly:
            close |= (sizes >= _MIN_TARGET_RATIO * targets) & (sizes <= _MAX_TARGET_RATIO * targets)
        left_empty = (sizes == 0) & (targets >= 1)
        return bool(close.all() and not left_empty.any())

    def keeps_classes(self, before: Ints, after: Ints) -> bool:
        """Whether each part still has every class that it had."""
        image_ids = self._dataset.image_ids
        classes = self._dataset.category_ids.tolist()
        had, has = (set(zip(parts[image_ids].tolist(), classes)) for parts in (before, after))
        return had <= has
