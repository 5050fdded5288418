"""Where a YOLO dataset's files are, and which split each image is in."""

import os
import posixpath
from functools import cache, cached_property
from itertools import chain
from pathlib import Path

from annot.converters.parsing.text_files import read_lines
from annot.converters.reading.draft import Draft
from annot.converters.reading.repeats import TWO_SPLITS
from annot.converters.reading.source import Source
from annot.converters.yolo.config import Config, locate
from annot.files.finder import AmbiguousImageError, ImageFile
from annot.notes import Note
from annot.schema.splits import ordered_splits

LISTED_NOT_FOUND = Note("listed-not-found", "path", "named in the config or a list but not found")


def move_to_data(draft: Draft, config: Config) -> None:
    """A config with no labels below it points to them: read only the folders that it names."""
    source = draft.source
    image_folders = _image_folders(source, config)
    # As Ultralytics finds them: the last `images` in the path becomes `labels`.
    label_folders = {"/labels/".join(f"{each}/".rsplit("/images/", 1)) for each in image_folders}
    folders = [folder for folder in image_folders | label_folders if os.path.isdir(folder)]
    if not folders:
        return
    root = Path(os.path.commonpath([os.path.dirname(folder.rstrip("/")) for folder in folders]))
    config.root = os.path.join(source.tree.path(posixpath.dirname(config.file)), config.root)
    config.splits = {
        split: [locate(source, config, entry) or entry for entry in entries]
        for split, entries in config.splits.items()
    }
    config.file = os.path.relpath(source.tree.path(config.file), root).replace(os.sep, "/")
    draft.move_to(source.at(root, [Path(each).relative_to(root).as_posix() for each in folders]))


def _image_folders(source: Source, config: Config) -> set[str]:
    """The folders that a config names, and those of the images in the lists that it names."""
    folders = set()
    for entry in chain.from_iterable(config.splits.values()):
        path = locate(source, config, entry)
        if path and os.path.isfile(path):
            named = {posixpath.dirname(name.replace("\\", "/")) for _, name in read_lines(path)}
            folders |= {locate(source, config, name, os.path.dirname(path)) for name in named}
        elif path:
            folders.add(path)
    return {Path(folder).as_posix() for folder in folders if folder}


class SplitMap:
    """The splits that a config gives, by folder or by list of images."""

    def __init__(self, draft: Draft, config: Config) -> None:
        self._draft = draft
        self._folders: list[tuple[str, str | None]] = []
        self._files: dict[str, str | None] = {}
        self._of_folder = cache(self._find_splits)
        self.list_files: set[str] = set()
        self._lost_splits: set[str | None] = set()
        for split in ordered_splits(config.splits):
            for entry in config.splits[split]:
                path = locate(draft.source, config, entry)
                if path is None:
                    self._lost_splits.add(split)
                if path is None and draft.source.tree.images:
                    draft.note(LISTED_NOT_FOUND, config.file, detail=entry)
                elif path and os.path.isdir(path):
                    self._folders.append((path + os.sep, split))
                elif path:
                    self._read_list(path, split)

    def _read_list(self, path: str, split: str | None) -> None:
        draft = self._draft
        file = os.path.relpath(path, draft.source.tree.root).replace(os.sep, "/")
        repeated = file in self.list_files
        self.list_files.add(file)
        with draft.record(file):
            for line, name in read_lines(path):
                try:
                    match = draft.source.finder.find(name, file, split)
                except AmbiguousImageError:
                    match = None
                if match is None:
                    if not repeated:
                        draft.note(LISTED_NOT_FOUND, file, line, name)
                elif self._files.setdefault(os.path.normpath(match.file.path), split) != split:
                    draft.note(TWO_SPLITS, file, line, name)

    def splits_of(self, image_file: str | None) -> list[str | None]:
        if image_file is None or not (self._files or self._folders):
            return []
        path = os.path.normpath(image_file)
        if path in self._files:
            return [self._files[path]]
        return self._of_folder(path.rpartition(os.sep)[0])

    def leaves_out(self, image: ImageFile) -> bool:
        """Whether the config shows that the image's whole folder is no part of the dataset.

        A split that the config does not have, or has at a path that leads nowhere, stays.
        """
        folder = os.path.dirname(os.path.normpath(image.path))
        if self._of_folder(folder) or folder in self._listed_folders:
            return False
        found = self._found_splits - self._lost_splits
        if split := self._draft.source.tree.split_of_folder(image.relative):
            return split in found
        return bool(found) and not self._lost_splits

    @cached_property
    def _listed_folders(self) -> set[str]:
        return set(map(os.path.dirname, self._files))

    @cached_property
    def _found_splits(self) -> set[str | None]:
        return {*self._files.values(), *(split for _, split in self._folders)}

    def _find_splits(self, folder: str) -> list[str | None]:
        inside = (split for above, split in self._folders if (folder + os.sep).startswith(above))
        return list(dict.fromkeys(inside))
