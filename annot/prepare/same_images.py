"""Which images of several datasets are one image."""

import hashlib
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from operator import attrgetter
from os.path import basename, getsize
from typing import NamedTuple

import numpy as np

from annot.arrays import Ints
from annot.images.upright import upright_copy
from annot.runtime.parallel import in_threads
from annot.runtime.progress import track
from annot.schema.dataset import Dataset


class _Image(NamedTuple):
    """`content` is equal for equal files, and None without a file."""

    row: int
    path: str
    split: str | None
    file: str | None
    content: Hashable


_Key = Callable[[_Image], Hashable]


def first_occurrences(datasets: Sequence[Dataset], update: bool) -> Ints:
    """For each image of the datasets end to end, the row where it first occurs.

    Two images of one dataset are never taken for one.
    """
    files = [dataset.images["file"].to_pylist() for dataset in datasets]
    contents = _content_keys(files)
    first_rows = np.arange(sum(map(len, datasets)))
    if not contents and not update:
        return first_rows
    earlier: list[_Image] = []
    start = 0
    for dataset, own_files in zip(datasets, files):
        rows = range(start, start + len(dataset))
        paths = dataset.images["path"].to_pylist()
        splits = dataset.images["split"].to_pylist()
        later = list(map(_Image, rows, paths, splits, own_files, map(contents.get, own_files)))
        matches = _match_images(earlier, later, update) if earlier else {}
        first_rows[list(matches)] = list(matches.values())
        earlier += [image for image in later if image.row not in matches]
        start += len(dataset)
    return first_rows


def _match_images(earlier: list[_Image], later: list[_Image], update: bool) -> dict[int, int]:
    """The earlier row of each later image that has one.

    A key counts only if it is unique on both sides, so equal bytes alone do not match the blank
    frames of two videos.
    """
    matches: dict[int, int] = {}
    taken: set[int] = set()
    for key, old, new in _match_rules(earlier, later, update):
        if len(matches) == len(later):
            break
        old_rows = _rows_by_unique_key(old, key)
        for value, row in _rows_by_unique_key(new, key).items():
            if value in old_rows and row not in matches and old_rows[value] not in taken:
                matches[row] = old_rows[value]
                taken.add(old_rows[value])
    return matches


def _match_rules(
    earlier: list[_Image], later: list[_Image], update: bool
) -> Iterator[tuple[_Key, list[_Image], list[_Image]]]:
    """Each key to match by, the surest first, with the earlier and later images that it is for."""
    old = [image for image in earlier if image.file]
    new = [image for image in later if image.file]
    yield attrgetter("file"), old, new
    if update or not _names_clash(old, new):
        yield attrgetter("content", "path", "split"), old, new
        yield attrgetter("content", "path"), old, new
    yield attrgetter("content"), old, new
    if update:  # elsewhere a name alone does not make two images one
        without_files = [image for image in later if not image.file]
        yield attrgetter("path", "split"), earlier, without_files
        yield attrgetter("path"), earlier, without_files


def _rows_by_unique_key(images: list[_Image], key: _Key) -> dict[Hashable, int]:
    keys = list(map(key, images))
    uses = Counter(keys)
    return {value: image.row for value, image in zip(keys, images) if uses[value] == 1}


def _names_clash(earlier: Iterable[_Image], later: Iterable[_Image]) -> bool:
    """Whether the two sides mostly give one name to different pictures, as two videos do."""
    contents_by_path: dict[str, set[Hashable]] = {}
    copies: Counter[Hashable] = Counter()
    for image in earlier:
        contents_by_path.setdefault(image.path, set()).add(image.content)
        copies[image.content] += 1
    differing = agreeing = 0
    for image in later:
        if image.path not in contents_by_path:
            continue
        if image.content not in contents_by_path[image.path]:
            differing += 1
        elif copies[image.content] == 1:
            agreeing += 1
    return differing > agreeing


def _content_keys(files_by_dataset: list[list[str | None]]) -> dict[str | None, Hashable]:
    """A value for each file that is equal for equal files: its size, or where need be a digest.

    Only files whose size or name occurs in two datasets are read.
    """
    sizes: dict[str, int] = {}
    datasets_with_size: Counter[int] = Counter()
    datasets_with_name: Counter[str] = Counter()
    for files in files_by_dataset:
        own_sizes = {file: getsize(file) for file in files if file}
        sizes |= own_sizes
        datasets_with_size.update(set(own_sizes.values()))
        datasets_with_name.update(set(map(basename, own_sizes)))
    candidates = [
        file
        for file, size in sizes.items()
        if datasets_with_size[size] > 1 or datasets_with_name[basename(file)] > 1
    ]
    digests = track(in_threads(_digest, candidates), "Comparing images", len(candidates))
    return dict([*sizes.items(), *zip(candidates, digests)])


def _digest(path: str) -> Hashable:
    with open(path, "rb") as file:
        # An export stores a rotated photograph upright, and that is still the same image.
        return hashlib.sha256(upright_copy(file) or file.read()).digest()
