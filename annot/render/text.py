"""Text in a font that has its letters."""

import importlib.util
import math
from functools import cache
from pathlib import Path
from typing import NamedTuple

from PIL import ImageDraw, ImageFont

from annot.render.colors import Rgb

# Text is shortened a letter at a time, which is slow for a very long name.
_MAX_LETTERS = 300


class Text(NamedTuple):
    content: str
    font: ImageFont.FreeTypeFont

    @property
    def width(self) -> int:
        return round(self.font.getlength(self.content))

    def draw(self, canvas: ImageDraw.ImageDraw, left: float, middle: float, color: Rgb) -> None:
        canvas.text((left, middle), self.content, color, self.font, anchor="lm")


def typeset(content: str, size: int, max_width: float = math.inf) -> Text:
    """One line, shortened in the middle to fit. A letter that no font has is shown by its code."""
    content = "".join(letter if letter.isprintable() else " " for letter in content[:_MAX_LETTERS])
    path = _bundled_font() if content.isascii() else _font_for(frozenset(content))
    if path is None:
        content = content.encode("ascii", "backslashreplace").decode()
        path = _bundled_font()
    text = Text(content, _font(path, size))
    kept = len(content)
    while text.width > max_width and kept > 2:
        kept -= 1
        head = kept // 2
        text = text._replace(content=f"{content[:head]}…{content[head - kept :]}")
    return text


@cache
def _font(path: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(path, size)


@cache
def _bundled_font() -> str:
    """matplotlib ships DejaVu Sans. Finding it without the import saves a third of a second."""
    spec = importlib.util.find_spec("matplotlib")
    return str(Path(str(spec and spec.origin)).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf")


@cache
def _installed_fonts() -> list[str]:
    from matplotlib.font_manager import findSystemFonts

    def preference(path: str) -> tuple[bool, bool, str]:
        name = Path(path).name.lower()
        return "sans" not in name, "regular" not in name, name

    return [_bundled_font(), *sorted(findSystemFonts(), key=preference)]


@cache
def _font_for(letters: frozenset[str]) -> str | None:
    from matplotlib.ft2font import FT2Font

    for path in _installed_fonts():
        if "lastresort" in path.lower():  # it has a placeholder for every letter
            continue
        try:
            face = FT2Font(path)
            if all(face.get_char_index(ord(letter)) for letter in letters):
                _font(path, size=12)  # Pillow must be able to open it too
                return path
        except OSError, RuntimeError:  # a bitmap font, or a broken one
            continue
    return None
