"""Files that list a dataset's classes in order."""

import operator
import os
import posixpath
import re
from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path
from typing import Any

from annot.converters.parsing.text_files import read_text
from annot.converters.parsing.values import RecordError, expect
from annot.errors import AmbiguityError, DataError
from annot.files.names import is_layout
from annot.files.tree import Tree
from annot.findings import place

CLASS_FILE = "classes.txt"
_FILE_NAMES = re.compile(r"(?i)(_?classes|class_names|labels|labelmap)\.txt|.+\.(names|labels)")
_LABELMAP_ROW = re.compile(r"(.*):(\d+,\d+,\d+)?:[^:]*:[^:]*")
_LABELME_PLACEHOLDERS = frozenset({"__ignore__", "_background_"})
MAX_CLASSES = 1_000_000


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

    def by_index(self, used: Callable[[], Set[int]]) -> list[str]:
        """The class of each index. Each line keeps its own, unless the blank ones are only spacing.

        They may be if they all lead the list or follow every name. `used` gives the indices that the
        labels have, which decide.
        """
        names = self.names
        body = list(dropwhile(operator.not_, self.lines))
        double_spaced = body[::2] == names and len(names) > 1
        if len(names) < len(self.lines) and (double_spaced or body == names):
            indices = used()
            fits = all(index < len(names) for index in indices)
            # One blank line between two names is no pattern.
            if fits and (
                (double_spaced and len(names) > 2) or not all(self.lines[i] for i in indices)
            ):
                return names
        return [line or unnamed_class(index) for index, line in enumerate(self.lines)]


def read_class_list(path: str) -> ClassList:
    if path.lower().endswith((".yaml", ".yml")):
        from annot.converters.parsing.yaml_files import load_yaml

        names = names_from(load_yaml(path, as_text=True).get("names"))
        return ClassList(tuple(names), frozenset())
    lines = [line.strip() for line in read_text(path).rstrip().split("\n")]
    if os.path.basename(path).lower() == "labelmap.txt":
        rows = [_LABELMAP_ROW.fullmatch(line) for line in lines if line and line[0] != "#"]
        if all(rows):  # CVAT's form
            return ClassList(
                tuple(row[1].strip() for row in rows if row), frozenset({"background"})
            )
    return ClassList(tuple(lines) if any(lines) else ())


def given_classes(path: Path) -> ClassList:
    """The class list that the user named. Nothing is read without it."""
    try:
        return read_class_list(str(path))
    except RecordError as error:
        raise DataError(f"{place(str(path), error.line)}: {error.message}") from None
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}") from None


def names_from(names: Any) -> list[str]:
    """Class names from a list, or from a mapping of index to name in any order."""
    if isinstance(names, dict):
        if not all(is_index(str(key)) for key in names):
            raise RecordError(f"the keys of names must be class indices below {MAX_CLASSES:,}")
        by_index = {int(key): name for key, name in names.items()}
        names = [by_index.get(index, "") for index in range(max(by_index, default=-1) + 1)]
    texts = [expect(name, str, "a class name") for name in expect(names, list, "names")]
    return [name if name.strip() else unnamed_class(index) for index, name in enumerate(texts)]


def is_index(text: str) -> bool:
    return text.isdecimal() and len(text) < 20 and int(text) < MAX_CLASSES


def unnamed_class(index: int | str) -> str:
    return f"class_{index}"


def unnamed_classes(listed: int, used: Set[int]) -> dict[int, str]:
    """Names for the indices past a list, up to the highest in use, so that each keeps its place."""
    indices = {*range(listed, min(max(used, default=0), 10_000)), *used}
    return {index: unnamed_class(index) for index in sorted(indices) if index >= listed}


def nearest_class_list(tree: Tree, folder: str) -> str | None:
    """The class list in this folder of the tree or the nearest above it, as a relative path."""
    for level in _upward(tree, folder):
        found = [
            n for n in sorted(os.listdir(tree.path(level))) if n[0] != "." and is_class_list(n)
        ]
        files = [
            posixpath.join(level, name) for name in found if name != "labels.txt" or len(found) == 1
        ]
        if len(files) > 1 and len({read_class_list(tree.path(f)).lines for f in files}) > 1:
            raise AmbiguityError(
                f"The class lists {' and '.join(map(tree.shown, files))} differ. "
                "Name the right one with --classes."
            )
        if files:
            return files[0]
    return None


def _upward(tree: Tree, folder: str) -> Iterator[str]:
    while folder:
        yield folder
        folder = posixpath.dirname(folder)
    yield ""
    root = Path(tree.root)
    for level, above in zip(("..", "../.."), (root, root.parent)):
        if not is_layout(above.name, tree.own_splits):
            return
        yield level
