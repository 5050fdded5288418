"""Which images of several datasets are one image."""

import hashlib
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from os.path import basename, getsize
from typing import NamedTuple

import numpy as np

from annot.arrays import Ints
from annot.images.upright import upright_content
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


def homes(datasets: Sequence[Dataset], update: bool) -> Ints:
    """For each image of the datasets end to end, the one that it becomes a part of, or itself.

    Two images of one dataset never become one.
    """
    files = [dataset.images["file"].to_pylist() for dataset in datasets]
    contents, found = _contents(files), np.arange(sum(map(len, datasets)))
    if not contents and not update:
        return found
    earlier: list[_Image] = []
    first = 0
    for dataset, own in zip(datasets, files):
        names = (dataset.images[name].to_pylist() for name in ("path", "split"))
        rows = range(first, first + len(dataset))
        later = list(map(_Image, rows, *names, own, map(contents.get, own)))
        pairs = _pairs(earlier, later, update) if earlier else {}
        found[list(pairs)] = list(pairs.values())
        earlier += [image for image in later if image.row not in pairs]
        first += len(dataset)
    return found


def _pairs(earlier: list[_Image], later: list[_Image], update: bool) -> dict[int, int]:
    """The earlier row of each later one. A clue counts if it singles out one image on each side.

    So equal bytes alone do not pair the blank frames of two videos.
    """
    with_files = [[image for image in side if image.file] for side in (earlier, later)]
    keys: list[_Key] = [lambda image: image.file]
    if update or not _names_clash(*with_files):
        keys.append(lambda image: (image.content, image.path, image.split))
        keys.append(lambda image: (image.content, image.path))
    keys.append(lambda image: image.content)
    clues = [(key, with_files[0], with_files[1]) for key in keys]
    if update:  # elsewhere a name alone does not make two images one
        without_files = [image for image in later if not image.file]
        clues.append((lambda image: (image.path, image.split), earlier, without_files))
        clues.append((lambda image: image.path, earlier, without_files))
    pairs: dict[int, int] = {}
    taken: set[int] = set()
    for key, old, new in clues:
        if len(pairs) == len(later):
            break
        known = _singled_out(old, key)
        for value, row in _singled_out(new, key).items():
            if value in known and row not in pairs and known[value] not in taken:
                pairs[row] = known[value]
                taken.add(known[value])
    return pairs


def _singled_out(images: list[_Image], key: _Key) -> dict[Hashable, int]:
    keys = list(map(key, images))
    uses = Counter(keys)
    return {value: image.row for value, image in zip(keys, images) if uses[value] == 1}


def _names_clash(earlier: Iterable[_Image], later: Iterable[_Image]) -> bool:
    """Whether the two sides mostly give one name to different pictures, as two videos do."""
    contents: dict[str, set[Hashable]] = {}
    copies: Counter[Hashable] = Counter()
    for image in earlier:
        contents.setdefault(image.path, set()).add(image.content)
        copies[image.content] += 1
    namesakes = [image for image in later if image.path in contents]
    differing = sum(image.content not in contents[image.path] for image in namesakes)
    agreeing = sum(
        image.content in contents[image.path] and copies[image.content] == 1 for image in namesakes
    )
    return differing > agreeing


def _contents(files: list[list[str | None]]) -> dict[str | None, Hashable]:
    """Equal for equal files. Only those whose size or name occurs in two datasets need reading."""
    sizes = {file: getsize(file) for own in files for file in own if file}
    uses = Counter(size for own in files for size in {sizes[file] for file in own if file})
    names = Counter(name for own in files for name in {basename(file) for file in own if file})
    doubtful = [file for file, size in sizes.items() if uses[size] > 1 or names[basename(file)] > 1]
    digests = track(in_threads(_digest, doubtful), "Comparing images", len(doubtful))
    return dict([*zip(sizes, sizes), *zip(doubtful, digests)])


def _digest(path: str) -> Hashable:
    with open(path, "rb") as file:
        # An export holds a turned photograph upright, and that is still the same image.
        return hashlib.sha256(upright_content(file) or file.read()).digest()
