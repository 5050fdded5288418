"""One listing of a source's files, shared by every format that looks at it."""

import os
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Set
from copy import copy
from functools import cached_property
from pathlib import Path

from annot.errors import DataError
from annot.files.marker import MARKER_FILE, Marker, read_marker
from annot.files.names import IMAGE_FOLDERS, LABEL_FOLDERS, split_in_file_name, split_in_folder_name
from annot.images.decoding import IMAGE_SUFFIXES
from annot.schema.splits import NO_SPLIT, split_name

MAX_DEPTH = 64
_SKIPPED_FOLDERS = frozenset({"__MACOSX", "__pycache__", "node_modules"})
# This many files of each folder are enough to tell which formats it holds.
_SAMPLE_PER_FOLDER = 20


def walk(root: str, *, recursive: bool = True, dead_links: set[str] | None = None) -> Iterator[str]:
    """Files below `root` as relative paths with /.

    Skips hidden entries, Python environments, and sub-folders that annot wrote. A dead
    link is listed, so that reading it is reported, and is added to `dead_links`.
    """
    # Each folder with the real paths that lead to it, by which a loop of links is noticed.
    pending: list[tuple[str, tuple[str, ...]]] = [("", (os.path.realpath(root),))]
    while pending:
        prefix, ancestors = pending.pop()
        if len(ancestors) > MAX_DEPTH:
            raise DataError(f"{root} has folders nested past the limit of {MAX_DEPTH}.")
        with os.scandir(os.path.join(root, prefix)) as listing:
            entries = {entry.name: entry for entry in listing}
        if prefix and not {MARKER_FILE, "pyvenv.cfg"}.isdisjoint(entries):
            continue
        for name, entry in entries.items():
            if name[0] == "." or name in _SKIPPED_FOLDERS:
                continue
            if entry.is_file():
                yield prefix + name
            elif not os.path.exists(entry.path):
                if dead_links is not None:
                    dead_links.add(prefix + name)
                yield prefix + name
            elif (
                recursive and entry.is_dir() and (real := os.path.realpath(entry)) not in ancestors
            ):
                pending.append((f"{prefix}{name}/", (*ancestors, real)))


class FileTree:
    """The files of a source folder, or the one file that was named, relative to `root`."""

    def __init__(
        self, source: Path, shown_as: str | None = None, only: list[str] | None = None
    ) -> None:
        """`shown_as` stands for the source in messages. `only` limits it to some sub-folders."""
        self.is_file = not source.is_dir()
        folder = source.parent if self.is_file else source
        self.root = os.path.abspath(folder)
        self.name = shown_as or str(source)
        self._shown_root = shown_as or str(folder)
        self.dead_links: set[str] = set()
        if only is not None:
            self.files = sorted(
                {f"{each}/{file}" for each in only for file in walk(self.path(each))}
            )
        elif self.is_file:
            self.files = [source.name]
        else:
            self.files = sorted(walk(self.root, dead_links=self.dead_links))
        self._folder_splits: dict[str, str | None] = {}

    @cached_property
    def _by_suffix(self) -> dict[str, list[str]]:
        by_suffix: dict[str, list[str]] = {}
        for file in self.files:
            by_suffix.setdefault(file[file.rfind(".") :].lower(), []).append(file)
        return by_suffix

    def without(self, files: Set[str]) -> FileTree:
        tree = copy(self)
        tree.files = [file for file in self.files if file not in files]
        for derived in ("_by_suffix", "images"):
            vars(tree).pop(derived, None)
        return tree

    def __contains__(self, file: str) -> bool:
        index = bisect_left(self.files, file)
        return index < len(self.files) and self.files[index] == file

    def with_suffix(self, *suffixes: str) -> list[str]:
        return sorted(file for suffix in suffixes for file in self._by_suffix.get(suffix, ()))

    def sample(self, *suffixes: str) -> Iterator[str]:
        """The first few such files of each folder."""
        seen: Counter[str] = Counter()
        for file in self.with_suffix(*suffixes):
            folder = file.rpartition("/")[0]
            seen[folder] += 1
            if seen[folder] <= _SAMPLE_PER_FOLDER:
                yield file

    @cached_property
    def images(self) -> list[str]:
        return self.with_suffix(*IMAGE_SUFFIXES)

    def path(self, file: str) -> str:
        return f"{self.root}{os.sep}{file}"

    def display_path(self, file: str) -> str:
        """A file as messages name it: starting with the path that the user gave."""
        return file if self._shown_root == "." else f"{self._shown_root}/{file}"

    @cached_property
    def marker(self) -> Marker | None:
        """The marker of the output of annot that this source is, or is a part of."""
        root = Path(self.root)
        for folder in (root, *root.parents[:2]):  # as far up as from `images/train`
            marker = read_marker(folder)
            if marker and marker.splits:
                return marker
        return None

    @cached_property
    def known_split_folders(self) -> frozenset[str]:
        """annot's names for split folders. Only its marker tells unusual ones from other folders."""
        return frozenset([NO_SPLIT, *(self.marker.splits if self.marker else ())])

    def split_of_folder(self, file: str) -> str | None:
        """The split that the folders above a file state, the source folder included."""
        folder = file.rpartition("/")[0]
        if folder not in self._folder_splits:
            # The source's parent counts only for a source such as `train/labels`.
            above = Path(self.root).parts[-2:]
            if above[-1].lower() not in IMAGE_FOLDERS | LABEL_FOLDERS:
                above = above[-1:]
            self._folder_splits[folder] = self.split_among(*folder.split("/"), *reversed(above))
        return self._folder_splits[folder]

    def split_among(self, *folders: str) -> str | None:
        """The split of the first of these folder names that states one."""
        for name in folders:
            if name in self.known_split_folders:
                return split_name(name)
            if split := split_in_folder_name(name):
                return split
        return None

    def split_of_file(self, file: str) -> str | None:
        """The split of a file that labels many images: from its name, else from its folders."""
        stem = Path(file).stem
        if stem in self.known_split_folders:
            return split_name(stem)
        return split_in_file_name(stem) or self.split_of_folder(file)
