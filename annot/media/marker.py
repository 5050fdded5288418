"""The hidden file by which annot knows a folder that it wrote."""

from pathlib import Path

import msgspec

MARKER = ".annot"


class Marker(msgspec.Struct):
    """`files` are the relative paths written; a folder in `folders` is annot's with all it holds."""

    kind: str
    splits: list[str] = []
    files: list[str] = []
    folders: list[str] = []


def read_marker(folder: Path) -> Marker | None:
    try:
        return msgspec.json.decode((folder / MARKER).read_bytes(), type=Marker)
    except (OSError, ValueError):
        return None


def write_marker(folder: Path, marker: Marker) -> None:
    (folder / MARKER).write_bytes(msgspec.json.encode(marker))


def adopt_folder(output: Path, name: str) -> None:
    """Count a sub-folder that is about to be written as part of an output."""
    if marker := read_marker(output):
        marker.folders.append(name)
        write_marker(output, marker)
