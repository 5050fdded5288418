"""Image headers and pixels, always in the upright frame that EXIF orientation defines."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from PIL import ExifTags, Image, ImageOps, PngImagePlugin, UnidentifiedImageError

from annot.schema.errors import DataError
from annot.schema.rules import MAX_PIXELS

SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"}
    | {".avif", ".jp2", ".ppm", ".pgm"}
)
# Pillow picks the decoder by content. Naming them keeps it from running Ghostscript on an EPS.
_DECODERS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "JPEG2000", "PPM")

# Pillow refuses at twice this value. Its own limit would turn aerial images away.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)

_SIGNATURE = "Drawn by annot"

ImageSource = str | Path | IO[bytes]


class ImageError(DataError):
    """An image file cannot be decoded."""


class ImageTooLargeError(ImageError):
    """An image has more pixels than annot accepts."""


class Header(NamedTuple):
    """Upright size. `sideways` is the EXIF orientation if it swaps width and height, else 0."""

    width: int
    height: int
    sideways: int
    suffix: str
    drawn_by_annot: bool


@contextmanager
def _opened(source: ImageSource) -> Iterator[Image.Image]:
    name = source if isinstance(source, str | Path) else "the embedded image"
    try:
        with Image.open(source, formats=_DECODERS) as image:
            yield image
    except Image.DecompressionBombError:
        raise ImageTooLargeError(f"{name} is over the limit of {MAX_PIXELS:,} pixels") from None
    except MemoryError:
        raise
    except Exception as error:  # Pillow's decoders fail on damaged files in many ways
        detail = "" if isinstance(error, UnidentifiedImageError) else f" ({error})"
        raise ImageError(f"{name} is not a readable image{detail}") from None


def read_header(source: ImageSource) -> Header:
    with _opened(source) as image:
        # A PNG without an EXIF chunk in its header would be decoded in the search for one.
        # Pillow reports a TIFF's size upright already.
        turned = "exif" in image.info and image.getexif().get(ExifTags.Base.Orientation)
        sideways = int(turned or 0) if turned in (5, 6, 7, 8) else 0
        width, height = image.size[::-1] if sideways else image.size
        kind = (image.format or "").lower()
        drawn = image.info.get("comment") in (_SIGNATURE, _SIGNATURE.encode())
    suffix = {"jpeg": "jpg", "mpo": "jpg", "jpeg2000": "jp2"}.get(kind, kind)
    return Header(width, height, sideways, f".{suffix}", drawn)


def save_drawing(image: Image.Image, path: Path) -> None:
    """Signed, so that a grid saved inside a dataset is never taken for one of its images."""
    info = PngImagePlugin.PngInfo()
    info.add_text("comment", _SIGNATURE)
    image.save(path, pnginfo=info, comment=_SIGNATURE, quality=90, compress_level=3)


def is_drawing(path: str | Path) -> bool:
    try:
        return read_header(path).drawn_by_annot
    except ImageError:
        return False


def load_upright(
    source: ImageSource, at_least: int | None = None, mode: str = "RGB"
) -> Image.Image:
    """The pixels. With `at_least`, a JPEG may be decoded smaller, down to that many a side."""
    with _opened(source) as image:
        if at_least:
            image.draft(mode, (at_least, at_least))
        upright = ImageOps.exif_transpose(image)
        if upright.mode.startswith(("I", "F")):
            # Converting would clip 16-bit values to white; spread their range over 8 bits.
            upright = upright.convert("F")
            low, high = upright.getextrema()
            scale = 255 / (high - low or 1)  # type: ignore[operator]
            upright = upright.point(lambda value: (value - low) * scale)
        return upright.convert(mode)
