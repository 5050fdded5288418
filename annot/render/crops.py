"""Close-ups of boxes."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from annot.render.colors import Rgb
from annot.render.drawing import frame_of, picture_of
from annot.schema.rows import Sample
from annot.schema.shapes import extent

_BEYOND = (236, 238, 241)


def close_up(
    sample: Sample, outlines: Sequence[tuple[Sequence[float], Rgb]], pixels: int, context: float
) -> Image.Image:
    """A square around some xyxy boxes, `context` times as wide as they are, with their outlines."""
    frame, around = np.array(frame_of(sample)), np.array(extent([box for box, _ in outlines]))
    side = max(min(context * max(around[2:] - around[:2]), 1.05 * max(frame)), 48)
    scale = min(1.0, pixels / side)
    picture = picture_of(sample, (max(1, round(frame[0] * scale)), max(1, round(frame[1] * scale))))
    corner = (around[:2] + around[2:] - side) / 2
    window = np.append(corner, corner + side) * np.tile(picture.size / frame, 2)
    square = picture.transform(
        (pixels, pixels),
        Image.Transform.EXTENT,
        window.tolist(),
        Image.Resampling.BICUBIC,
        fillcolor=_BEYOND,
    )
    for box, color in outlines:
        placed = ((np.array(box) - np.tile(corner, 2)) * pixels / side).clip(-4, pixels + 4)
        ImageDraw.Draw(square).rectangle(placed.tolist(), outline=color, width=max(2, pixels // 85))
    return square
