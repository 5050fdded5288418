"""Image headers and pixels, always in the upright frame that EXIF orientation defines.

Worker processes import this module to read headers, so it imports numpy only where that is needed.
"""

import io
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from PIL import ExifTags, Image, ImageFile, PngImagePlugin, UnidentifiedImageError

from annot.errors import DataError

if TYPE_CHECKING:
    from annot.images.rasters import Raster

MAX_PIXELS = 1_000_000_000
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"}
    | {".avif", ".jp2", ".ppm", ".pgm", ".heic", ".heif"}
)
# The decoder is picked by content. Naming them keeps Pillow from running Ghostscript on an EPS.
_DECODERS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF", "JPEG2000")
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_HEIC_BRANDS = (b"ftypheic", b"ftypheix", b"ftyphevc")
NEEDS_HEIC = 'a HEIC image needs `pip install "annot-toolkit[heic]"`'
_PNG_BIT_DEPTH_OFFSET = 24
_SUFFIX_OF_FORMAT = {"JPEG": ".jpg", "MPO": ".jpg", "JPEG2000": ".jp2", "HEIF": ".heic"}
_SIGNATURE = "Drawn by annot"

_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
"""What makes an image upright, by its EXIF orientation."""
_SIDEWAYS_ORIENTATIONS = (5, 6, 7, 8)

ImageSource = str | Path | IO[bytes]


class ImageError(DataError):
    """An image file cannot be decoded."""


class ImageTooLargeError(ImageError):
    """An image has more pixels than annot accepts."""


class ImageHeader(NamedTuple):
    """Upright size. `sideways` is the EXIF orientation if it swaps width and height, else 0.

    `fits_rgb` says that 8-bit RGB can hold the image: it has no more depth, bands or transparency.
    """

    width: int
    height: int
    sideways: int
    suffix: str
    drawn_by_annot: bool
    fits_rgb: bool


# Aerial images exceed Pillow's limit on pixels, which is one number for the whole process and is
# checked in several places. Changing it would take the protection away from the caller's own threads.
# So the check is wrapped, and stays Pillow's everywhere but inside `_own_pixel_limit`.
_PILLOW_CHECK_NAME = "_decompression_bomb_check"
_pillow_check: Any = vars(Image).get(_PILLOW_CHECK_NAME)
_uses_own_limit = ContextVar("uses_own_pixel_limit", default=False)


def _check_pixel_limit(size_wh: tuple[int, int]) -> None:
    if size_wh[0] * size_wh[1] > MAX_PIXELS:
        raise Image.DecompressionBombError(f"over the limit of {MAX_PIXELS:,} pixels")


def _check_either_limit(size: tuple[int, int], **keywords: bool) -> None:
    if _uses_own_limit.get():
        _check_pixel_limit(size)
    else:
        _pillow_check(size, **keywords)


setattr(Image, _PILLOW_CHECK_NAME, _check_either_limit)


@contextmanager
def _own_pixel_limit() -> Iterator[None]:
    token = _uses_own_limit.set(True)
    try:
        yield
    finally:
        _uses_own_limit.reset(token)


@contextmanager
def open_image(source: ImageSource) -> Iterator[ImageFile.ImageFile | Raster]:
    """The image, not yet decoded: a `Raster` where Pillow would lose its depth or bands."""
    name = source if isinstance(source, str | Path) else "the embedded image"
    try:
        with _own_pixel_limit(), ExitStack() as stack:
            if isinstance(source, str | Path):
                source = stack.enter_context(open(source, "rb"))
            image = _identify(source)
            _check_pixel_limit(image.size)
            yield image
    except Image.DecompressionBombError as error:
        raise ImageTooLargeError(f"{name} is {error}") from None
    except ImageError, MemoryError:
        raise
    except Exception as error:  # decoders fail on damaged files in many ways
        detail = "" if isinstance(error, UnidentifiedImageError) else f" ({error})"
        raise ImageError(f"{name} is not a readable image{detail}") from None


