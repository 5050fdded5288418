"""Files that list a dataset's classes in order, and the classes that a reader has met."""

import operator
import os
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path
from types import MappingProxyType
from typing import Any

from annot.converters.parsing import values
from annot.converters.parsing.text_files import read_text
from annot.converters.parsing.values import RecordError, expect
from annot.converters.reading.log import ReadLog
from annot.errors import AmbiguityError, DataError
from annot.files.names import is_layout_folder
from annot.files.tree import FileTree
from annot.findings import place
from annot.notes import Note
from annot.schema.rows import Category

CLASS_FILE = "classes.txt"
_FILE_NAMES = re.compile(r"(?i)(_?classes|class_names|labels|labelmap)\.txt|.+\.(names|labels)")
_LABELMAP_ROW = re.compile(r"(.*):(\d+,\d+,\d+)?:[^:]*:[^:]*")
LABELME_FIRST_LINE = "__ignore__"
_LABELME_PLACEHOLDERS = frozenset({LABELME_FIRST_LINE, "_background_"})
MAX_CLASSES = 1_000_000
# Unused indices get a class of their own only up to here, lest one stray number make a million.
_MAX_FILLED_INDEX = 10_000
# Longer runs of digits are refused before `int` has to parse them.
_MAX_INDEX_DIGITS = 19

NAMELESS = Note(
    "class-unnamed", "class", "with a blank line or no name in the list named after the index"
)
NAMED_BY_INDEX = Note(
    "class-unnamed", "box", "named after the class index; --classes gives the names"
)
ONLY_CLASS = "object"
NO_CLASS = Note(
    "class-unnamed", "box", f"with no field for a class read as the one class `{ONLY_CLASS}`"
)
SAME_NAME = Note("classes-joined", "class", "with the name of another joined to it")


class ClassTable:
    """The classes of a draft. An id only tells classes apart: `assemble` gives the final order."""

    def __init__(self, log: ReadLog) -> None:
        self._log = log
        self._ids: dict[str, int] = {}
        self._declared: dict[str, Category] = {}
        self._indexed = False

    @property
    def names(self) -> list[str]:
        """The name of each id."""
        return list(self._ids)

    @property
    def declared(self) -> Mapping[str, Category]:
        return MappingProxyType(self._declared)

    @property
    def indexed(self) -> bool:
        """Whether the labels were indices into a list, whose order must then stay."""
        return self._indexed

    def id_of(self, label: Any) -> int:
        """A label that is new is checked, and gets the next id."""
        if isinstance(label, str) and label in self._ids:
            return self._ids[label]
        return self._ids.setdefault(values.parse_label(label), len(self._ids))

    def declare(self, category: Category | str) -> int:
        """Add a class of the source's own list, which fixes its place in the order."""
        if isinstance(category, str):
            category = Category(category)
        self._declared.setdefault(category.name, category)
        return self.id_of(category.name)

    def declare_indexed(self, categories: Sequence[Category]) -> list[int]:
        """Add the list that the labels are indices into. Returns the id for each index."""
        self._indexed = True
        seen = set()
        for index, category in enumerate(categories):
            if category.name in seen:
                self._log.note(SAME_NAME, detail=category.name)
            elif category.name == name_for_index(index):
                self._log.note(NAMELESS, detail=category.name)
            seen.add(category.name)
        return list(map(self.declare, categories))

    def redeclare(self, category: Category) -> None:
        """Replace the declared class of this name, in its place."""
        self._declared[category.name] = category

    def undeclare(self, name: str) -> None:
        del self._declared[name]


def is_class_list(file: str) -> bool:
    return _FILE_NAMES.fullmatch(file.rpartition("/")[2]) is not None


@dataclass(frozen=True)
class ClassList:
    """The lines of a list, up to its last name. A blank line is ""."""

    lines: tuple[str, ...]
    placeholders: frozenset[str] = _LABELME_PLACEHOLDERS
    """Names that a tool lists for its masks, and that are no class of object."""

    @property
    def names(self) -> list[str]:
        return [line for line in self.lines if line]

    def by_index(self, used_indices: Callable[[], Set[int]]) -> list[str]:
        """The class of each index. A blank line takes up an index, unless it is only spacing."""
        if self._blanks_are_spacing(used_indices):
            return self.names
        return [line or name_for_index(index) for index, line in enumerate(self.lines)]

    def _blanks_are_spacing(self, used_indices: Callable[[], Set[int]]) -> bool:
        """They may be if they all lead the list or follow every name. The labels then decide."""
        names = self.names
        body = list(dropwhile(operator.not_, self.lines))
        double_spaced = body[::2] == names and len(names) > 1
        if len(names) == len(self.lines) or not (double_spaced or body == names):
            return False
        indices = used_indices()
        if any(index >= len(names) for index in indices):
            return False
        if double_spaced and len(names) > 2:  # one blank line between two names is no pattern
            return True
        return not all(self.lines[index] for index in indices)


