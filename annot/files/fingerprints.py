"""Recognising an image file again, under any name, without reading all of it."""

import os
import zlib
from collections.abc import Collection, Iterable
from typing import NamedTuple

_SAMPLE_BYTES = 4096


class Fingerprint(NamedTuple):
    """A file's length, and the CRC-32 of 4 KiB each from its start, its middle and its end."""

    size: int
    checksum: int


def fingerprint(path: str) -> Fingerprint | None:
    """None if the file cannot be read."""
    try:
        with open(path, "rb", buffering=0) as file:
            size = file.seek(0, os.SEEK_END)
            checksum = 0
            for start in (0, size // 2, max(size - _SAMPLE_BYTES, 0)):
                file.seek(start)
                checksum = zlib.crc32(file.read(_SAMPLE_BYTES), checksum)
    except OSError:
        return None
    return Fingerprint(size, checksum)


def still_matches(path: str, known: Fingerprint, taken_ns: int) -> bool:
    """A file that has not been written or renamed since the fingerprint was taken is not opened."""
    try:
        status = os.stat(path)
    except OSError:
        return False
    untouched = max(status.st_mtime_ns, status.st_ctime_ns) < taken_ns
    return status.st_size == known.size and (untouched or fingerprint(path) == known)


def find_by_fingerprint(
    wanted: Collection[Fingerprint], paths: Iterable[str]
) -> dict[Fingerprint, str]:
    """The first of these files that has each fingerprint."""
    sizes = {each.size for each in wanted}
    files: dict[Fingerprint, str] = {}
    for path in paths:
        if os.path.isfile(path) and os.path.getsize(path) in sizes and (key := fingerprint(path)):
            files.setdefault(key, path)
    return files
