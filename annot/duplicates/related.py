"""Images that belong together without being copies. A model that saw one has half seen the others."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import batched, pairwise
from typing import NamedTuple

import numpy as np

from annot.duplicates.image_set import ImageLabels, ImageSet
from annot.duplicates.search import Duplicates
from annot.duplicates.thumbnails import PAIRS_PER_BATCH, standardize
from annot.duplicates.transforms import IDENTITY
from annot.files.names import stem_and_suffix
from annot.schema.dataset import Dataset

_ROBOFLOW_ENDING = re.compile(
    r"(_(jpe?g|png|bmp|webp|tiff?))?\.rf\.[0-9a-z]{20,32}$", re.IGNORECASE
)
_TILE_ENDING = re.compile(r"_x\d+_y\d+$")
_VIDEO_FRAME = re.compile(r"(.*)_f(\d{6,})_\d+ms", re.DOTALL)
_AROUND_LAST_NUMBER = re.compile(r"(.*?)(\d+)(\D*)", re.DOTALL)

# Neighbouring frames' thumbnails are at most this far apart, in standard deviations of the image.
_MAX_FRAME_DISTANCE = 0.4
# Objects jump about in a series of separate photographs, and stay put now and then by chance.
# A series is a video if they stay put in this share of its steps between similar images.
_MIN_STEADY_SHARE = 0.3
# Where objects are large or many, one is always near by chance. So an object that stays put moves by
# no more than this share of the spacing that the objects would have if they were spread evenly.
_MAX_MOVE_OF_SPACING = 0.1

# Each completes a sentence that starts with the names of the two images.
_TILES = "are tiles of one photograph"
_VERSIONS = "are versions of one photograph"
_NEAR_COPIES = "are nearly the same"
_ONE_VIDEO = "are frames of one video"
_FRAMES = "are neighbouring frames"
SAME_PHOTO_RELATIONS = (_TILES, _VERSIONS)


class RelatedPair(NamedTuple):
    """Two rows, and what they are to each other."""

    first: int
    second: int
    relation: str


def tile_name(stem: str, x: int, y: int) -> str:
    """Every format keeps names, so this is how a tile is known later."""
    return f"{stem}_x{x}_y{y}"


def frame_name(video: str, index: int, seconds: float) -> str:
    """As with tiles, the name is how a frame's video is known later."""
    return f"{video}_f{index:06}_{round(1000 * seconds)}ms"


def original_name(path: str) -> str:
    """The name of the photograph that a tile or one of Roboflow's versions was made from."""
    stem = stem_and_suffix(path)[0]
    while (shorter := _TILE_ENDING.sub("", _ROBOFLOW_ENDING.sub("", stem))) != stem:
        stem = shorter
    return stem


def find_related_pairs(dataset: Dataset, duplicates: Duplicates) -> list[RelatedPair]:
    """Pairs whose chains join each group of related images. The surest relations come first."""
    paths = dataset.images["path"].to_pylist()
    splits = dataset.images["split"].to_pylist()
    originals = list(map(original_name, paths))
    return [
        *_tiles_and_versions(paths, originals, splits),
        *_frames_of_one_video(originals),
        *_near_copies(duplicates),
        *_neighbouring_frames(originals, duplicates.images),
    ]


def _tiles_and_versions(
    paths: Sequence[str], originals: Sequence[str], splits: Sequence[str | None]
) -> Iterator[RelatedPair]:
    """Each tile or version, with the first image that comes from the same photograph."""
    stems = [stem_and_suffix(path)[0] for path in paths]
    with_derivatives = {name for name, stem in zip(originals, stems) if name != stem}
    # Where each split numbers its photographs anew, one name stands for several.
    split_counts = Counter(stem for stem, _ in set(zip(stems, splits)))
    reused = {name for name, stem in zip(originals, stems) if split_counts[stem] > 1}
    first_rows: dict[tuple[str, str | None], int] = {}
    for row, name in enumerate(originals):
        if name not in with_derivatives:
            continue
        first = first_rows.setdefault((name, splits[row] if name in reused else None), row)
        if first != row:
            is_version = any(_ROBOFLOW_ENDING.search(stems[each]) for each in (row, first))
            yield RelatedPair(first, row, _VERSIONS if is_version else _TILES)


