"""Laying pictures out on a white sheet, with captions and a legend."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from PIL import Image, ImageDraw

from annot.render.colors import Rgb
from annot.render.text import Text, typeset

# All lengths are in pixels.
_MARGIN = 24
_GAP = 14
_LINE_HEIGHT = 26
_CAPTION_HEIGHT = 22
_CAPTION_FONT_SIZE, _CAPTION_COLOR = 13, (96, 103, 112)
_LEGEND_FONT_SIZE, _LEGEND_COLOR = 16, (28, 32, 38)
_MAX_LEGEND_TEXT_WIDTH = 220
# An entry of the legend is a swatch of colour, and its text so far from the swatch's left edge.
_SWATCH_SIDE, _SWATCH_RADIUS, _TEXT_INDENT = 16, 3, 24
_ENTRY_GAP = 24
_FIRST_LINE_MIDDLE = _MARGIN + 7

Point = tuple[int, int]


class Cell(NamedTuple):
    picture: Image.Image
    caption: str = ""


def compose_sheet(
    rows: Sequence[Sequence[Cell]],
    cell_width: int,
    legend: Mapping[str, Rgb],
    legend_rows: Sequence[int] = (),
) -> Image.Image:
    """The legend stands above the pictures, or each entry before its row of `legend_rows`."""
    texts = [typeset(name, _LEGEND_FONT_SIZE, _MAX_LEGEND_TEXT_WIDTH) for name in legend]
    left = _MARGIN
    if legend_rows:
        left += _TEXT_INDENT + max(text.width for text in texts) + _GAP
    width = left + max(map(len, rows)) * (cell_width + _GAP) - _GAP + _MARGIN
    entry_positions = [] if legend_rows else _wrap_legend(texts, width)
    top = entry_positions[-1][1] + _LINE_HEIGHT if entry_positions else _MARGIN

    row_heights = [max(cell.picture.height for cell in row) for row in rows]
    row_gap = _GAP
    if any(cell.caption for row in rows for cell in row):
        row_gap += _CAPTION_HEIGHT
    height = top + sum(row_heights) + len(rows) * row_gap - _GAP + _MARGIN
    sheet = Image.new("RGB", (width, height), "white")
    for number, (row, row_height) in enumerate(zip(rows, row_heights)):
        for column, cell in enumerate(row):
            cell_left = left + column * (cell_width + _GAP)
            _draw_cell(sheet, cell, (cell_left, top + row_height), cell_width)
        if number in legend_rows:
            entry_positions.append((_MARGIN, top + row_height // 2))
        top += row_height + row_gap
    for text, color, position in zip(texts, legend.values(), entry_positions):
        _draw_legend_entry(sheet, text, color, position)
    return sheet


def _wrap_legend(texts: Sequence[Text], sheet_width: int) -> list[Point]:
    """The left and the middle of each entry, in as many lines as they need."""
    positions = []
    x, y = _MARGIN, _FIRST_LINE_MIDDLE
    for text in texts:
        entry_width = _TEXT_INDENT + text.width
        if x > _MARGIN and x + entry_width > sheet_width - _MARGIN:
            x, y = _MARGIN, y + _LINE_HEIGHT
        positions.append((x, y))
        x += entry_width + _ENTRY_GAP
    return positions


def _draw_cell(sheet: Image.Image, cell: Cell, bottom_left: Point, width: int) -> None:
    """The picture is centred above the bottom line, and its caption below."""
    left, bottom = bottom_left
    picture = cell.picture
    sheet.paste(picture, (left + (width - picture.width) // 2, bottom - picture.height))
    text = typeset(cell.caption, _CAPTION_FONT_SIZE, width)
    text_left = left + (width - text.width) // 2
    text.draw(ImageDraw.Draw(sheet), text_left, bottom + _LINE_HEIGHT // 2, _CAPTION_COLOR)


def _draw_legend_entry(sheet: Image.Image, text: Text, color: Rgb, position: Point) -> None:
    left, middle = position
    top = middle - _SWATCH_SIDE // 2
    canvas = ImageDraw.Draw(sheet)
    swatch = left, top, left + _SWATCH_SIDE, top + _SWATCH_SIDE
    canvas.rounded_rectangle(swatch, _SWATCH_RADIUS, color)
    text.draw(canvas, left + _TEXT_INDENT, middle, _LEGEND_COLOR)
