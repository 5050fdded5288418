"""Finding the boxes that overlap, and matching them one to one, for all images at once."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from annot.arrays import Floats, Ints, Mask, concatenated_ranges, is_first_occurrence
from annot.runtime.parallel import in_threads
from annot.schema.box_formats import DECIMAL_ROUNDING, BoxFormat, box_areas, box_iou, same_box
from annot.schema.dataset import Dataset

MATCH_IOU = 0.5
"""The IoU from which two boxes are of the same object."""
BACKGROUND_IOU = 0.1
"""The IoU below which two boxes have nothing to do with each other."""
# Work is done in chunks, which keeps it in the cache and its memory small.
_PAIRS_PER_CHUNK = 100_000
_BOXES_PER_CHUNK = 30_000
# Added to xyxy, this gives a box without area enough of one to overlap a rounded copy of itself.
_PADDING = 5 * DECIMAL_ROUNDING * np.array([-1, -1, 1, 1])
_EPSILON = 1e-12


class Boxes(NamedTuple):
    xyxy: Floats
    images: Ints
    classes: Ints

    @classmethod
    def of(cls, dataset: Dataset) -> Boxes:
        return cls(dataset.boxes(BoxFormat.XYXY), dataset.image_ids, dataset.category_ids)

    def only(self, rows: Ints | slice) -> Boxes:
        # Indexed through the transpose, because the corners are stored column by column.
        return Boxes(self.xyxy.T[:, rows].T, self.images[rows], self.classes[rows])


class Overlaps(NamedTuple):
    """Pairs of boxes, as their rows in two sets of boxes, with their IoU. Sorted by `first`."""

    first: Ints
    second: Ints
    ious: Floats

    def only(self, rows: Mask | Ints) -> Overlaps:
        return Overlaps(self.first[rows], self.second[rows], self.ious[rows])

    def best_per_first(self, among: Mask) -> Ints:
        """For each box of the first set, its pair with the highest IoU. A tie goes to the earlier."""
        rows = np.flatnonzero(among)
        starts = np.flatnonzero(np.diff(self.first[rows], prepend=-1))
        highest = np.maximum.reduceat(self.ious[rows], starts)
        rows = rows[self.ious[rows] == highest.repeat(np.diff(starts, append=len(rows)))]
        return np.asarray(rows[np.diff(self.first[rows], prepend=-1) != 0])

    def match_greedily(self, ranked: Ints) -> Ints:
        """The pairs that are kept if each is taken in this order, unless one of its boxes is used."""
        first, second = self.first[ranked], self.second[ranked]
        first_used = np.zeros(first.max(initial=0) + 1, bool)
        second_used = np.zeros(second.max(initial=0) + 1, bool)
        matches = [ranked[:0]]
        # Each round takes every pair that ranks highest for both of its boxes.
        while len(ranked):
            best = is_first_occurrence(first) & is_first_occurrence(second)
            matches.append(ranked[best])
            first_used[first[best]] = second_used[second[best]] = True
            left = ~first_used[first] & ~second_used[second]
            ranked, first, second = ranked[left], first[left], second[left]
        return np.sort(np.concatenate(matches))


def find_overlaps(first: Boxes, second: Boxes, crowd: Mask | None = None) -> Overlaps:
    """The pairs within an image from `BACKGROUND_IOU` up. `second` must be in image order.

    `crowd` marks boxes of `second`. As in COCO, a box's IoU with one of those is the share of the
    box that lies inside it.
    """
    per_image = np.bincount(second.images, minlength=first.images.max(initial=0) + 1)
    # For each box of `first`, the range of the boxes of `second` that are on its image.
    starts = (per_image.cumsum() - per_image)[first.images]
    counts = per_image[first.images]
    ax1, ay1, ax2, ay2 = first.xyxy.T
    bx1, by1, bx2, by2 = second.xyxy.T
    first_areas, second_areas = box_areas(first.xyxy), box_areas(second.xyxy)

    def in_chunk(rows: Ints) -> Overlaps:
        a, b = rows.repeat(counts[rows]), concatenated_ranges(starts[rows], counts[rows])
        widths = np.minimum(ax2[a], bx2[b]) - np.maximum(ax1[a], bx1[b])
        overlap_in_x = np.flatnonzero(widths > 0)
        a, b = a[overlap_in_x], b[overlap_in_x]
        heights = np.minimum(ay2[a], by2[b]) - np.maximum(ay1[a], by1[b])
        intersection = widths[overlap_in_x] * heights.clip(min=0)
        only_in_second = second_areas[b] - intersection
        if crowd is not None:
            only_in_second = np.where(crowd[b], 0, only_in_second)
        ious = intersection / np.maximum(first_areas[a] + only_in_second, _EPSILON)
        return Overlaps(a, b, ious).only(np.flatnonzero(ious >= BACKGROUND_IOU))

    cuts = np.flatnonzero(np.diff(counts.cumsum() // _PAIRS_PER_CHUNK)) + 1
    chunks = in_threads(in_chunk, np.split(np.arange(len(counts)), cuts))
    return Overlaps(*map(np.concatenate, zip(*chunks)))


def dataset_overlaps(first: Dataset, second: Dataset) -> Overlaps:
    """For two datasets with the same images."""
    return find_overlaps(Boxes.of(first), Boxes.of(second), second.has("crowd"))


def same_objects(first: Boxes, second: Boxes) -> Overlaps:
    """The boxes of two labellings that are one object: of one class first, then the closest.

    The boxes of an image must follow each other in `first`, and `second` be in image order.
    """
    image_starts = np.flatnonzero(np.diff(first.images, prepend=-1))
    cuts = image_starts[np.flatnonzero(np.diff(image_starts // _BOXES_PER_CHUNK)) + 1].tolist()

    def in_chunk(bounds: tuple[int, int]) -> Overlaps:
        start, stop = bounds
        chunk = first.only(slice(start, stop))
        # Both sets number the chunk's images from 0.
        images, renumbered = np.unique(chunk.images, return_inverse=True)
        low, high = np.searchsorted(second.images, [images, images + 1])
        rows = concatenated_ranges(low, high - low)
        others = second.only(rows)._replace(images=np.arange(len(images)).repeat(high - low))
        matches = _match_boxes(chunk._replace(images=renumbered), others)
        return Overlaps(matches.first + start, rows[matches.second], matches.ious)

    chunks = in_threads(in_chunk, pairwise([0, *cuts, len(first.images)]))
    return Overlaps(*map(np.concatenate, zip(*chunks)))


def _match_boxes(first: Boxes, second: Boxes) -> Overlaps:
    pairs = find_overlaps(
        first._replace(xyxy=first.xyxy + _PADDING), second._replace(xyxy=second.xyxy + _PADDING)
    )
    a, b = first.only(pairs.first).xyxy, second.only(pairs.second).xyxy
    ious = np.where(same_box(a, b, DECIMAL_ROUNDING), 1, box_iou(a, b))
    pairs = pairs._replace(ious=ious).only(ious >= MATCH_IOU)
    relabelled = first.classes[pairs.first] != second.classes[pairs.second]
    return pairs.only(pairs.match_greedily(np.lexsort((-pairs.ious, relabelled))))
