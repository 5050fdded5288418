"""Checksums, by which annot tells that a file is still as it wrote it."""

import os
import struct
import zlib
from typing import IO

import xxhash

_CHUNK_BYTES = 1024**2
# What must stay last in the file: PNG's IEND chunk, and JPEG's end-of-image marker.
_PNG_TRAILER_BYTES = 12
_JPEG_TRAILER_BYTES = 2


def checksum(content: bytes) -> str:
    return xxhash.xxh3_64_hexdigest(content)


def stream_checksum(source: IO[bytes], copy: IO[bytes] | None = None) -> str:
    """The checksum of the rest of `source`, which is written to `copy` on the way."""
    digest = xxhash.xxh3_64()
    while chunk := source.read(_CHUNK_BYTES):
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


def embed_checksum(content: bytes) -> bytes:
    """A PNG, JPEG or HTML file with its own checksum added as a comment."""
    comment, position = _checksum_comment(content)
    return content[:position] + comment + content[position:]


def matches_embedded_checksum(content: bytes) -> bool:
    """Whether `embed_checksum` made this, and nothing has changed it since."""
    comment, end = _checksum_comment(content)  # all comments of one file type are equally long
    without_comment = content[: end - len(comment)] + content[end:]
    return embed_checksum(without_comment) == content


def _checksum_comment(content: bytes) -> tuple[bytes, int]:
    """The comment in the syntax of this file type, and the position at which to insert it."""
    text = f"annot {checksum(content)}".encode()
    if content.startswith(b"\x89PNG"):
        data = b"checksum\0" + text
        chunk = b"tEXt" + data
        comment = struct.pack(">I", len(data)) + chunk + struct.pack(">I", zlib.crc32(chunk))
        return comment, len(content) - _PNG_TRAILER_BYTES
    if content.startswith(b"\xff\xd8"):
        comment = b"\xff\xfe" + struct.pack(">H", len(text) + 2) + text  # the length counts itself
        return comment, len(content) - _JPEG_TRAILER_BYTES
    return b"\n<!-- " + text + b" -->\n", len(content)
