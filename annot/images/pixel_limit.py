"""annot's limit on the pixels of an image, in place of Pillow's, which aerial images exceed.

Pillow's limit is one number for the whole process, and its decoders check it in several places.
Changing it would take the protection away from the caller's own threads. So the check is wrapped,
and stays Pillow's everywhere but inside `own_pixel_limit`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from PIL import Image

from annot.schema.rules import MAX_PIXELS

_CHECK = "_decompression_bomb_check"
_pillows_check: Any = vars(Image).get(_CHECK)
_inside = ContextVar("inside_own_pixel_limit", default=False)


def check_pixel_limit(size_wh: tuple[int, int]) -> None:
    if size_wh[0] * size_wh[1] > MAX_PIXELS:
        raise Image.DecompressionBombError(f"over the limit of {MAX_PIXELS:,} pixels")


def _check(size: tuple[int, int], **keywords: bool) -> None:
    if _inside.get():
        check_pixel_limit(size)
    else:
        _pillows_check(size, **keywords)


setattr(Image, _CHECK, _check)


@contextmanager
def own_pixel_limit() -> Iterator[None]:
    token = _inside.set(True)
    try:
        yield
    finally:
        _inside.reset(token)
