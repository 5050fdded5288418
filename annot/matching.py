"""Finding the boxes that overlap, and pairing them off, for all images at once."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from annot.arrays import Floats, Ints, Mask, firsts, spans
from annot.runtime.parallel import in_threads
from annot.schema.box_formats import DECIMAL_ROUNDING, BoxFormat, box_areas, box_iou, same_box
from annot.schema.dataset import Dataset

MATCH_IOU = 0.5
BACKGROUND_IOU = 0.1
# Work is done in pieces of this size, which keeps it in the cache and its memory small.
_PAIRS, _BOXES = 100_000, 30_000


class Boxes(NamedTuple):
    xyxy: Floats
    images: Ints
    classes: Ints

    @classmethod
    def of(cls, dataset: Dataset) -> "Boxes":
        return cls(dataset.boxes(BoxFormat.XYXY), dataset.image_ids, dataset.category_ids)

    def only(self, rows: Ints | slice) -> "Boxes":
        return Boxes(self.xyxy.T[:, rows].T, self.images[rows], self.classes[rows])


class Overlaps(NamedTuple):
    """Pairs of rows from two sides and their IoU, in the order of `mine`."""

    mine: Ints
    theirs: Ints
    ious: Floats

    def only(self, rows: Mask | Ints) -> "Overlaps":
        return Overlaps(self.mine[rows], self.theirs[rows], self.ious[rows])

    def best_of_mine(self, among: Mask) -> Ints:
        """For each of my boxes, the first of these pairs with its highest IoU."""
        rows = np.flatnonzero(among)
        starts = np.flatnonzero(np.diff(self.mine[rows], prepend=-1))
        highest = np.maximum.reduceat(self.ious[rows], starts)
        rows = rows[self.ious[rows] == highest.repeat(np.diff(starts, append=len(rows)))]
        return np.asarray(rows[np.diff(self.mine[rows], prepend=-1) != 0])

    def greedy(self, ranked: Ints) -> Ints:
        """The pairs that win if they choose in this order, and no box is in two."""
        mine, theirs = self.mine[ranked], self.theirs[ranked]
        taken = [np.zeros(side.max(initial=0) + 1, bool) for side in (mine, theirs)]
        won = [ranked[:0]]
        while len(ranked):  # each round, every pair that is the first of both its boxes
            first = firsts(mine) & firsts(theirs)
            won.append(ranked[first])
            taken[0][mine[first]] = taken[1][theirs[first]] = True
            left = ~taken[0][mine] & ~taken[1][theirs]
            ranked, mine, theirs = ranked[left], mine[left], theirs[left]
        return np.sort(np.concatenate(won))


def overlaps(mine: Boxes, theirs: Boxes, crowd: Mask | None = None) -> Overlaps:
    """The pairs within an image from `BACKGROUND_IOU` up. `theirs` must be in image order.

    As in COCO, what counts against one of their `crowd` boxes is the share of mine that is in it.
    """
    owned = np.bincount(theirs.images, minlength=mine.images.max(initial=0) + 1)
    starts, counts = (owned.cumsum() - owned)[mine.images], owned[mine.images]
    (ax1, ay1, ax2, ay2), (bx1, by1, bx2, by2) = mine.xyxy.T, theirs.xyxy.T
    my_areas, their_areas = box_areas(mine.xyxy), box_areas(theirs.xyxy)

    def among(rows: Ints) -> tuple[Ints, Ints, Floats]:
        a, b = rows.repeat(counts[rows]), spans(starts[rows], counts[rows])
        widths = np.minimum(ax2[a], bx2[b]) - np.maximum(ax1[a], bx1[b])
        across = np.flatnonzero(widths > 0)
        a, b = a[across], b[across]
        shared = widths[across] * (np.minimum(ay2[a], by2[b]) - np.maximum(ay1[a], by1[b])).clip(
            min=0
        )
        beyond = their_areas[b] - shared
        union = my_areas[a] + (beyond if crowd is None else np.where(crowd[b], 0, beyond))
        ious = shared / np.maximum(union, 1e-12)
        keep = np.flatnonzero(ious >= BACKGROUND_IOU)
        return a[keep], b[keep], ious[keep]

    cuts = np.flatnonzero(np.diff(counts.cumsum() // _PAIRS)) + 1
    found = in_threads(among, np.split(np.arange(len(counts)), cuts))
    return Overlaps(*map(np.concatenate, zip(*found)))


def dataset_overlaps(mine: Dataset, theirs: Dataset) -> Overlaps:
    """For two datasets with the same images."""
    return overlaps(Boxes.of(mine), Boxes.of(theirs), theirs.has("crowd"))


def same_objects(first: Boxes, second: Boxes) -> Overlaps:
    """The boxes of two labellings that are one object: of one class first, then the closest.

    The boxes of an image must follow each other in `first`, and `second` be in image order.
    """
    starts = np.flatnonzero(np.diff(first.images, prepend=-1))
    cuts = starts[np.flatnonzero(np.diff(starts // _BOXES)) + 1].tolist()

    def part(span: tuple[int, int]) -> tuple[Ints, Ints, Floats]:
        own = first.only(slice(*span))
        images, numbers = np.unique(own.images, return_inverse=True)
        low, high = np.searchsorted(second.images, [images, images + 1])
        rows = spans(low, high - low)
        other = second.only(rows)._replace(images=np.arange(len(images)).repeat(high - low))
        mine, theirs, ious = _same_objects(own._replace(images=numbers), other)
        return mine + span[0], rows[theirs], ious

    found = in_threads(part, pairwise([0, *cuts, len(first.images)]))
    return Overlaps(*map(np.concatenate, zip(*found)))


def _same_objects(first: Boxes, second: Boxes) -> Overlaps:
    # Widened, boxes without area overlap too.
    margin = 5 * DECIMAL_ROUNDING * np.array([-1, -1, 1, 1])
    wide = [side._replace(xyxy=side.xyxy + margin) for side in (first, second)]
    mine, theirs, _ = overlaps(wide[0], wide[1])
    a, b = first.only(mine).xyxy, second.only(theirs).xyxy
    ious = np.where(same_box(a, b, DECIMAL_ROUNDING), 1, box_iou(a, b))
    pairs = Overlaps(mine, theirs, ious).only(ious >= MATCH_IOU)
    relabelled = first.classes[pairs.mine] != second.classes[pairs.theirs]
    return pairs.only(pairs.greedy(np.lexsort((-pairs.ious, relabelled))))
