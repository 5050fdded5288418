"""Captions beside boxes, placed so that they hide neither each other nor a small object."""

from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw

from annot.arrays import Floats
from annot.render.colors import MISTAKE_COLOR, Rgb, text_color_on
from annot.render.text import Text, typeset
from annot.schema.box_formats import box_areas, shared_areas
from annot.schema.rows import Annotation

# A caption's height, and the padding at each of its ends, as multiples of the font size.
_HEIGHT, _PADDING = 1.35, 0.3
_BANNER_FONT_SIZE = 12
# Beside the largest box of each class, only so many of the largest are tried with a caption.
_MAX_CAPTIONS = 200
# A caption may cover this share of a box.
_MAX_COVERED = 0.2


def draw_captions(
    canvas: ImageDraw.ImageDraw,
    size_wh: tuple[int, int],
    objects: Sequence[Annotation],
    boxes: Floats,
    colors: Mapping[str, Rgb],
    font_size: int,
    mistakes: Mapping[int, str] | None,
) -> None:
    """Where there is no room, the box's colour has to do. With `mistakes`, only those get one."""
    areas = box_areas(boxes).clip(min=1)
    largest_first = np.argsort(-areas, kind="stable").tolist()
    if mistakes is not None:
        largest_first = [row for row in largest_first if row in mistakes]
    # The largest box of each class goes first, so that every colour is explained.
    first_of_class = {objects[row].label: row for row in reversed(largest_first)}
    taken = np.empty((0, 4))
    for row in dict.fromkeys([*first_of_class.values(), *largest_first[:_MAX_CAPTIONS]]):
        content, color = _content(objects[row]), colors[objects[row].label]
        if mistakes:
            content, color = f"{mistakes[row]}: {content}", MISTAKE_COLOR
        text = typeset(content, font_size, max_width=size_wh[0] * 2 // 3)
        places = _places(boxes[row], _size(text, font_size), size_wh)
        places = places[~shared_areas(places[:, None], taken).any(axis=1)]
        covered = (shared_areas(places[:, None], boxes) / areas).max(axis=1)
        if (covered <= _MAX_COVERED).any():
            place = places[np.argmax(covered <= _MAX_COVERED)]
        elif len(places) and row in first_of_class.values():
            place = places[covered.argmin()]
        else:
            continue
        taken = np.vstack([taken, place])
        _draw(canvas, text, place.tolist(), color)


def draw_banner(picture: Image.Image, content: str, color: Rgb) -> None:
    """A caption in the picture's top left corner."""
    text = typeset(content, _BANNER_FONT_SIZE, picture.width - _BANNER_FONT_SIZE)
    _draw(ImageDraw.Draw(picture), text, [0, 0, *_size(text, _BANNER_FONT_SIZE)], color)


def _size(text: Text, font_size: int) -> tuple[int, int]:
    return text.width + 2 * round(font_size * _PADDING), round(font_size * _HEIGHT)


def _draw(canvas: ImageDraw.ImageDraw, text: Text, xyxy: list[float], color: Rgb) -> None:
    left, top, right, bottom = xyxy
    canvas.rectangle(xyxy, color)
    text.draw(canvas, (left + right - text.width) / 2, (top + bottom) / 2, text_color_on(color))


def _places(xyxy: Floats, caption_wh: tuple[int, int], size_wh: tuple[int, int]) -> Floats:
    """Above the box, inside its top, below it, inside its bottom, and at its right and its left."""
    (x1, y1, x2, y2), (width, height) = xyxy.tolist(), caption_wh
    corners = [
        (x1 - 1, y1 - height),
        (x1, y1),
        (x1 - 1, y2),
        (x2 - width, y2 - height),
        (x2, y1),
        (x1 - width, y1),
    ]
    inside = np.minimum(np.maximum(corners, 0), np.subtract(size_wh, caption_wh))
    return np.hstack([inside, inside + caption_wh])


def _content(annotation: Annotation) -> str:
    text = annotation.label
    if annotation.crowd:
        text += " (crowd)"
    if annotation.score is not None:
        text += f" {annotation.score:.2f}"
    return text
