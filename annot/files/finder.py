"""Pairing the image names in label files with files on disk."""

import os
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from annot.errors import DataError
from annot.files.names import (
    IMAGE_FOLDERS,
    LABEL_FOLDERS,
    folded,
    folder_split,
    is_layout,
    split_suffix,
)
from annot.files.tree import Tree, walk
from annot.images.decoding import SUFFIXES

_MANY = 8


class ImageFile(NamedTuple):
    """`relative` is the path below the folder in which the file was found."""

    path: str
    relative: str


class Match(NamedTuple):
    """Of two records that find the same file, the one with the higher `claim` owns it."""

    file: ImageFile
    claim: tuple[int, ...]


class AmbiguousImageError(DataError):
    """A name fits several image files equally well."""


def stem_key(name: str) -> str:
    """What an image and its label file have in common, whatever the case, accents and suffix."""
    return folded(split_suffix(name.rpartition("/")[2])[0])


def stem_keys(name: str, is_stem: bool = False) -> tuple[str, ...]:
    """The keys that a name may stand for, likeliest first: `a.jpg` is also the stem of `a.jpg.jpg`."""
    stem, suffix = split_suffix(folded(name.rpartition("/")[2]))
    if not suffix:
        return (stem,)
    return (stem + suffix, stem) if is_stem else (stem, stem + suffix)


