"""The hidden file by which annot knows a folder that it wrote, and each file in it."""

from collections.abc import Mapping
from pathlib import Path

import msgspec

MARKER_FILE = ".annot"
RUN_KIND = "run"
"""The kind of a folder that holds a trained model."""


class Marker(msgspec.Struct):
    """`kind` is a format's name, or what else the folder is. `splits` are its split folders."""

    kind: str
    splits: list[str] = []


class _Contents(msgspec.Struct):
    """Read apart from the `Marker`, because it is long and only a writer needs it."""

    checksums: dict[str, str]


def _read[Part: (Marker, _Contents)](folder: Path, part: type[Part]) -> Part | None:
    try:
        return msgspec.json.decode((folder / MARKER_FILE).read_bytes(), type=part)
    except OSError, ValueError:
        return None


def read_marker(folder: Path) -> Marker | None:
    return _read(folder, Marker)


def read_checksums(folder: Path) -> dict[str, str] | None:
    """By each file's relative path. None without a marker, or with one of annot 0.1.0."""
    contents = _read(folder, _Contents)
    return None if contents is None else contents.checksums


def encode_marker(marker: Marker, checksums: Mapping[str, str]) -> bytes:
    document = {**msgspec.structs.asdict(marker), "checksums": dict(sorted(checksums.items()))}
    return msgspec.json.encode(document)
