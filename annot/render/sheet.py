"""Laying pictures out on a white sheet, with captions and a legend."""

import io
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageDraw

from annot.errors import UsageError
from annot.images.decoding import encoded_drawing
from annot.output.staging import save_sealed
from annot.render.colors import Rgb
from annot.render.text import typeset

GAP = 14
_MARGIN, _LINE = 24, 26
_INK, _FAINT = (28, 32, 38), (96, 103, 112)


class Cell(NamedTuple):
    picture: Image.Image
    caption: str = ""


@dataclass(frozen=True)
class Grid:
    """A finished sheet. `paths` names the images on it. It shows itself in a notebook."""

    image: Image.Image
    paths: tuple[str, ...]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a PNG or JPEG. It replaces only a file that annot wrote and that is unchanged."""
        path = Path(path)
        if path.suffix.lower() not in (".png", ".jpg", ".jpeg"):
            raise UsageError(f"A grid is saved as .png or .jpg; got {path}.")
        kind = "PNG" if path.suffix.lower() == ".png" else "JPEG"
        save_sealed(encoded_drawing(self.image, kind), path)

    def _repr_png_(self) -> bytes:
        content = io.BytesIO()
        self.image.save(content, "PNG", compress_level=1)
        return content.getvalue()


def compose(
    rows: Sequence[Sequence[Cell]],
    cell_wh: tuple[int, int],
    legend: Mapping[str, Rgb],
    *,
    keyed: bool = False,
) -> Image.Image:
    """With `keyed`, each entry of the legend stands before its row instead of above the sheet."""
    keys = [(typeset(name, 16, 220), color) for name, color in legend.items()]
    indent = max(text.width for text, _ in keys) + 24 + GAP if keyed else 0
    pitch = cell_wh[0] + GAP
    width = 2 * _MARGIN + indent + max(map(len, rows)) * pitch - GAP
    spots, x, y = [], _MARGIN, _MARGIN + _LINE // 2 - 6
    for text, _ in () if keyed else keys:
        if x > _MARGIN and x + text.width + 24 > width - _MARGIN:
            x, y = _MARGIN, y + _LINE
        spots.append((x, y))
        x += text.width + 48
    top = y + _LINE if spots else _MARGIN
    heights = [max(cell.picture.height for cell in row) for row in rows]
    below = GAP + (_LINE - 4) * any(cell.caption for row in rows for cell in row)
    sheet = Image.new(
        "RGB", (width, top + sum(heights) + len(rows) * below - GAP + _MARGIN), "white"
    )
    canvas = ImageDraw.Draw(sheet)
    for row, height in zip(rows, heights):
        for column, (picture, caption) in enumerate(row):
            left = _MARGIN + indent + column * pitch
            sheet.paste(
                picture, (left + (cell_wh[0] - picture.width) // 2, top + height - picture.height)
            )
            text = typeset(caption, 13, cell_wh[0])
            text.draw(
                canvas, left + (cell_wh[0] - text.width) // 2, top + height + _LINE // 2, _FAINT
            )
        if keyed:
            spots.append((_MARGIN, top + height // 2))
        top += height + below
    for (text, color), (x, y) in zip(keys, spots):
        canvas.rounded_rectangle((x, y - 8, x + 16, y + 8), 3, color)
        text.draw(canvas, x + 24, y, _INK)
    return sheet