def read_class_list(path: str) -> ClassList:
    if path.lower().endswith((".yaml", ".yml")):
        from annot.converters.parsing.yaml_files import load_yaml

        names = parse_class_names(load_yaml(path, as_text=True).get("names"))
        return ClassList(tuple(names), frozenset())
    if path.lower().endswith(".pbtxt"):
        return _read_label_map(read_text(path))
    lines = [line.strip() for line in read_text(path).rstrip().split("\n")]
    if os.path.basename(path).lower() == "labelmap.txt":
        rows = [_LABELMAP_ROW.fullmatch(line) for line in lines if line and line[0] != "#"]
        if all(rows):  # CVAT's form
            return ClassList(
                tuple(row[1].strip() for row in rows if row), frozenset({"background"})
            )
    return ClassList(tuple(lines) if any(lines) else ())


def _read_label_map(text: str) -> ClassList:
    """TensorFlow's label map, in the order of its ids, which count from 1."""
    names = {}
    for item in re.findall(r"item\s*:?\s*\{([^}]*)", text):
        fields = {key: name for key, _, name in re.findall(r"""(\w+)\s*:\s*(["'])(.*?)\2""", item)}
        number = re.search(r"\bid\s*:\s*(\d+)", item)
        if (
            number
            and is_index(number[1])
            and (name := fields.get("display_name", fields.get("name")))
        ):
            names[int(number[1])] = name
    return ClassList(tuple(names.get(number, "") for number in range(1, max(names, default=0) + 1)))


def read_given_class_list(path: Path) -> ClassList:
    """The class list that the user named. Nothing is read without it."""
    try:
        return read_class_list(str(path))
    except RecordError as error:
        raise DataError(f"{place(str(path), error.line)}: {error.message}") from None
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}") from None


def parse_class_names(names: Any) -> list[str]:
    """Class names from a list, or from a mapping of index to name in any order."""
    if isinstance(names, dict):
        if not all(is_index(str(key)) for key in names):
            raise RecordError(f"the keys of names must be class indices below {MAX_CLASSES:,}")
        by_index = {int(key): name for key, name in names.items()}
        names = [by_index.get(index, "") for index in range(max(by_index, default=-1) + 1)]
    texts = [expect(name, str, "a class name") for name in expect(names, list, "names")]
    return [name if name.strip() else name_for_index(index) for index, name in enumerate(texts)]


def is_index(text: str) -> bool:
    return text.isdecimal() and len(text) <= _MAX_INDEX_DIGITS and int(text) < MAX_CLASSES


def name_for_index(index: int | str) -> str:
    return f"class_{index}"


def names_past_the_list(listed: int, used: Set[int]) -> dict[int, str]:
    """Names for the indices past a list, up to the highest in use, so that each keeps its place."""
    indices = {*range(listed, min(max(used, default=0), _MAX_FILLED_INDEX)), *used}
    return {index: name_for_index(index) for index in sorted(indices) if index >= listed}


def class_lists_upward(tree: FileTree, folder: str) -> Iterator[list[str]]:
    """The class lists in this folder of the tree and in each above it, as relative paths."""
    for level in _folders_upward(tree, folder):
        entries = sorted(os.listdir(tree.path(level)))
        names = [name for name in entries if name[0] != "." and is_class_list(name)]
        if len(names) > 1:  # beside another list, labels.txt may well be something else
            names = [name for name in names if name != "labels.txt"]
        yield [posixpath.join(level, name) for name in names]


def nearest_class_list(tree: FileTree, folder: str) -> str | None:
    """The class list in this folder of the tree or the nearest above it."""
    for files in class_lists_upward(tree, folder):
        if len(files) > 1 and len({read_class_list(tree.path(f)).lines for f in files}) > 1:
            raise AmbiguityError(
                f"The class lists {' and '.join(map(tree.display_path, files))} differ. "
                "Name the right one with --classes."
            )
        if files:
            return files[0]
    return None


def _folders_upward(tree: FileTree, folder: str) -> Iterator[str]:
    """The folder and those above it. Above the tree, only out of folders like `labels/train`."""
    while folder:
        yield folder
        folder = posixpath.dirname(folder)
    yield ""
    root = Path(tree.root)
    for level, above in zip(("..", "../.."), (root, root.parent)):
        if not is_layout_folder(above.name, tree.known_split_folders):
            return
        yield level
