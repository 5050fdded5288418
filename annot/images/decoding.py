"""Image headers and pixels, always in the upright frame that EXIF orientation defines."""

import io
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple

from PIL import ExifTags, Image, ImageFile, PngImagePlugin, UnidentifiedImageError

from annot.errors import DataError
from annot.images.pixel_limit import check_pixel_limit, own_pixel_limit

if TYPE_CHECKING:
    from annot.images.rasters import Raster

SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"}
    | {".avif", ".jp2", ".ppm", ".pgm"}
)
# The decoder is picked by content. Naming them keeps Pillow from running Ghostscript on an EPS.
_DECODERS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF", "JPEG2000")
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_SIGNATURE = "Drawn by annot"

TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
"""What makes an image upright, by its EXIF orientation."""

ImageSource = str | Path | IO[bytes]


class ImageError(DataError):
    """An image file cannot be decoded."""


class ImageTooLargeError(ImageError):
    """An image has more pixels than annot accepts."""


class Header(NamedTuple):
    """Upright size. `sideways` is the EXIF orientation if it swaps width and height, else 0.

    An image is `plain` if 8-bit RGB can hold it: it has no more depth, bands or transparency.
    """

    width: int
    height: int
    sideways: int
    suffix: str
    drawn_by_annot: bool
    plain: bool


@contextmanager
def opened(source: ImageSource) -> Iterator["ImageFile.ImageFile | Raster"]:
    """The image, not yet decoded: a `Raster` where Pillow would lose its depth or bands."""
    name = source if isinstance(source, str | Path) else "the embedded image"
    try:
        with own_pixel_limit(), ExitStack() as stack:
            file = (
                stack.enter_context(open(source, "rb"))
                if isinstance(source, str | Path)
                else source
            )
            image = _identified(file)
            check_pixel_limit(image.size)
            yield image
    except Image.DecompressionBombError as error:
        raise ImageTooLargeError(f"{name} is {error}") from None
    except (ImageError, MemoryError):
        raise
    except Exception as error:  # decoders fail on damaged files in many ways
        detail = "" if isinstance(error, UnidentifiedImageError) else f" ({error})"
        raise ImageError(f"{name} is not a readable image{detail}") from None


def _identified(file: IO[bytes]) -> "ImageFile.ImageFile | Raster":
    file.seek(0)
    start = file.read(32)
    if start.startswith(_TIFF_STARTS):
        from annot.images.rasters import tiff_raster

        if raster := tiff_raster(file):
            return raster
    image = Image.open(file, formats=_DECODERS)
    if image.format == "PNG" and start[24] == 16:  # the bit depth
        from annot.images.rasters import png_raster

        return png_raster(file, image.size, orientation_of(image))
    return image


def orientation_of(image: "Image.Image | Raster") -> int:
    """The EXIF orientation of the stored pixels, from 1 for upright to 8."""
    if not isinstance(image, Image.Image):
        stated = image.orientation
    elif image.format == "TIFF" or "exif" in image.info:
        stated = image.getexif().get(ExifTags.Base.Orientation, 1)
    else:  # a PNG would be decoded in the search for a tag
        stated = 1
    return int(stated) if stated in TURNS else 1


def read_header(source: ImageSource) -> Header:
    with opened(source) as image:
        orientation, kind = orientation_of(image), (image.format or "").lower()
        sideways = orientation if orientation >= 5 else 0
        if isinstance(image, Image.Image):
            sideways = 0 if kind == "tiff" else sideways  # Pillow gives its size upright
            drawn = image.info.get("comment") in (_SIGNATURE, _SIGNATURE.encode())
            plain = not (_is_deep(image) or image.has_transparency_data)
        else:
            drawn = plain = False
        width, height = image.size[::-1] if sideways else image.size
    suffix = {"jpeg": "jpg", "mpo": "jpg", "jpeg2000": "jp2"}.get(kind, kind)
    return Header(width, height, sideways, f".{suffix}", drawn, plain)


def _is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def encoded_drawing(image: Image.Image, kind: str) -> bytes:
    """A PNG or JPEG, signed so that one saved inside a dataset is not taken for one of its images."""
    info, content = PngImagePlugin.PngInfo(), io.BytesIO()
    info.add_text("comment", _SIGNATURE)
    image.save(content, kind, pnginfo=info, comment=_SIGNATURE, quality=90, compress_level=3)
    return content.getvalue()


def decoded_upright(image: ImageFile.ImageFile) -> Image.Image:
    """The pixels in the file's own mode."""
    orientation = orientation_of(image)
    if image.format == "TIFF":  # Pillow turns these itself
        orientation = 1
    image.load()
    return image.transpose(TURNS[orientation]) if orientation in TURNS else image


def load_upright(
    source: ImageSource, at_least: int | None = None, mode: str = "RGB", background: str = "white"
) -> Image.Image:
    """The pixels in 8 bits, with `background` showing through the transparent ones.

    With `at_least`, a JPEG may be decoded smaller, down to that many a side.
    """
    from annot.images.contrast import stretched_image

    with opened(source) as image:
        if isinstance(image, Image.Image):
            if at_least:
                image.draft(mode, (at_least, at_least))
            upright = decoded_upright(image)
            if _is_deep(upright):
                upright = stretched_image(upright)
        else:
            upright = image.picture()
        if upright.has_transparency_data:
            layer = upright.convert("RGBA")
            upright = Image.new("RGB", layer.size, background)
            upright.paste(layer, mask=layer)
        return upright.convert(mode)
