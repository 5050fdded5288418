"""Temporary files for images that a source embeds, packs or links to. They last until exit."""

import itertools
import os
import tempfile
from functools import cache
from pathlib import Path

_numbers = itertools.count()


@cache
def _root() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="annot-")


def scratch_path(suffix: str = "") -> Path:
    return Path(_root().name, f"{next(_numbers)}{suffix}")


def scratch_file(content: bytes) -> str:
    path = scratch_path()
    path.write_bytes(content)
    return str(path)


def is_scratch(file: str) -> bool:
    return bool(_root.cache_info().currsize) and file.startswith(_root().name + os.sep)
