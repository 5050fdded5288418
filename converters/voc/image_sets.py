"""The split lists under ImageSets."""

import posixpath
import re

from annot.converters.parsing.text_files import read_lines
from annot.converters.reading.draft import Draft
from annot.converters.reading.image_records import ImageRecord
from annot.converters.reading.repeats import TWO_SPLITS
from annot.files.names import stem_and_suffix
from annot.notes import Note
from annot.schema.splits import ordered_splits, split_name

UNLABELLED_SETS = "ImageSets/Unlabelled"
"""annot lists unlabelled images apart, because tools expect an XML file for each line of Main."""

LISTED_NOT_FOUND = Note("listed-not-found", "name", "in a split list with neither labels nor image")
NOT_LISTED = Note(
    "not-in-a-split", "image", "in none of the split lists read without a split", "info"
)
_LIST = re.compile(r"(?i)(|.*/)ImageSets/(?:Main/|Unlabelled/)?([^/]+)\.txt")
_PER_CLASS_ROW = re.compile(r"\S+\s+(-1|0|1)")


def assign_splits(draft: Draft) -> None:
    tree = draft.source.tree
    lists: dict[str, dict[str | None, list[str]]] = {}
    for file in tree.with_suffix(".txt"):
        if match := _LIST.fullmatch(file):
            lists.setdefault(match[1], {}).setdefault(split_name(match[2]), []).append(file)
    for root, files in lists.items():
        _assign_below(draft, root, files)


def _assign_below(draft: Draft, root: str, files: dict[str | None, list[str]]) -> None:
    images = [image for image in draft.images if image.label_file.startswith(root)]
    by_name = _index_by_name(images, root)
    assigned: dict[int, str | None] = {}
    for split in ordered_splits(files):
        for file in files[split]:
            with draft.record(file):
                lines = read_lines(draft.source.tree.path(file))
                if all(_is_per_class_row(text, by_name) for _, text in lines):
                    continue
                for line, text in lines:
                    name = text.replace("\\", "/").casefold()
                    listed = _look_up(name, by_name)
                    if listed is not None:
                        assigned.setdefault(listed.row, split)
                    if split == "trainval":  # which repeats the other lists
                        continue
                    if listed is None:
                        draft.note(LISTED_NOT_FOUND, file, line, name)
                    elif assigned[listed.row] != split:
                        draft.note(TWO_SPLITS, file, line, listed.path)
    if not assigned:
        return
    for image in images:
        if image.row in assigned:
            image.split = assigned[image.row]
        elif image.labelled and image.split is None:
            draft.note(NOT_LISTED, image.label_file)


def _index_by_name(images: list[ImageRecord], root: str) -> dict[str, ImageRecord]:
    """A list may name an image by its own stem, or by that of its XML file below `Annotations`."""
    by_name = {stem_and_suffix(image.path)[0].casefold(): image for image in images}
    for image in images:
        stem = posixpath.splitext(image.label_file[len(root) :])[0]
        by_name[(stem.partition("/")[2] or stem).casefold()] = image
    return by_name


def _look_up(name: str, by_name: dict[str, ImageRecord]) -> ImageRecord | None:
    stem = stem_and_suffix(name.removesuffix(".xml"))[0]
    return by_name.get(name) or by_name.get(stem) or by_name.get(posixpath.basename(stem))


def _is_per_class_row(text: str, by_name: dict[str, ImageRecord]) -> bool:
    """The devkit's lists for single classes, such as `cat_train.txt`, are no splits."""
    return _PER_CLASS_ROW.fullmatch(text) is not None and text.casefold() not in by_name
