"""Images that belong together without being copies. A model that saw one has half seen the others."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from annot.duplicates.search import Duplicates, Labels
from annot.duplicates.thumbnails import standardized, turned_boxes
from annot.files.names import split_suffix
from annot.runtime.parallel import batched
from annot.schema.dataset import Dataset

_ROBOFLOW = re.compile(r"(_(jpe?g|png|bmp|webp|tiff?))?\.rf\.[0-9a-z]{20,32}$", re.IGNORECASE)
_TILE = re.compile(r"_x\d+_y\d+$")
_LAST_NUMBER = re.compile(r"(.*?)(\d+)(\D*)", re.DOTALL)
# Neighbouring frames' thumbnails are at most this far apart, in standard deviations of the image.
_FRAME_RMS = 0.4
# Objects jump about in a series of separate photographs, and stay put now and then by chance.
# A series is a video if they stay put in this share of its steps between like images.
_STEADY_STEPS = 0.3

TILES, VERSIONS = OF_ONE_PHOTO = "are tiles of one photograph", "are versions of one photograph"


class Tie(NamedTuple):
    """Two rows, and what they are to each other."""

    first: int
    second: int
    relation: str


def tile_name(stem: str, x: int, y: int) -> str:
    """Every format keeps names, so this is how a tile is known later."""
    return f"{stem}_x{x}_y{y}"


def origin(path: str) -> str:
    """The name of the photograph that a tile or one of Roboflow's versions was made from."""
    stem = split_suffix(path)[0]
    while (shorter := _TILE.sub("", _ROBOFLOW.sub("", stem))) != stem:
        stem = shorter
    return stem


def ties(dataset: Dataset, duplicates: Duplicates) -> list[Tie]:
    """The firmest first. A chain of them joins each group."""
    paths = dataset.images["path"].to_pylist()
    origins = list(map(origin, paths))
    edited = (
        Tie(first, copy, "are nearly the same")
        for first, copy, turn, _ in duplicates.near_copies
        if _stay_put(duplicates.labels, first, copy, turn) is not False
    )
    splits = dataset.images["split"].to_pylist()
    return [*_of_one_photo(paths, origins, splits), *edited, *_frames(origins, duplicates)]


def _of_one_photo(
    paths: Sequence[str], origins: Sequence[str], splits: Sequence[str | None]
) -> Iterator[Tie]:
    stems = [split_suffix(path)[0] for path in paths]
    derived = {name for name, stem in zip(origins, stems) if name != stem}
    # Where splits number their photographs apart, one name stands for several.
    uses = Counter(stem for stem, _ in set(zip(stems, splits)))
    reused = {name for name, stem in zip(origins, stems) if uses[stem] > 1}
    firsts: dict[tuple[str, str | None], int] = {}
    for row, name in enumerate(origins):
        if name in derived:
            first = firsts.setdefault((name, splits[row] if name in reused else None), row)
            if first != row:
                versions = _ROBOFLOW.search(stems[row]) or _ROBOFLOW.search(stems[first])
                yield Tie(first, row, VERSIONS if versions else TILES)


def _frames(origins: Sequence[str], duplicates: Duplicates) -> Iterator[Tie]:
    """Images that follow each other by the numbers in their names, and show nearly the same."""
    series: dict[tuple[str, ...], list[tuple[int, int]]] = {}
    for row, name in enumerate(origins):
        folder, base = posixpath.split(name)
        if found := _LAST_NUMBER.fullmatch(base):
            series.setdefault((folder, found[1], found[3]), []).append((int(found[2]), row))
    for numbered in series.values():
        steps = [
            (a, b) for (before, a), (after, b) in pairwise(sorted(numbered)) if before != after
        ]
        steps = list(_looking_alike(steps, duplicates.thumbnails))
        verdicts = Counter(_stay_put(duplicates.labels, *step) for step in steps)
        if verdicts[True] >= _STEADY_STEPS * (verdicts[True] + verdicts[False]):
            yield from (Tie(*step, "are neighbouring frames") for step in steps)


def _looking_alike(
    pairs: list[tuple[int, int]], thumbnails: np.ndarray
) -> Iterator[tuple[int, int]]:
    for batch in batched(pairs, 2000):
        firsts, seconds = map(standardized, thumbnails[np.array(batch).T])
        close = (firsts - seconds).std(axis=(1, 2)) <= _FRAME_RMS
        shown = np.minimum(firsts.std(axis=(1, 2)), seconds.std(axis=(1, 2))) > 0.5
        yield from (batch[at] for at in np.flatnonzero(close & shown))


def _stay_put(labels: Labels, first: int, second: int, turn: int = 0) -> bool | None:
    """Whether most objects are within their own length of where they were. None without objects."""
    (ours, our_classes), (theirs, their_classes) = labels.on(first), labels.on(second)
    if not len(ours) or not len(theirs):
        return None
    ours = turned_boxes(ours, np.full(len(ours), turn))
    # Where objects are large or many, one is always that near by chance.
    reach = np.minimum((ours[:, 2:] - ours[:, :2]).max(axis=1), 0.1 / np.sqrt(len(theirs)))
    near = our_classes[:, None] == their_classes
    for edge in range(4):
        near &= np.abs(ours[:, None, edge] - theirs[:, edge]) <= reach[:, None]
    return bool(2 * near.any(axis=1).sum() >= max(len(ours), len(theirs)))
