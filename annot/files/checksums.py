"""Checksums, by which annot tells that a file is still as it wrote it."""

import os
import struct
import zlib
from typing import IO

import xxhash

_CHUNK = 1024**2


def checksum(content: bytes) -> str:
    return xxhash.xxh3_64_hexdigest(content)


def stream_checksum(source: IO[bytes], copy: IO[bytes] | None = None) -> str:
    """The checksum of the rest of `source`, which is written to `copy` on the way."""
    digest = xxhash.xxh3_64()
    while chunk := source.read(_CHUNK):
        digest.update(chunk)
        if copy is not None:
            copy.write(chunk)
    return digest.hexdigest()


def link_checksum(target: str) -> str:
    return checksum(b"link to " + os.fsencode(target))


def file_checksum(path: str | os.PathLike[str]) -> str:
    """That of a symbolic link is of where it points, not of what lies there."""
    if os.path.islink(path):
        return link_checksum(os.readlink(path))
    if not os.path.isfile(path):  # reading a named pipe would never end
        return ""
    with open(path, "rb", buffering=0) as file:
        return stream_checksum(file)


def sealed(content: bytes) -> bytes:
    """A PNG, JPEG or HTML file with its own checksum added as a comment."""
    comment, trailer = _seal(content)
    end = len(content) - trailer
    return content[:end] + comment + content[end:]


def is_sealed(content: bytes) -> bool:
    """Whether `sealed` made this, and nothing has changed it since."""
    comment, trailer = _seal(content)
    end = len(content) - trailer
    return sealed(content[: end - len(comment)] + content[end:]) == content


def _seal(content: bytes) -> tuple[bytes, int]:
    """The comment, and how many of the file's last bytes must stay behind it."""
    text = f"annot {checksum(content)}".encode()
    if content.startswith(b"\x89PNG"):
        chunk = b"tEXtchecksum\0" + text
        return struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)), 12
    if content.startswith(b"\xff\xd8"):
        return b"\xff\xfe" + struct.pack(">H", len(text) + 2) + text, 2
    return b"\n<!-- " + text + b" -->\n", 0
