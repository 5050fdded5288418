"""annot's hidden working files beside an output: what is being built, and the lock."""

import errno
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout

from annot.errors import OutputError
from annot.files.checksums import checksum

_WORKING_NAME = re.compile(r"\.(partial|old|lock)-[0-9a-f]{8}-.*")
# Only the end of a long name is kept, so that the working name is not too long for the file system.
_MAX_NAME_LENGTH = 40


def is_working_name(name: str) -> bool:
    return name[0] == "." and bool(_WORKING_NAME.fullmatch(name))


def working_path(folder: Path, purpose: Literal["partial", "old"], name: str) -> Path:
    return folder / f".{purpose}-{secrets.token_hex(4)}-{name[-_MAX_NAME_LENGTH:]}"


def lock_path(folder: Path, name: str) -> Path:
    key = checksum(os.fsencode(name))[:8]
    return folder / f".lock-{key}-{name[-_MAX_NAME_LENGTH:]}"


def working_folder(target: Path) -> Path:
    """The parent of `target`. A folder that cannot be renamed is worked on from the inside."""
    if target.is_dir() and (_is_mount_point(target) or not os.access(target.parent, os.W_OK)):
        return target
    return target.parent


def _is_mount_point(folder: Path) -> bool:
    # `ismount` misses a bind mount within one file system, as a Docker volume often is. Linux
    # refuses a rename across any mount before it finds that there is no such file.
    absent = working_path(folder, "partial", "probe")
    try:
        absent.rename(folder.parent / absent.name)
    except OSError as error:
        if error.errno == errno.EXDEV:
            return True
    return os.path.ismount(folder)


@contextmanager
def file_lock(file: Path, out: Path) -> Iterator[None]:
    """Keep other writers from `out`. The system lifts the lock when its process dies."""
    new_folders = list(takewhile(lambda folder: not folder.exists(), file.parents))
    lock = FileLock(file, blocking=False)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise OutputError(
            f"Another annot command is writing {out}. Wait for it, or choose another with -o."
        ) from None
    except OSError as error:
        raise OutputError(f"{out} cannot be written: {error.strerror}.") from error
    try:
        yield
    finally:
        with suppress(OSError):  # while it is held, so that no one gets a lock on a deleted file
            file.unlink()
        lock.release()
        with suppress(OSError):
            for folder in new_folders:
                folder.rmdir()
