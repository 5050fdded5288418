"""Copies of the images that a browser cannot show, or would show the wrong way up."""

import os
from collections.abc import Sequence
from contextlib import suppress

import xxhash
from PIL import Image

from annot.images.decoding import (
    ImageError,
    encode_drawing,
    load_upright,
    open_image,
    orientation_of,
)
from annot.runtime.parallel import in_threads
from annot.viewer.database import home
from annot.viewer.fields import Document

_MAX_SIDE = 8192
_JPEG_START = b"\xff\xd8"
_BROWSER_FORMATS = {"PNG", "WEBP", "GIF", "BMP", "AVIF"}
_BROWSER_MODES = {"1", "L", "LA", "P", "RGB", "RGBA"}


def file_fields(files: Sequence[str | None], rows: Sequence[int]) -> dict[int, Document]:
    """For those of the rows that have a file: the `filepath` to show, and a copy's `original`."""
    present = {row: file for row in rows if (file := files[row])}
    fields: dict[int, Document] = {row: {"filepath": file} for row, file in present.items()}
    unfit = [row for row, file in present.items() if not _browser_shows(file)]
    for row, preview in zip(unfit, in_threads(_preview, map(present.__getitem__, unfit))):
        if preview:
            fields[row] = {"filepath": preview, "original": present[row]}
    return fields


def _browser_shows(file: str) -> bool:
    """Only in a JPEG do all browsers apply the EXIF orientation."""
    with suppress(OSError, ImageError), open(file, "rb") as content:
        if content.read(len(_JPEG_START)) == _JPEG_START:
            return True
        with open_image(file) as image:
            return (
                isinstance(image, Image.Image)
                and image.format in _BROWSER_FORMATS
                and image.mode in _BROWSER_MODES
                and orientation_of(image) == 1
            )
    return False


def _preview(file: str) -> str | None:
    try:
        status = os.stat(file)
        key = xxhash.xxh3_128_hexdigest(repr((file, status.st_size, status.st_mtime_ns)).encode())
        path = home() / "previews" / f"{key}.jpg"
        if path.exists():
            return str(path)
        image = load_upright(file)
    except OSError, ImageError:  # `check` reports such a file
        return None
    image.thumbnail((_MAX_SIDE, _MAX_SIDE))
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{os.urandom(4).hex()}")
    partial.write_bytes(encode_drawing(image, "JPEG"))
    return str(partial.replace(path))
