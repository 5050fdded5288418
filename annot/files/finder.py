"""Pairing the image names in label files with files on disk."""

import os
from collections.abc import Iterable
from functools import cached_property, lru_cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from annot.errors import DataError
from annot.files.names import (
    IMAGE_FOLDERS,
    LABEL_FOLDERS,
    fold_case,
    is_layout_folder,
    split_in_folder_name,
    stem_and_suffix,
)
from annot.files.tree import FileTree, walk
from annot.images.decoding import IMAGE_SUFFIXES

# Among more files of one stem than this, those in the right folders are looked up first.
_MAX_FILES_TO_RANK = 8
# How many folders, from the source's own upwards, are searched for images that lie beside it.
_NEARBY_LEVELS = 3
_NEARBY_FOLDERS = IMAGE_FOLDERS | {"data", "vocdevkit"}
# The first number of a match's priority.
_FOUND_BY_STEM = 1
_FOUND_BY_PATH = 2


class ImageFile(NamedTuple):
    """`relative` is the path below the folder in which the file was found."""

    path: str
    relative: str


class ImageMatch(NamedTuple):
    """Of two records that find the same file, the one with the higher priority gets it."""

    file: ImageFile
    priority: tuple[int, ...]


class AmbiguousImageError(DataError):
    """A name fits several image files equally well."""


def stem_key(name: str) -> str:
    """What an image and its label file have in common, whatever the case, accents and suffix."""
    return fold_case(stem_and_suffix(name.rpartition("/")[2])[0])


def stem_keys(name: str, is_stem: bool = False) -> tuple[str, ...]:
    """The keys that a name may stand for, likeliest first: `a.jpg` is also the stem of `a.jpg.jpg`."""
    stem, suffix = stem_and_suffix(fold_case(name.rpartition("/")[2]))
    if not suffix:
        return (stem,)
    return (stem + suffix, stem) if is_stem else (stem, stem + suffix)


