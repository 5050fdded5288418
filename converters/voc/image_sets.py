"""The split lists under ImageSets."""

import posixpath
import re

from annot.converters.parsing.text_files import read_lines
from annot.converters.reading.draft import Draft
from annot.converters.reading.repeats import TWO_SPLITS
from annot.files.names import split_suffix
from annot.notes import Note
from annot.schema.splits import ordered_splits, split_name

UNLABELLED_SETS = "ImageSets/Unlabelled"
"""annot lists unlabelled images apart, because tools expect an XML file for each line of Main."""

LISTED_IN_VAIN = Note("listed-not-found", "name", "in a split list with neither labels nor image")
NOT_LISTED = Note(
    "not-in-a-split", "image", "in none of the split lists read without a split", "info"
)
_LIST = re.compile(r"(?i)(|.*/)ImageSets/(?:Main/|Unlabelled/)?([^/]+)\.txt")
_PER_CLASS_ROW = re.compile(r"\S+\s+(-1|0|1)")


def assign_splits(draft: Draft) -> None:
    tree = draft.source.tree
    lists: dict[str, dict[str | None, list[str]]] = {}
    for file in tree.with_suffix(".txt"):
        if found := _LIST.fullmatch(file):
            lists.setdefault(found[1], {}).setdefault(split_name(found[2]), []).append(file)
    for root, files in lists.items():
        _assign(draft, root, files)


def _assign(draft: Draft, root: str, files: dict[str | None, list[str]]) -> None:
    images = [image for image in draft.images if image.label_file.startswith(root)]
    rows = {split_suffix(image.path)[0].casefold(): image for image in images}
    for image in images:
        stem = posixpath.splitext(image.label_file[len(root) :])[0]
        rows[(stem.partition("/")[2] or stem).casefold()] = image
    assigned: dict[int, str | None] = {}
    for split in ordered_splits(files):
        for file in files[split]:
            with draft.record(file):
                lines = read_lines(draft.source.tree.path(file))
                if all(_PER_CLASS_ROW.fullmatch(n) and n.casefold() not in rows for _, n in lines):
                    continue
                for line, name in lines:
                    name = name.replace("\\", "/").casefold()
                    stem = split_suffix(name.removesuffix(".xml"))[0]
                    listed = rows.get(name) or rows.get(stem) or rows.get(posixpath.basename(stem))
                    if listed is None:
                        if split != "trainval":
                            draft.note(LISTED_IN_VAIN, file, line, name)
                    elif assigned.setdefault(listed.row, split) != split and split != "trainval":
                        draft.note(TWO_SPLITS, file, line, listed.path)
    for image in images if assigned else ():
        if image.row in assigned:
            image.split = assigned[image.row]
        elif image.labelled and image.split is None:
            draft.note(NOT_LISTED, image.label_file)
