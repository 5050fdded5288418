"""The folder in which a frozen backbone's features are kept from one command to the next.

Each entry is one file that appears whole, so any number of processes may share the folder. An
entry may be gone at any time, and is then computed again.
"""

import math
import os
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from annot.errors import UsageError
from annot.output.staging import staged_file

GIGABYTE = 10**9
_DEFAULT_GIGABYTES = 10
# The cache does not grow into this last part of a disk.
_MIN_FREE_BYTES = 2 * GIGABYTE
# The folder is measured again each time that this share of its bound has been written.
_TRIM_SHARE = 0.02
_SUFFIX = ".safetensors"
# Entries, and what a killed process left of one. No other file is ever counted or deleted.
_OWN_NAME = re.compile(r"(\.partial-[0-9a-f]{8}-)?[0-9a-f]{28,32}\.safetensors")


@dataclass(frozen=True)
class CacheUsage:
    folder: Path
    entries: int
    bytes: int
    max_bytes: int
    bytes_cleared: int


def cache(*, clear: bool = False) -> CacheUsage:
    """Where the feature cache is and how much it holds. `clear` empties it first."""
    store = FeatureCache()
    cleared = store.shrink_to(0) if clear else 0
    sizes = [status.st_size for _, status in store.files()]
    return CacheUsage(store.folder, len(sizes), sum(sizes), store.max_bytes, cleared)


class FeatureCache:
    """Past its bound, it deletes the entries that were used longest ago."""

    def __init__(self) -> None:
        caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        root = Path(os.environ.get("ANNOT_CACHE") or caches / "annot")
        self.folder = root.expanduser().absolute() / "features"
        self.max_bytes = _bound_in_bytes()
        self._writable_bytes = 0

    def path(self, key: str) -> Path:
        return self.folder / (key + _SUFFIX)

    def keys_from(self, prefix: str) -> list[str]:
        """Those of the entries whose keys begin so."""
        return sorted(file.stem for file in self.folder.glob(f"{prefix}*{_SUFFIX}"))

    def find(self, key: str) -> Path | None:
        """The entry's file, which now counts as just used."""
        file = self.path(key)
        with suppress(OSError):
            os.utime(file)
        return file if os.path.isfile(file) else None

    def add(self, key: str, content: bytes) -> None:
        """Where the folder is full or cannot be written, nothing is kept."""
        if len(content) > self._writable_bytes:
            capacity = self.capacity()
            if len(content) > capacity:
                return
            self._writable_bytes = max(int(_TRIM_SHARE * capacity), len(content))
            self.shrink_to(capacity - self._writable_bytes)
        self._writable_bytes -= len(content)
        with suppress(OSError), staged_file(self.path(key)) as file:
            file.write_bytes(content)

    def capacity(self) -> int:
        """The bytes that it can hold on its disk as that is now."""
        try:
            # Entries hold small copies of the images, so they are for their owner alone.
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            free = shutil.disk_usage(self.folder).free
        except OSError:
            return 0
        if not os.access(self.folder, os.W_OK):
            return 0
        held = sum(status.st_size for _, status in self.files())
        return max(min(self.max_bytes, held + free - _MIN_FREE_BYTES), 0)

    def files(self) -> list[tuple[str, os.stat_result]]:
        found = []
        with suppress(OSError), os.scandir(self.folder) as entries:
            for entry in entries:
                if _OWN_NAME.fullmatch(entry.name):
                    with suppress(FileNotFoundError):
                        found.append((entry.path, entry.stat()))
        return found

    def shrink_to(self, size: int) -> int:
        """The number of bytes that were deleted."""
        kept = deleted = 0
        for path, status in sorted(self.files(), key=lambda each: -each[1].st_mtime_ns):
            kept += status.st_size
            if kept > size or not size:
                with suppress(OSError):
                    os.unlink(path)
                    deleted += status.st_size
        return deleted


def _bound_in_bytes() -> int:
    text = os.environ.get("ANNOT_CACHE_GB") or str(_DEFAULT_GIGABYTES)
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return round(float(text) * GIGABYTE)
    raise UsageError(f"ANNOT_CACHE_GB must be a number from 0 up, such as 2.5; got {text!r}")
