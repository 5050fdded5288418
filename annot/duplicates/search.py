"""Which of a dataset's images are copies of one another: the same photograph.

Each image is decoded to a thumbnail, and like thumbnails make up a scene. Only the likeliest pairs
of a scene are decoded again and compared closely.
"""

import hashlib
import io
from collections import deque
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, combinations, product
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from annot.arrays import Floats, Ints
from annot.duplicates import closeup, thumbnails
from annot.duplicates.groups import Groups, connected, members
from annot.duplicates.scenes import Detail, Scene, detail
from annot.duplicates.thumbnails import SIDE
from annot.images.decoding import ImageError, load_upright
from annot.runtime.parallel import batched, in_threads
from annot.runtime.progress import track
from annot.schema.box_formats import BoxFormat
from annot.schema.dataset import Dataset

# A blank image is like every other blank one, so a thumbnail needs this standard deviation.
_LEAST_CONTRAST = 3.0
# In a scene of up to so many images, every pair is tried.
_FEW = 3
# A pair with different labels is also compared with so many known copies of each of its images.
_CROSS_CHECKS = 2


class Link(NamedTuple):
    """Image `copy` is image `first` under `turn`."""

    first: int
    copy: int
    turn: int
    identical: bool = False


class Labels(NamedTuple):
    """Image i has the boxes from `offsets[i]` up to `offsets[i + 1]`."""

    xyxy_normalized: Floats
    classes: Ints
    offsets: Ints

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        boxes = np.nan_to_num(dataset.boxes(BoxFormat.XYXY) / np.tile(dataset.frames_wh, 2))
        return cls(boxes, dataset.category_ids, dataset.offsets)

    def on(self, image: int) -> tuple[Floats, Ints]:
        rows = slice(*self.offsets[image : image + 2])
        return self.xyxy_normalized[rows], self.classes[rows]


class _Candidate(NamedTuple):
    """In order of how likely each is a copy. `disputed` says that the labels differ."""

    disputed: bool
    distance: float
    link: Link
    fixed_camera: bool


class _Found(NamedTuple):
    links: list[Link]
    groups: Ints
    near_copies: list[Link]