def _identify(file: IO[bytes]) -> ImageFile.ImageFile | Raster:
    file.seek(0)
    start = file.read(_PNG_BIT_DEPTH_OFFSET + 1)
    if start.startswith(_TIFF_STARTS):
        from annot.images.rasters import tiff_raster

        if raster := tiff_raster(file):
            return raster
    if start[4:12] in _HEIC_BRANDS:
        return _open_heic(file)
    image = Image.open(file, formats=_DECODERS)
    if image.format == "PNG" and start[_PNG_BIT_DEPTH_OFFSET] == 16:
        from annot.images.rasters import png_raster

        return png_raster(file, image.size, orientation_of(image))
    return image


def _open_heic(file: IO[bytes]) -> ImageFile.ImageFile:
    """The decoder turns the pixels upright itself."""
    try:
        from pillow_heif import HeifImageFile
    except ImportError:
        raise ImageError(NEEDS_HEIC) from None
    file.seek(0)
    image: ImageFile.ImageFile = HeifImageFile(file)
    return image


def orientation_of(image: Image.Image | Raster) -> int:
    """The EXIF orientation of the stored pixels, from 1 for upright to 8."""
    if not isinstance(image, Image.Image):
        stated = image.orientation
    elif image.format == "TIFF" or "exif" in image.info:
        stated = image.getexif().get(ExifTags.Base.Orientation, 1)
    else:  # a PNG would be decoded in the search for a tag
        stated = 1
    return int(stated) if stated in _TO_UPRIGHT else 1


def read_header(source: ImageSource) -> ImageHeader:
    with open_image(source) as image:
        orientation = orientation_of(image)
        sideways = orientation if orientation in _SIDEWAYS_ORIENTATIONS else 0
        if isinstance(image, Image.Image):
            if image.format == "TIFF":  # Pillow gives its size upright
                sideways = 0
            drawn = image.info.get("comment") in (_SIGNATURE, _SIGNATURE.encode())
            fits_rgb = not (_has_over_8_bits(image) or image.has_transparency_data)
        else:
            drawn = fits_rgb = False
        width, height = image.size[::-1] if sideways else image.size
        kind = image.format or ""
    suffix = _SUFFIX_OF_FORMAT.get(kind, f".{kind.lower()}")
    return ImageHeader(width, height, sideways, suffix, drawn, fits_rgb)


def _has_over_8_bits(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def encode_drawing(image: Image.Image, kind: str) -> bytes:
    """A PNG or JPEG, signed so that one saved inside a dataset is not taken for one of its images."""
    info = PngImagePlugin.PngInfo()
    info.add_text("comment", _SIGNATURE)
    content = io.BytesIO()
    image.save(content, kind, pnginfo=info, comment=_SIGNATURE, quality=90, compress_level=3)
    return content.getvalue()


def decode_upright(image: Image.Image) -> Image.Image:
    """The pixels in the file's own mode."""
    orientation = orientation_of(image)
    if image.format == "TIFF":  # Pillow turns these itself
        orientation = 1
    image.load()
    return image.transpose(_TO_UPRIGHT[orientation]) if orientation in _TO_UPRIGHT else image


def load_upright(
    source: ImageSource, min_side: int | None = None, mode: str = "RGB", background: str = "white"
) -> Image.Image:
    """The pixels in 8 bits, with `background` showing through the transparent ones.

    With `min_side`, a JPEG may be decoded smaller, down to that many pixels a side.
    """
    with open_image(source) as image:
        if not isinstance(image, Image.Image):
            return upright_in_8_bits(image.to_image(), mode, background)
        if min_side:
            image.draft(mode, (min_side, min_side))
        return upright_in_8_bits(image, mode, background)


def upright_in_8_bits(
    image: Image.Image, mode: str = "RGB", background: str = "white"
) -> Image.Image:
    """A new image without EXIF data, so that nothing turns it again."""
    import numpy as np

    from annot.images.contrast import stretch_to_uint8

    upright = decode_upright(image)
    if _has_over_8_bits(upright):
        upright = Image.fromarray(stretch_to_uint8(np.asarray(upright)))
    if upright.has_transparency_data:
        layer = upright.convert("RGBA")
        upright = Image.new("RGB", layer.size, background)
        upright.paste(layer, mask=layer)
    upright = upright.convert(mode)
    upright.info.pop("exif", None)
    return upright
