"""Images that Pillow cannot hold whole: TIFFs of many bands or bits, and 16-bit PNGs."""

import io
import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import tifffile
from PIL import ExifTags, Image
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from annot.images.contrast import stretch_to_uint8
from annot.images.decoding import MAX_PIXELS

_MAX_BYTES = 8 * MAX_PIXELS  # room for four 16-bit bands of the largest image
_NO_DATA_TAG = 42113  # GDAL's
_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_COLOR_BANDS = {PHOTOMETRIC.MINISWHITE: 1, PHOTOMETRIC.MINISBLACK: 1, PHOTOMETRIC.RGB: 3}


@dataclass(frozen=True)
class Raster:
    """`size` is of the stored pixels, which `decode` gives as (height, width, bands).

    `encode` makes a file like this one of other pixels, without an orientation.
    """

    format: str
    size: tuple[int, int]
    orientation: int
    decode: Callable[[], np.ndarray]
    encode: Callable[[np.ndarray], bytes]
    ends_in_alpha: bool
    no_data: float | None = None
    inverted: bool = False

    def upright_pixels(self) -> np.ndarray:
        pixels = self.decode()
        if self.orientation in (5, 6, 7, 8):
            pixels = pixels.swapaxes(0, 1)
        if self.orientation in (2, 3, 6, 7):
            pixels = pixels[:, ::-1]
        if self.orientation in (3, 4, 7, 8):
            pixels = pixels[::-1]
        return pixels

    def to_image(self) -> Image.Image:
        """The first three bands, or the first of fewer, upright and in 8 bits."""
        pixels = self.upright_pixels()
        alpha = None
        if self.ends_in_alpha and pixels.shape[2] in (2, 4):
            alpha = _opacity(pixels[..., -1])
        visible = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]
        if visible.dtype != np.uint8:
            visible = stretch_to_uint8(visible, self.no_data)
        picture = Image.fromarray(255 - visible if self.inverted else visible)
        if alpha is not None:
            picture.putalpha(alpha)
        return picture


def _opacity(band: np.ndarray) -> Image.Image | None:
    """None unless most of it is fully opaque or clear: an infrared band is often declared as alpha."""
    full = np.iinfo(band.dtype).max if band.dtype.kind in "iu" else 1
    opaque, clear = np.count_nonzero(band == full), np.count_nonzero(band == 0)
    if not opaque or opaque + clear < band.size / 2:
        return None
    levels = np.nan_to_num(band * np.float32(255 / full)).clip(0, 255)
    return Image.fromarray(levels.round().astype(np.uint8))


def png_raster(file: IO[bytes], size: tuple[int, int], orientation: int) -> Raster:
    def decode() -> np.ndarray:
        import imagecodecs

        file.seek(0)
        return np.atleast_3d(imagecodecs.png_decode(file.read()))

    def encode(pixels: np.ndarray) -> bytes:
        import imagecodecs

        return bytes(imagecodecs.png_encode(np.ascontiguousarray(pixels)))

    return Raster("PNG", size, orientation, decode, encode, ends_in_alpha=True)


def tiff_raster(file: IO[bytes]) -> Raster | None:
    """The first page, or None if it is an ordinary picture, which is Pillow's to read."""
    page = _first_page(file)
    if page is None or page.photometric not in _COLOR_BANDS or min(page.shaped) < 1:
        return None
    has_alpha = bool(page.extrasamples) and page.extrasamples[-1] in _ALPHAS
    bands = _COLOR_BANDS[PHOTOMETRIC(page.photometric)]
    if page.dtype in (np.uint8, np.bool_) and page.samplesperpixel == bands:
        return None
    no_data = _no_data(page)

    def decode() -> np.ndarray:
        if page.nbytes > _MAX_BYTES:
            raise ValueError(f"its bands are over the limit of {_MAX_BYTES:,} bytes")
        # Bands lie either in planes of their own, on the first axis, or together on the last.
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
        return np.asarray(planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, -1))

    def encode(pixels: np.ndarray) -> bytes:
        content = io.BytesIO()
        multiband = pixels.shape[2] > 1
        tags: list[Any] = [] if no_data is None else [(_NO_DATA_TAG, "s", 0, str(no_data), True)]
        tifffile.imwrite(
            content,
            pixels if multiband else pixels[..., 0],
            photometric=page.photometric,
            planarconfig="contig" if multiband else None,
            extrasamples=page.extrasamples or None,
            compression="zlib",
            extratags=tags,
            metadata=None,
        )
        return content.getvalue()

    return Raster(
        "TIFF",
        (page.imagewidth, page.imagelength),
        page.tags.valueof(ExifTags.Base.Orientation, 1),
        decode,
        encode,
        has_alpha,
        no_data,
        inverted=page.photometric == PHOTOMETRIC.MINISWHITE,
    )


def _first_page(file: IO[bytes]) -> tifffile.TiffPage | None:
    """Without tifffile's warnings about odd tags, which even ordinary GeoTIFFs cause."""
    logger = logging.getLogger("tifffile")
    thread = threading.get_ident()

    def is_of_another_thread(record: logging.LogRecord) -> bool:
        return record.thread != thread

    logger.addFilter(is_of_another_thread)
    try:
        file.seek(0)
        return tifffile.TiffFile(file, name="image").pages.first
    except tifffile.TiffFileError:
        return None
    finally:
        logger.removeFilter(is_of_another_thread)


def _no_data(page: tifffile.TiffPage) -> float | None:
    with suppress(TypeError, ValueError):
        return float(page.tags.valueof(_NO_DATA_TAG))
    return None
