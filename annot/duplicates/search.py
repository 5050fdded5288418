"""The whole search for copies, which ends by joining the confirmed pairs into groups."""

from collections.abc import Sequence
from functools import cached_property
from itertools import product
from typing import Self

import numpy as np

from annot.arrays import Ints
from annot.duplicates.candidates import Candidate, find_candidates
from annot.duplicates.confirmation import are_distinct, pixels_differ
from annot.duplicates.groups import Groups, connected_components
from annot.duplicates.image_set import CopyPair, ImageLabels, ImageSet
from annot.duplicates.thumbnails import MAX_COPY_DISTANCE, SimilarPairs, find_similar_pairs
from annot.duplicates.transforms import IDENTITY
from annot.runtime.parallel import in_threads
from annot.runtime.progress import track
from annot.schema.dataset import Dataset

# A blank image is like every other blank one, so a thumbnail needs this standard deviation.
_MIN_THUMBNAIL_STD = 3.0
# A pair with different labels is also compared with this many known copies of each of its images.
_CROSS_CHECKS = 2
_MAX_THREADS = 8


class Duplicates:
    """The copies among some images. These are decoded at once, and compared when first asked for."""

    def __init__(self, files: Sequence[str | None], labels: ImageLabels | None = None) -> None:
        self.images = ImageSet(files, ImageLabels.empty(len(files)) if labels is None else labels)

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        return cls(dataset.images["file"].to_pylist(), ImageLabels.of(dataset))

    @property
    def decode_errors(self) -> dict[int, str]:
        """For each image that could not be decoded, why not."""
        return self.images.decode_errors

    @cached_property
    def copy_pairs(self) -> list[CopyPair]:
        """The confirmed pairs that hold the groups together, in the order of their copies."""
        return sorted(self._grouping.confirmed, key=lambda pair: pair.copy)

    @cached_property
    def groups(self) -> Ints:
        """For each image, the first image of its group of copies."""
        return self._grouping.groups.to_array()

    @property
    def near_copies(self) -> list[CopyPair]:
        """Pairs that differ only in a detail, other than the frames of a fixed camera."""
        return self._grouping.near_copies

    @cached_property
    def view_groups(self) -> Ints:
        """For each image, the first of those whose thumbnails look the same, copies or not."""
        firsts, seconds, distances = self._similar
        close = distances <= MAX_COPY_DISTANCE
        return connected_components(len(self.images), firsts[close], seconds[close])

    @cached_property
    def _similar(self) -> SimilarPairs:
        thumbnails = self.images.thumbnails
        distinct_files = sorted(set(self.images.first_identical.values()))
        not_blank = [row for row in distinct_files if thumbnails[row].std() >= _MIN_THUMBNAIL_STD]
        rows = np.array(not_blank, dtype=np.int64)
        firsts, seconds, distances = find_similar_pairs(thumbnails[rows])
        return SimilarPairs(rows[firsts], rows[seconds], distances)

    @cached_property
    def _grouping(self) -> _Grouping:
        grouping = _Grouping(self.images)
        grouping.confirm(sorted(find_candidates(self.images, self._similar)))
        return grouping


class _Grouping:
    """Groups of copies. They start as the identical files, and grow by each pair that is confirmed."""

    def __init__(self, images: ImageSet) -> None:
        self._images = images
        self._known_copies: dict[int, list[int]] = {}
        self.groups = Groups(len(images))
        self.confirmed: list[CopyPair] = []
        self.near_copies: list[CopyPair] = []
        for row, first in images.first_identical.items():
            if first != row:
                self.groups.join(first, row)
                self.confirmed.append(CopyPair(first, row, IDENTITY, identical=True))

    def confirm(self, candidates: list[Candidate]) -> None:
        """Compare each pair closely, unless earlier pairs have put both images in one group."""

        def compare(candidate: Candidate) -> tuple[Candidate, bool]:
            return candidate, pixels_differ(self._images, candidate.pair)

        pending = filter(self._spans_two_groups, track(candidates, "Comparing images"))
        for candidate, differ in in_threads(compare, pending, _MAX_THREADS):
            if not self._spans_two_groups(candidate):  # the threads run ahead
                continue
            if not differ and candidate.labels_differ:
                differ = self._known_copies_differ(candidate.pair)
            if not differ:
                self._join(candidate.pair)
            elif not candidate.from_fixed_camera:
                self.near_copies.append(candidate.pair)

    def _spans_two_groups(self, candidate: Candidate) -> bool:
        return self.groups.of(candidate.pair.first) != self.groups.of(candidate.pair.copy)

    def _known_copies_differ(self, pair: CopyPair) -> bool:
        """A poor copy can pass for either of two frames, and must not make them one."""
        firsts = [pair.first, *self._known_copies.get(pair.first, [])[:_CROSS_CHECKS]]
        seconds = [pair.copy, *self._known_copies.get(pair.copy, [])[:_CROSS_CHECKS]]
        return any(
            are_distinct(self._images, first, second)
            for first, second in product(firsts, seconds)
            if (first, second) != (pair.first, pair.copy)
        )

    def _join(self, pair: CopyPair) -> None:
        self.groups.join(pair.first, pair.copy)
        self._known_copies.setdefault(pair.first, []).append(pair.copy)
        self._known_copies.setdefault(pair.copy, []).append(pair.first)
        self.confirmed.append(pair)
