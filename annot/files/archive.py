"""Unpacking a zip or a tar of a dataset into scratch space."""

import gzip
import lzma
import shutil
import tarfile
import zipfile
import zlib
from pathlib import Path

from annot.errors import DataError
from annot.files.marker import MARKER_FILE
from annot.files.scratch import scratch_path

MAX_BYTES = 500 * 1024**3
MAX_FILES = 5_000_000
# Labels alone shrink about 50-fold at most. Below 1 GiB the ratio does no harm.
MAX_RATIO = 200
_HARMLESS_BYTES = 1024**3
_UTF8_NAME_FLAG = 0x800
_TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar.zst")
_BAD_ARCHIVE_ERRORS = (
    tarfile.TarError,
    gzip.BadGzipFile,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    RuntimeError,
    ValueError,
)


def is_archive(name: str) -> bool:
    return name.lower().endswith((".zip", *_TAR_SUFFIXES))


def unpack(archive: Path) -> Path:
    """The folder of the unpacked files."""
    folder = scratch_path()
    folder.mkdir()
    try:
        (_unpack_zip if archive.suffix.lower() == ".zip" else _unpack_tar)(archive, folder)
    except _BAD_ARCHIVE_ERRORS as error:
        raise DataError(f"{archive} cannot be unpacked: {error}") from None
    # An archive of one folder is that folder, even if annot wrote it and so would skip it.
    inner = [each for each in folder.iterdir() if each.name != "__MACOSX" and each.name[0] != "."]
    if len(inner) == 1 and (inner[0] / MARKER_FILE).is_file():
        return inner[0]
    return folder


def _unpack_zip(archive: Path, folder: Path) -> None:
    """`zipfile` keeps `..` and absolute names inside the folder."""
    with zipfile.ZipFile(archive) as packed:
        members = packed.infolist()
        size = sum(member.file_size for member in members)
        _check_size(archive, len(members), size, shutil.disk_usage(folder).free)
        for member in members:
            member.filename = _member_name(member)
            if member.filename.strip("/."):
                packed.extract(member, folder)


def _unpack_tar(archive: Path, folder: Path) -> None:
    """A tar has no index, so its size is checked on the way. No file or link may leave the folder."""
    size, free_bytes = 0, shutil.disk_usage(folder).free
    with tarfile.open(archive) as packed:
        for count, member in enumerate(packed, 1):
            size += member.size
            _check_size(archive, count, size, free_bytes)
            packed.extract(member, folder, set_attrs=False, filter="data")


def _member_name(member: zipfile.ZipInfo) -> str:
    """macOS and many tools write UTF-8 names without setting the flag that says so."""
    name = member.filename
    if not member.flag_bits & _UTF8_NAME_FLAG:
        name = name.encode("cp437").decode(errors="backslashreplace").replace("\\x", "%")
    return name.replace("\\", "/")


def _check_size(archive: Path, files: int, size: int, free_bytes: int) -> None:
    if files > MAX_FILES:
        raise DataError(f"{archive} holds more than the limit of {MAX_FILES:,} files.")
    if size > min(MAX_BYTES, max(_HARMLESS_BYTES, MAX_RATIO * archive.stat().st_size)):
        raise DataError(
            f"{archive} unpacks to {size:,} bytes, over the limit of {MAX_RATIO} times its size "
            f"or {MAX_BYTES // 1024**3} GiB. If you trust it, unpack it and give the folder."
        )
    if size > free_bytes:
        raise DataError(f"{archive} unpacks to {size:,} bytes; temporary space has {free_bytes:,}.")