class Duplicates:
    """`faults` says why an image could not be decoded. Its thumbnail is black."""

    def __init__(self, files: Sequence[str | None], labels: Labels | None = None) -> None:
        self._files = files
        self.labels = labels or Labels(
            np.zeros((0, 4)), np.zeros(0, np.int64), np.zeros(len(files) + 1, np.int64)
        )
        self.thumbnails = np.zeros((len(files), SIDE, SIDE), np.uint8)
        self._digests: dict[int, bytes] = {}
        self.faults: dict[int, str] = {}
        rows = [row for row, file in enumerate(files) if file]
        batches = list(batched(rows, 32))
        deque(track(in_threads(self._decode, batches), "Reading images", len(batches)), maxlen=0)

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        return cls(dataset.images["file"].to_pylist(), Labels.of(dataset))

    def _decode(self, rows: list[int]) -> None:
        for row in rows:
            try:
                with open(str(self._files[row]), "rb") as file:
                    content = file.read()
                grey = load_upright(io.BytesIO(content), 3 * SIDE, mode="L")
            except (ImageError, OSError) as error:
                self.faults[row] = (
                    "is cut off" if "truncated" in str(error) else "is not a readable image"
                )
            else:
                self._digests[row] = hashlib.sha256(content).digest()
                self.thumbnails[row] = np.asarray(
                    grey.resize((SIDE, SIDE), Image.Resampling.BILINEAR)
                )

    @property
    def links(self) -> list[Link]:
        """Each copy once."""
        return self._found.links

    @property
    def groups(self) -> Ints:
        """For each image, the first image of its group of copies."""
        return self._found.groups

    @property
    def near_copies(self) -> list[Link]:
        """Pairs that differ only in a detail, other than the frames of a fixed camera."""
        return self._found.near_copies

    @cached_property
    def views(self) -> Ints:
        """For each image, the first of those that look the same from afar."""
        firsts, seconds, distances = self._similar
        close = distances <= thumbnails.MOST_RMS
        return connected(len(self._files), firsts[close], seconds[close])

    @cached_property
    def _originals(self) -> dict[int, int]:
        """For each image that was decoded, the first with the same bytes."""
        firsts: dict[bytes, int] = {}
        return {row: firsts.setdefault(key, row) for row, key in sorted(self._digests.items())}

    @cached_property
    def _similar(self) -> thumbnails.Similar:
        rows = np.array(sorted(set(self._originals.values())), dtype=np.int64)
        rows = rows[[self.thumbnails[row].std() >= _LEAST_CONTRAST for row in rows]]
        firsts, seconds, distances = thumbnails.similar(self.thumbnails[rows])
        return thumbnails.Similar(rows[firsts], rows[seconds], distances)

    @cached_property
    def _found(self) -> _Found:
        groups, near_copies = Groups(len(self._files)), []
        links = [
            Link(first, row, 0, True) for row, first in self._originals.items() if first != row
        ]
        for link in links:
            groups.join(link.first, link.copy)
        known_copies: dict[int, list[int]] = {}

        def is_open(candidate: _Candidate) -> bool:
            return groups.of(candidate.link.first) != groups.of(candidate.link.copy)

        wanted = filter(is_open, track(sorted(self._candidates()), "Comparing images"))
        for each, differ in in_threads(lambda each: (each, self._differ(each.link)), wanted, 8):
            if not is_open(each):  # the threads run ahead
                continue
            first, copy = pair = each.link[:2]
            if each.disputed and not differ:
                # A poor copy can pass for either of two frames, and must not make them one.
                sides = ([row, *known_copies.get(row, [])[:_CROSS_CHECKS]] for row in pair)
                differ = any(self._distinct(*other) for other in product(*sides) if other != pair)
            if not differ:
                groups.join(first, copy)
                known_copies.setdefault(first, []).append(copy)
                known_copies.setdefault(copy, []).append(first)
                links.append(each.link)
            elif not each.fixed_camera:
                near_copies.append(each.link)
        return _Found(sorted(links, key=lambda link: link.copy), groups.to_array(), near_copies)

    def _candidates(self) -> Iterator[_Candidate]:
        """The pairs to compare closely."""
        firsts, seconds, distances = self._similar
        scene_of = connected(len(self._files), firsts, seconds)
        # Each image's closest thumbnail is always tried: a chain of scenes has no one background.
        closest: dict[int, list[tuple[int, int]]] = {}
        least = np.full(len(scene_of), thumbnails.MOST_RMS)
        np.minimum.at(least, seconds, distances)
        best = np.flatnonzero(distances == least[seconds])
        best = best[np.unique(seconds[best], return_index=True)[1]]
        for pair in zip(firsts[best].tolist(), seconds[best].tolist()):
            closest.setdefault(int(scene_of[pair[0]]), []).append(pair)
        for rows in members(scene_of):
            if len(rows) <= _FEW:
                for link in self._plausible(list(combinations(rows.tolist(), 2))):
                    yield _Candidate(self._disputed(link), 0, link, fixed_camera=False)
            elif rows[0] in closest:
                yield from self._in_scene(rows, closest[rows[0]])

    def _in_scene(self, rows: Ints, pairs: list[tuple[int, int]]) -> Iterator[_Candidate]:
        listed = rows.tolist()
        turns = np.concatenate(
            [
                thumbnails.best_turns(self.thumbnails[batch], self.thumbnails[rows[:1]])
                for batch in batched(listed, 5000)
            ]
        )
        batches = in_threads(self._details, batched(zip(listed, turns.tolist()), 32))
        scene = Scene(list(chain.from_iterable(batches)))
        labels = list(map(self._turned_labels, listed, turns.tolist()))
        keys = np.array([_label_key(*each) for each in labels])
        nearest = ((listed[first], listed[second]) for first, second in scene.pairs(keys))
        links = self._plausible(sorted({(min(pair), max(pair)) for pair in chain(pairs, nearest)}))
        if not links:
            return
        fixed_camera = scene.find_witnesses(
            lambda first, second: self._distinct(listed[first], listed[second])
        )
        places = {row: at for at, row in enumerate(listed)}
        for link in links:
            first, copy = places[link.first], places[link.copy]
            boxes = np.vstack([labels[first][0], labels[copy][0]])
            if not scene.separate_exposures(first, copy, boxes):
                distance = scene.distance(first, copy)
                yield _Candidate(self._disputed(link), distance, link, fixed_camera)

    def _details(self, rows_and_turns: list[tuple[int, int]]) -> list[Detail]:
        return [detail(str(self._files[row]), turn) for row, turn in rows_and_turns]

    def _turned_labels(self, row: int, turn: int) -> tuple[Floats, Ints]:
        boxes, classes = self.labels.on(row)
        return thumbnails.turned_boxes(boxes, np.full(len(boxes), turn)), classes

    def _plausible(self, pairs: list[tuple[int, int]]) -> list[Link]:
        """The pairs whose thumbnails could be those of copies, each with its turn."""
        links = []
        for batch in batched(pairs, 2000):
            firsts, seconds = self.thumbnails[np.array(batch).T]
            turns = thumbnails.best_turns(firsts, seconds)
            close = thumbnails.could_be_copies(firsts, seconds, turns)
            links += [Link(*batch[at], int(turns[at])) for at in np.flatnonzero(close)]
        return links

    def _photos(self, link: Link) -> tuple[closeup.Photo, closeup.Photo]:
        first, copy = (closeup.Photo(str(self._files[r]), *self.labels.on(r)) for r in link[:2])
        return first, copy

    def _disputed(self, link: Link) -> bool:
        return len(closeup.disputed_boxes(*self._photos(link), link.turn)) > 0

    def _distinct(self, first: int, second: int) -> bool:
        links = self._plausible([(first, second)])
        return not links or self._differ(links[0])

    def _differ(self, link: Link) -> bool:
        return closeup.differ(*self._photos(link), link.turn)


def _label_key(xyxy_normalized: Floats, classes: Ints) -> float:
    """A number that is the same for the same labels, and seldom for others."""
    return float((xyxy_normalized @ np.sqrt([2, 3, 5, 7]) + np.pi * (1 + classes)).sum())
