"""Close-ups of boxes."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from annot.render.colors import Rgb
from annot.render.drawing import frame_size, load_picture
from annot.schema.rows import Sample
from annot.schema.shapes import extent

_BEYOND_IMAGE_COLOR = (236, 238, 241)
# The square has at least this many of the image's pixels, and at most this times its longer side.
_MIN_WINDOW = 48
_MAX_WINDOW_RATIO = 1.05
# An outline is a pixel wider for every so many pixels of the close-up.
_PIXELS_PER_LINE_WIDTH = 85
# An edge beyond the close-up is drawn this far outside, where it does not show.
_HIDDEN_MARGIN = 4


def close_up(
    sample: Sample, outlines: Sequence[tuple[Sequence[float], Rgb]], pixels: int, context: float
) -> Image.Image:
    """A square around some xyxy boxes, `context` times as wide as they are, with their outlines."""
    frame_wh = np.array(frame_size(sample))
    top_left, bottom_right = np.reshape(extent([box for box, _ in outlines]), (2, 2))
    side = min(context * max(bottom_right - top_left), _MAX_WINDOW_RATIO * max(frame_wh))
    side = max(side, _MIN_WINDOW)
    corner = (top_left + bottom_right - side) / 2

    width, height = (max(1, round(each * min(1.0, pixels / side))) for each in frame_wh)
    picture = load_picture(sample, (width, height))
    window = np.append(corner, corner + side) * np.tile(picture.size / frame_wh, 2)
    square = picture.transform(
        (pixels, pixels),
        Image.Transform.EXTENT,
        window.tolist(),
        Image.Resampling.BICUBIC,
        fillcolor=_BEYOND_IMAGE_COLOR,
    )
    line_width = max(2, pixels // _PIXELS_PER_LINE_WIDTH)
    for box, color in outlines:
        xyxy = (np.array(box) - np.tile(corner, 2)) * pixels / side
        xyxy = xyxy.clip(-_HIDDEN_MARGIN, pixels + _HIDDEN_MARGIN)
        ImageDraw.Draw(square).rectangle(xyxy.tolist(), outline=color, width=line_width)
    return square