def _frames_of_one_video(names: Sequence[str]) -> Iterator[RelatedPair]:
    """Each frame that `annot frames` took, with the next that it took from that video."""
    matches = (_VIDEO_FRAME.fullmatch(name.rpartition("/")[2]) for name in names)
    frames = sorted((match[1], int(match[2]), row) for row, match in enumerate(matches) if match)
    for (video, _, row), (next_video, _, next_row) in pairwise(frames):
        if video == next_video:
            yield RelatedPair(row, next_row, _ONE_VIDEO)


def _near_copies(duplicates: Duplicates) -> Iterator[RelatedPair]:
    """Those whose objects have not moved, or that have none."""
    labels = duplicates.images.labels
    for pair in duplicates.near_copies:
        if _objects_stay_put(labels, pair.first, pair.copy, pair.transform) is not False:
            yield RelatedPair(pair.first, pair.copy, _NEAR_COPIES)


def _neighbouring_frames(names: Sequence[str], images: ImageSet) -> Iterator[RelatedPair]:
    """Images that follow each other by the numbers in their names, and show nearly the same."""
    if not images.first_identical:  # labels without their image files
        return
    for series in _numbered_series(names):
        consecutive = [
            (row, next_row)
            for (number, row), (next_number, next_row) in pairwise(series)
            if number != next_number
        ]
        steps = list(_with_similar_thumbnails(consecutive, images.thumbnails))
        steady = Counter(_objects_stay_put(images.labels, *step) for step in steps)
        if steady[True] >= _MIN_STEADY_SHARE * (steady[True] + steady[False]):
            yield from (RelatedPair(*step, _FRAMES) for step in steps)


def _numbered_series(names: Sequence[str]) -> Iterator[list[tuple[int, int]]]:
    """For each set of names that differ only in their last number: (number, row), in order."""
    series: dict[tuple[str, str, str], list[tuple[int, int]]] = {}
    for row, name in enumerate(names):
        folder, base = posixpath.split(name)
        if match := _AROUND_LAST_NUMBER.fullmatch(base):
            prefix, number, suffix = match.groups()
            series.setdefault((folder, prefix, suffix), []).append((int(number), row))
    return map(sorted, series.values())


def _with_similar_thumbnails(
    pairs: list[tuple[int, int]], thumbnails: np.ndarray
) -> Iterator[tuple[int, int]]:
    for batch in batched(pairs, PAIRS_PER_BATCH):
        firsts, seconds = map(standardize, thumbnails[np.array(batch).T])
        close = (firsts - seconds).std(axis=(1, 2)) <= _MAX_FRAME_DISTANCE
        # The standard deviation is now 0 for a blank thumbnail, and 1 for any other.
        not_blank = np.minimum(firsts.std(axis=(1, 2)), seconds.std(axis=(1, 2))) > 0.5
        yield from (batch[index] for index in np.flatnonzero(close & not_blank))


def _objects_stay_put(
    labels: ImageLabels, first: int, second: int, transform: int = IDENTITY
) -> bool | None:
    """Whether most objects are within their own length of where they were. None without objects."""
    before, classes_before = labels.on_image(first, transform)
    after, classes_after = labels.on_image(second)
    if not len(before) or not len(after):
        return None
    lengths = (before[:, 2:] - before[:, :2]).max(axis=1)
    max_moves = np.minimum(lengths, _MAX_MOVE_OF_SPACING / np.sqrt(len(after)))
    near = classes_before[:, None] == classes_after
    for edge in range(4):
        near &= np.abs(before[:, None, edge] - after[:, edge]) <= max_moves[:, None]
    return bool(2 * near.any(axis=1).sum() >= max(len(before), len(after)))