class ImageFinder:
    """Looks for images in `image_dir`, else in the source, else in the likely places beside it."""

    def __init__(self, tree: FileTree, image_dir: Path | None, confined: bool = False) -> None:
        """A `confined` source, such as an archive, cannot name files outside itself."""
        if image_dir is not None and not image_dir.is_dir():
            raise DataError(f"The image folder {image_dir} does not exist.")
        self._tree = tree
        self._image_dir = image_dir
        self._confined = confined
        self._by_folders: dict[str, dict[tuple[str, ...], list[ImageFile]]] = {}
        self._cached_priority = lru_cache(maxsize=4096)(self._priority_by_folders)

    @cached_property
    def files(self) -> list[ImageFile]:
        tree = self._tree
        if self._image_dir is not None:
            return _images_below(os.path.abspath(self._image_dir))
        inside = [ImageFile(tree.path(file), file) for file in tree.images]
        if inside or self._confined:
            return inside
        return self._nearby_images()

    def _nearby_images(self) -> list[ImageFile]:
        """Images beside a lone label file or folder. Only folders of a layout are entered or left."""
        folder = Path(self._tree.root)
        images: list[ImageFile] = []
        if self._tree.is_file:  # a source folder has been searched already
            images = _images_below(str(folder), recursive=False) + self._images_in_layout(folder)
        for _ in range(_NEARBY_LEVELS - 1):
            may_leave = folder.name.lower() == "data" or is_layout_folder(
                folder.name, self._tree.known_split_folders
            )
            if images or not may_leave:
                break
            folder = folder.parent
            images = self._images_in_layout(folder)
        return images

    def _images_in_layout(self, folder: Path) -> list[ImageFile]:
        """Those in the sub-folders that are named for images or for a split."""
        images = []
        for name in sorted(os.listdir(folder)):
            is_split = (
                split_in_folder_name(name) is not None or name in self._tree.known_split_folders
            )
            if (is_split or name.lower() in _NEARBY_FOLDERS) and (folder / name).is_dir():
                images += _images_below(str(folder), f"{name}/")
        return images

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
        if not self._by_stem:
            return []
        keys = dict.fromkeys(chain.from_iterable(map(stem_keys, names)))
        return [file.path for key in keys for file in self._by_stem.get(key, ())]

    def find(
        self, name: str, label_file: str, split: str | None, is_stem: bool = False
    ) -> ImageMatch | None:
        """The file that best fits a name, given the label file that names it.

        `is_stem` says that the format leaves the suffix off its names.
        """
        name = name.replace("\\", "/")
        if "/" in name and not is_stem and (path := self._as_path(name, label_file)):
            same_stem = self._files_with_stem(stem_key(name), name, label_file)
            listed = (file for file in same_stem if os.path.normpath(file.path) == path)
            return ImageMatch(next(listed, ImageFile(path, name)), (_FOUND_BY_PATH,))
        return self.find_by_stem(name, label_file, split, is_stem)

    def find_by_stem(
        self, name: str, label_file: str, split: str | None, is_stem: bool = False
    ) -> ImageMatch | None:
        if not self._by_stem:
            return None
        best = runner_up = None
        for key_rank, key in enumerate(stem_keys(name, is_stem)):
            for file in self._files_with_stem(key, name, label_file):
                priority = self._priority(file, name, label_file, split, key_rank)
                if best is None or priority >= best.priority:
                    runner_up = best
                    best = ImageMatch(file, priority)
        if best and runner_up and best.priority == runner_up.priority:
            raise AmbiguousImageError(
                f"{name!r} fits both {runner_up.file.relative} and {best.file.relative}; "
                "--image-dir says where the images are"
            )
        return best

    def _files_with_stem(self, key: str, name: str, label_file: str) -> list[ImageFile]:
        """Among very many, such as the first frames of all videos, those in the name's own folders."""
        files = self._by_stem.get(key, [])
        if len(files) <= _MAX_FILES_TO_RANK:
            return files
        if key not in self._by_folders:
            index = self._by_folders[key] = {}
            for file in files:
                index.setdefault(self._non_layout_folders(file.relative), []).append(file)
        folders = self._non_layout_folders(name) or self._non_layout_folders(label_file)
        return self._by_folders[key].get(folders, files)

    def _non_layout_folders(self, path: str) -> tuple[str, ...]:
        folders = path.split("/")[:-1]
        return tuple(
            each for each in folders if not is_layout_folder(each, self._tree.known_split_folders)
        )

    def _as_path(self, name: str, label_file: str) -> str | None:
        """The name taken as a path from the label file's folder, or as an absolute one."""
        if self._image_dir is not None or not stem_and_suffix(name)[1] or name.startswith("//"):
            return None
        path = os.path.normpath(os.path.join(self._tree.path(label_file.rpartition("/")[0]), name))
        if self._confined and not path.startswith(self._tree.root + os.sep):
            return None
        return path if os.path.isfile(path) else None

    def _priority(
        self, file: ImageFile, name: str, label_file: str, split: str | None, key_rank: int
    ) -> tuple[int, ...]:
        """`key_rank` is the position of the file's key among the name's `stem_keys`."""
        folder, _, base = file.relative.rpartition("/")
        named_folder, _, named_base = name.rpartition("/")
        if base == named_base:
            spelling = 2
        elif fold_case(base) == fold_case(named_base):
            spelling = 1
        else:
            spelling = 0
        label_folder = label_file.rpartition("/")[0]
        return self._cached_priority(folder, named_folder, label_folder, split, key_rank, spelling)

    def _priority_by_folders(
        self,
        folder: str,
        named_folder: str,
        label_folder: str,
        split: str | None,
        key_rank: int,
        spelling: int,
    ) -> tuple[int, ...]:
        """The clues that a file in `folder` is the one meant, the weightiest first. Higher is better."""
        folders, named_folders, label_folders = map(_parts, (folder, named_folder, label_folder))
        file_split = self._tree.split_among(*folders)
        if file_split == split:
            split_agreement = 1
        elif file_split is None or split is None:
            split_agreement = 0
        else:
            split_agreement = -1
        ending_shared_with_name = _common_prefix_length(folders[::-1], named_folders[::-1])
        unshared_with_label = _distinctive(folders) ^ _distinctive(label_folders)
        in_image_folder = any(part.lower() in IMAGE_FOLDERS for part in folders)
        return (
            _FOUND_BY_STEM,
            ending_shared_with_name,
            split_agreement,
            -len(unshared_with_label),
            -key_rank,
            spelling,
            folders == label_folders or in_image_folder,
            _common_prefix_length(folders, label_folders),
        )


def _parts(folder: str) -> list[str]:
    return folder.split("/") if folder else []


def _distinctive(folders: list[str]) -> set[str]:
    """Without those that only say whether they hold images or labels."""
    generic = IMAGE_FOLDERS | LABEL_FOLDERS
    return {folder for folder in folders if folder.lower() not in generic}


def _common_prefix_length(first: list[str], second: list[str]) -> int:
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
        if file[file.rfind(".") :].lower() in IMAGE_SUFFIXES
    ]
