"""Temporary files for images that a source embeds, packs or links to. They last until exit."""

import itertools
import os
import tempfile
import threading
from collections.abc import Iterable
from pathlib import Path

_lock = threading.Lock()
_numbers = itertools.count()
_root: tempfile.TemporaryDirectory[str] | None = None


def scratch_path(suffix: str = "") -> Path:
    global _root
    with _lock:
        if _root is None:
            _root = tempfile.TemporaryDirectory(prefix="annot-")
        return Path(_root.name, f"{next(_numbers)}{suffix}")


def scratch_file(content: bytes) -> str:
    path = scratch_path()
    path.write_bytes(content)
    return str(path)


def any_scratch(files: Iterable[str | None]) -> bool:
    return any(file and is_scratch(file) for file in files)


def is_scratch(file: str) -> bool:
    return _root is not None and file.startswith(_root.name + os.sep)
