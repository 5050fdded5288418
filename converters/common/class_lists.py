"""Files that list a dataset's classes in order."""

import os
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from annot.converters.common.text_files import read_lines
from annot.converters.common.values import RecordError, expect
from annot.media.names import is_layout
from annot.media.tree import Tree
from annot.schema.errors import AmbiguityError, DataError
from annot.schema.findings import place

CLASS_FILE = "classes.txt"
_FILE_NAMES = re.compile(r"(?i)(_?classes|class_names|labels|labelmap)\.txt|.+\.(names|labels)")
_LABELMAP_ROW = re.compile(r"(.*):(\d+,\d+,\d+)?:[^:]*:[^:]*")
MAX_CLASSES = 1_000_000


def is_class_list(file: str) -> bool:
    return _FILE_NAMES.fullmatch(file.rpartition("/")[2]) is not None


def read_class_list(path: str) -> list[str]:
    if path.lower().endswith((".yaml", ".yml")):
        from annot.converters.common.yaml_files import load_yaml

        return names_from(load_yaml(path, as_text=True).get("names"))
    names = [name for _, name in read_lines(path)]
    if os.path.basename(path).lower() == "labelmap.txt":
        rows = [_LABELMAP_ROW.fullmatch(name) for name in names if not name.startswith("#")]
        if all(rows):  # CVAT's form, which adds a background class for segmentation
            return [row[1] for row in rows if row and row[1] != "background"]
    return [name for name in names if name not in ("__ignore__", "_background_")]


def given_classes(path: Path) -> list[str]:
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
        if not all(str(key).isdecimal() and int(key) < MAX_CLASSES for key in names):
            raise RecordError(f"the keys of names must be class indices below {MAX_CLASSES:,}")
        by_index = {int(key): name for key, name in names.items()}
        names = [by_index.get(index, "") for index in range(max(by_index, default=-1) + 1)]
    texts = [expect(name, str, "a class name") for name in expect(names, list, "names")]
    return [name if name.strip() else unnamed_class(index) for index, name in enumerate(texts)]


def unnamed_class(index: int) -> str:
    return f"class_{index}"


def nearest_class_list(tree: Tree, folder: str) -> str | None:
    """The class list in this folder of the tree or the nearest above it, as a relative path."""
    for level in _upward(tree, folder):
        found = [
            n for n in sorted(os.listdir(tree.path(level))) if n[0] != "." and is_class_list(n)
        ]
        files = [
            posixpath.join(level, name) for name in found if name != "labels.txt" or len(found) == 1
        ]
        if len(files) > 1 and len({tuple(read_class_list(tree.path(f))) for f in files}) > 1:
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
