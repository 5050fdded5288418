"""Where a YOLO dataset's files are, and which split each image is in."""

import os
import posixpath
from functools import cache
from pathlib import Path

from annot.converters.parsing.text_files import read_lines
from annot.converters.reading.draft import Draft
from annot.converters.reading.repeats import TWO_SPLITS
from annot.converters.yolo.config import Config, locate
from annot.files.finder import AmbiguousImageError
from annot.notes import Note
from annot.schema.splits import ordered_splits

LISTED_IN_VAIN = Note("listed-not-found", "path", "named in the config or a list but not found")


def move_to_data(draft: Draft, config: Config) -> None:
    """A config with no labels below it points to them: read only the folders that it names."""
    source, folders = draft.source, set()
    for entry in (entry for entries in config.splits.values() for entry in entries):
        path = locate(source, config, entry)
        if path and os.path.isfile(path):
            named = {posixpath.dirname(name.replace("\\", "/")) for _, name in read_lines(path)}
            folders |= {locate(source, config, name, os.path.dirname(path)) for name in named}
        elif path:
            folders.add(path)
    images = {Path(folder).as_posix() for folder in folders if folder}
    labels = {"/labels/".join(f"{folder}/".rsplit("/images/", 1)) for folder in images}
    if present := [folder for folder in images | labels if os.path.isdir(folder)]:
        root = Path(os.path.commonpath([os.path.dirname(folder.rstrip("/")) for folder in present]))
        config.root = os.path.join(source.tree.path(posixpath.dirname(config.file)), config.root)
        config.splits = {
            split: [locate(source, config, entry) or entry for entry in entries]
            for split, entries in config.splits.items()
        }
        config.file = os.path.relpath(source.tree.path(config.file), root).replace(os.sep, "/")
        draft.move_to(
            source.at(root, [Path(each).relative_to(root).as_posix() for each in present])
        )


class SplitMap:
    """The splits that a config gives, by folder or by list of images."""

    def __init__(self, draft: Draft, config: Config) -> None:
        self._draft = draft
        self._folders: list[tuple[str, str | None]] = []
        self._files: dict[str, str | None] = {}
        self._of_folder = cache(self._find_splits)
        self.lists: set[str] = set()
        for split in ordered_splits(config.splits):
            for entry in config.splits[split]:
                path = locate(draft.source, config, entry)
                if path is None and draft.source.tree.images:
                    draft.note(LISTED_IN_VAIN, config.file, detail=entry)
                elif path and os.path.isdir(path):
                    self._folders.append((path + os.sep, split))
                elif path:
                    self._read_list(path, split)

    def _read_list(self, path: str, split: str | None) -> None:
        draft = self._draft
        file = os.path.relpath(path, draft.source.tree.root).replace(os.sep, "/")
        repeated = file in self.lists
        self.lists.add(file)
        with draft.record(file):
            for line, name in read_lines(path):
                try:
                    match = draft.source.finder.find(name, file, split)
                except AmbiguousImageError:
                    match = None
                if match is None:
                    draft.note(LISTED_IN_VAIN, file, line, name, count=int(not repeated))
                elif self._files.setdefault(os.path.normpath(match.file.path), split) != split:
                    draft.note(TWO_SPLITS, file, line, name)

    def splits_of(self, image_file: str | None) -> list[str | None]:
        if image_file is None or not (self._files or self._folders):
            return []
        path = os.path.normpath(image_file)
        return (
            [self._files[path]]
            if path in self._files
            else self._of_folder(path.rpartition(os.sep)[0])
        )

    def _find_splits(self, folder: str) -> list[str | None]:
        inside = (split for above, split in self._folders if (folder + os.sep).startswith(above))
        return list(dict.fromkeys(inside))
