"""Upright copies of images that an EXIF tag turns, for the many programs that ignore that tag."""

import io
import os
import re
from typing import IO, Any

from PIL import ExifTags, Image, ImageFile

from annot.images.decoding import ImageError, decode_upright, open_image, orientation_of

_QUALITY = 95
# JPEG markers. EXIF is in an APP1 segment, which comes before the scan.
_MARKER_PREFIX = 0xFF
_APP1 = 0xE1
_START_OF_SCAN = 0xDA
_XMP_ORIENTATION = re.compile(rb'tiff:Orientation="\d"|<tiff:Orientation>\d</tiff:Orientation>')
_ENCODINGS: dict[str, dict[str, Any]] = {
    "JPEG": {"quality": _QUALITY, "subsampling": 0},
    "AVIF": {"quality": _QUALITY, "subsampling": "4:4:4"},
    "WEBP": {"lossless": True},  # its lossy form blurs colour at any quality
    "TIFF": {"compression": "tiff_adobe_deflate"},
}


def upright_copy(file: IO[bytes]) -> bytes | None:
    """The image in its own file type, with the pixels turned and the tag gone.

    None if it is upright already, or cannot be decoded. `file` is left at its start.
    """
    try:
        if _is_jpeg_without_exif(file):
            return None
        with open_image(file) as image:
            if orientation_of(image) == 1:
                return None
            if isinstance(image, Image.Image):
                return _encode_upright(image)
            return image.encode(image.upright_pixels())
    except ImageError:
        return None
    finally:
        file.seek(0)


def _is_jpeg_without_exif(file: IO[bytes]) -> bool:
    """Most images are, and this tells many times faster than Pillow opens them."""
    file.seek(0)
    if file.read(2) != b"\xff\xd8":
        return False
    while len(segment := file.read(4)) == 4 and segment[0] == _MARKER_PREFIX:
        marker = segment[1]
        length = int.from_bytes(segment[2:])  # which counts its own two bytes
        if marker == _START_OF_SCAN:
            return True
        if marker in (_APP1, _MARKER_PREFIX) or length < 2:
            break
        file.seek(length - 2, os.SEEK_CUR)
    return False


def _encode_upright(image: ImageFile.ImageFile) -> bytes:
    kind = "JPEG" if image.format == "MPO" else str(image.format)
    upright = decode_upright(image)
    options: dict[str, Any] = {
        key: image.info[key] for key in ("icc_profile", "dpi", "transparency") if key in image.info
    }
    if kind == "TIFF":
        # A copy has none of the file's tags, which describe the stored pixels.
        upright = upright.copy()
    else:
        options["exif"] = _exif_without_orientation(image)
        options["xmp"] = _XMP_ORIENTATION.sub(b"", image.info.get("xmp") or b"")
    content = io.BytesIO()
    upright.save(content, kind, **options, **_ENCODINGS.get(kind, {}))
    return content.getvalue()


def _exif_without_orientation(image: Image.Image) -> bytes:
    exif = image.getexif()
    del exif[ExifTags.Base.Orientation]
    try:
        return exif.tobytes()
    except Exception:  # cameras write tags that Pillow reads and then fails to write in many ways
        return b""