class ImageFinder:
    """Looks for images in `image_dir`, else in the source, else in the usual places beside it."""

    def __init__(self, tree: Tree, image_dir: Path | None, confined: bool = False) -> None:
        """A `confined` source, such as an archive, cannot name files outside itself."""
        if image_dir is not None and not image_dir.is_dir():
            raise DataError(f"The image folder {image_dir} does not exist.")
        self._tree, self._image_dir, self._confined = tree, image_dir, confined
        self._by_folders: dict[str, dict[tuple[str, ...], list[ImageFile]]] = {}
        self._claims = lru_cache(maxsize=4096)(self._claim_by_folders)

    @cached_property
    def files(self) -> list[ImageFile]:
        tree = self._tree
        if self._image_dir is not None:
            return _images_below(os.path.abspath(self._image_dir))
        inside = [ImageFile(tree.path(file), file) for file in tree.images]
        return inside if inside or self._confined else list(self._nearby())

    def _nearby(self) -> Iterator[ImageFile]:
        """Images beside a lone label file or folder. Only folders of a layout are entered or left."""
        folder = Path(self._tree.root)
        for level in range(3):
            if level or self._tree.is_file:
                found = _images_below(str(folder), recursive=False) if not level else []
                for name in sorted(os.listdir(folder)):
                    wanted = name.lower() in IMAGE_FOLDERS | {"data", "vocdevkit"} or folder_split(
                        name
                    )
                    if (wanted or name in self._tree.own_splits) and (folder / name).is_dir():
                        found += _images_below(str(folder), f"{name}/")
                if found:
                    yield from found
                    return
            if folder.name.lower() != "data" and not is_layout(folder.name, self._tree.own_splits):
                return
            folder = folder.parent

    @cached_property
    def _by_stem(self) -> dict[str, list[ImageFile]]:
        index: dict[str, list[ImageFile]] = {}
        for file in self.files:
            index.setdefault(stem_key(file.relative), []).append(file)
        return index

    def has_stem(self, name: str) -> bool:
        return bool(self._by_stem) and not self._by_stem.keys().isdisjoint(stem_keys(name))

    def candidates(self, names: Iterable[str]) -> list[str]:
        """The path of every file that one of these names may lead to."""
        keys = dict.fromkeys(chain.from_iterable(map(stem_keys, names))) if self._by_stem else {}
        return [file.path for key in keys for file in self._by_stem.get(key, ())]

    def find(
        self, name: str, label_file: str, split: str | None, is_stem: bool = False
    ) -> Match | None:
        """The file that best fits a name, given the label file that names it.

        `is_stem` says that the format leaves the suffix off its names.
        """
        name = name.replace("\\", "/")
        if "/" in name and not is_stem and (literal := self._literal(name, label_file)):
            namesakes = self._namesakes(stem_key(name), name, label_file)
            known = (file for file in namesakes if os.path.normpath(file.path) == literal)
            return Match(next(known, ImageFile(literal, name)), (2,))
        return self.find_by_stem(name, label_file, split, is_stem)

    def find_by_stem(
        self, name: str, label_file: str, split: str | None, is_stem: bool = False
    ) -> Match | None:
        best = rival = None
        for rank, key in enumerate(stem_keys(name, is_stem) if self._by_stem else ()):
            for file in self._namesakes(key, name, label_file):
                claim = self._claim(file, name, label_file, split, rank)
                if best is None or claim >= best.claim:
                    best, rival = Match(file, claim), best
        if best and rival and best.claim == rival.claim:
            raise AmbiguousImageError(
                f"{name!r} fits both {rival.file.relative} and {best.file.relative}; "
                "--image-dir says where the images are"
            )
        return best

    def _namesakes(self, key: str, name: str, label_file: str) -> list[ImageFile]:
        """Among very many, such as the first frames of all videos, those in the name's own folders."""
        files = self._by_stem.get(key, [])
        if len(files) <= _MANY:
            return files
        if key not in self._by_folders:
            index = self._by_folders[key] = {}
            for file in files:
                index.setdefault(self._telling(file.relative), []).append(file)
        return self._by_folders[key].get(self._telling(name) or self._telling(label_file), files)

    def _telling(self, path: str) -> tuple[str, ...]:
        folders = path.split("/")[:-1]
        return tuple(each for each in folders if not is_layout(each, self._tree.own_splits))

    def _literal(self, name: str, label_file: str) -> str | None:
        """The name taken as a path from the label file's folder, or as an absolute one."""
        if self._image_dir is not None or not split_suffix(name)[1] or name.startswith("//"):
            return None
        path = os.path.normpath(os.path.join(self._tree.path(label_file.rpartition("/")[0]), name))
        if self._confined and not path.startswith(self._tree.root + os.sep):
            return None
        return path if os.path.isfile(path) else None

    def _claim(
        self, file: ImageFile, name: str, label: str, split: str | None, rank: int
    ) -> tuple[int, ...]:
        """`rank` is that of the file's key among the name's `stem_keys`."""
        folder, _, base = file.relative.rpartition("/")
        named_folder, _, named_base = name.rpartition("/")
        spelling = 2 if base == named_base else int(folded(base) == folded(named_base))
        return self._claims(
            folder, named_folder, label.rpartition("/")[0], split, (-rank, spelling)
        )

    def _claim_by_folders(
        self,
        folder: str,
        named_folder: str,
        label_folder: str,
        split: str | None,
        spelling: tuple[int, int],
    ) -> tuple[int, ...]:
        folders, named_folders, label_folders = (
            each.split("/") if each else [] for each in (folder, named_folder, label_folder)
        )
        own_split = self._tree.split_among(*folders)
        return (
            1,
            _shared_run(folders[::-1], named_folders[::-1]),
            1 if own_split == split else 0 if None in (own_split, split) else -1,
            -len(set(_own_folders(folders)) ^ set(_own_folders(label_folders))),
            *spelling,
            folders == label_folders or any(part.lower() in IMAGE_FOLDERS for part in folders),
            _shared_run(folders, label_folders),
        )


def _own_folders(folders: list[str]) -> Iterator[str]:
    return (f for f in folders if f.lower() not in IMAGE_FOLDERS and f.lower() not in LABEL_FOLDERS)


def _shared_run(first: list[str], second: list[str]) -> int:
    count = 0
    for a, b in zip(first, second):
        if a.casefold() != b.casefold():
            break
        count += 1
    return count


def _images_below(root: str, prefix: str = "", *, recursive: bool = True) -> list[ImageFile]:
    files = sorted(walk(os.path.join(root, prefix), recursive=recursive))
    return [
        ImageFile(os.path.join(root, prefix + file), prefix + file)
        for file in files
        if file[file.rfind(".") :].lower() in SUFFIXES
    ]
