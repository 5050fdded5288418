"""Drawing one image with its objects."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict

import numpy as np
from PIL import Image, ImageDraw

from annot.arrays import Floats
from annot.images.decoding import ImageError, load_upright
from annot.render.captions import draw_captions
from annot.render.colors import MISTAKE_COLOR, Rgb
from annot.render.text import typeset
from annot.schema.rle import mask_of
from annot.schema.rows import Annotation, Sample
from annot.schema.shapes import corners_of

# What stands in for a missing image, and its size where that is unknown too.
_PLACEHOLDER_COLOR = (226, 229, 233)
_PLACEHOLDER_TEXT_COLOR = (110, 116, 125)
_MAX_PLACEHOLDER_SIDE = 4096
DEFAULT_WIDTH, DEFAULT_HEIGHT = 640, 480
# A frame that is guessed from the boxes is this much larger than they need.
_FRAME_SLACK = 1.05

# Sizes in pixels, for a picture up to `_BASE_SIDE`. On a larger one they grow in proportion.
_BASE_SIDE = 560
_LINE_WIDTH, _RIM_WIDTH, _MISTAKE_WIDTH, _KEYPOINT_RADIUS, _FONT_SIZE = 2, 4, 5, 2.5, 13
# A dark rim sets a line off from a background of its own colour.
_RIM_COLOR = (0, 0, 0, 90)
_POLYGON_FILL_ALPHA, _POLYGON_LINE_ALPHA, _MASK_ALPHA = 50, 200, 70
# Points far outside the picture are brought this near, so that Pillow can draw lines to them.
_MAX_COORDINATE = 20_000


def frame_size(sample: Sample) -> tuple[float, float]:
    """The image's size, or where that is unknown, a 4:3 frame that holds its boxes."""
    if sample.width and sample.height:
        return sample.width, sample.height
    needed = [max(each.box.x2, each.box.y2 * 4 / 3) for each in sample.annotations]
    width = _FRAME_SLACK * max([1, *needed])
    return width, width * 3 / 4


def load_picture(sample: Sample, within_wh: tuple[int, int] | None = None) -> Image.Image:
    """The upright image, scaled to fit. One that is missing is a grey field of its shape."""
    width, height = sample.width or DEFAULT_WIDTH, sample.height or DEFAULT_HEIGHT
    if within_wh:
        scale = min(within_wh[0] / width, within_wh[1] / height)
        width, height = max(1, round(width * scale)), max(1, round(height * scale))
    if sample.file:
        with suppress(ImageError):
            image = load_upright(sample.file, max(width, height))
            return image.resize((width, height), Image.Resampling.LANCZOS)
    return _placeholder(min(width, _MAX_PLACEHOLDER_SIDE), min(height, _MAX_PLACEHOLDER_SIDE))


def _placeholder(width: int, height: int) -> Image.Image:
    image = Image.new("RGB", (width, height), _PLACEHOLDER_COLOR)
    text = typeset("image not available", size=14)
    text.draw(ImageDraw.Draw(image), left=10, middle=height - 16, color=_PLACEHOLDER_TEXT_COLOR)
    return image


def draw_objects(
    picture: Image.Image,
    size_wh: Sequence[float],
    objects: Sequence[Annotation],
    colors: Mapping[str, Rgb],
    *,
    captions: bool = True,
    mistakes: Mapping[int, str] | None = None,
) -> Image.Image:
    """A copy of the picture with the objects, whose coordinates are for an image of `size_wh`.

    `mistakes` says what is wrong with some of the objects, by their index. Those stand out, and
    the others recede.
    """
    picture = picture.copy()
    canvas = ImageDraw.Draw(picture, "RGBA")
    scale = np.array(picture.size) / size_wh
    zoom = max(1.0, max(picture.size) / _BASE_SIDE)

    def to_picture(points: object) -> list[float]:
        scaled = np.reshape(np.array(points), (-1, 2)) * scale
        return list(scaled.clip(-_MAX_COORDINATE, _MAX_COORDINATE).ravel().tolist())

    # Filled shapes go first, so that none covers an outline.
    for each in objects:
        color = colors[each.label]
        for ring in each.polygons or ():
            canvas.polygon(
                to_picture(ring), (*color, _POLYGON_FILL_ALPHA), (*color, _POLYGON_LINE_ALPHA)
            )
        if each.rle:
            alpha = Image.fromarray(mask_of(asdict(each.rle)) * np.uint8(_MASK_ALPHA))
            picture.paste(color, mask=alpha.resize(picture.size))
    wrong = mistakes or {}
    for row, each in sorted(enumerate(objects), key=lambda pair: pair[0] in wrong):
        color = colors[each.label]
        rotation = asdict(each.rotation) if each.rotation else None
        corners = to_picture(corners_of(each.box.xyxy, rotation))
        # The first edge is drawn again, so that the first corner gets its joint too.
        outline = corners + corners[:4]
        lines: list[tuple[tuple[int, ...], int]]
        if row in wrong:
            lines = [(MISTAKE_COLOR, _MISTAKE_WIDTH), (color, 1)]
        elif mistakes is None:
            lines = [(_RIM_COLOR, _RIM_WIDTH), (color, _LINE_WIDTH)]
        else:
            lines = [(color, _LINE_WIDTH)]
        for line_color, width in lines:
            canvas.line(outline, line_color, round(width * zoom), "curve")
        for x, y, visibility in np.reshape(each.keypoints or (), (-1, 3)):
            if visibility > 0:
                canvas.circle(to_picture([x, y]), _KEYPOINT_RADIUS * zoom, color, "white")
    if captions:
        boxes = np.reshape([to_picture(each.box.xyxy) for each in objects], (-1, 4))
        font_size = round(_FONT_SIZE * zoom)
        draw_captions(canvas, picture.size, objects, boxes, colors, font_size, mistakes)
    return picture


_BEYOND_IMAGE_COLOR = (236, 238, 241)
# The square has at least this many of the image's pixels, and at most this times its longer side.
_MIN_WINDOW = 48
_MAX_WINDOW_RATIO = 1.05
# An outline is a pixel wider for every so many pixels of the close-up.
_PIXELS_PER_LINE_WIDTH = 85
# An edge beyond the close-up is drawn this far outside, where it does not show.
_HIDDEN_MARGIN = 4


def close_up_windows(xyxy: Floats, frames_wh: Floats, context: float) -> Floats:
    """Around each box a square, as xyxy, that is `context` times as wide as the box."""
    sides = context * (xyxy[:, 2:] - xyxy[:, :2]).max(axis=1, keepdims=True)
    sides = np.minimum(sides, _MAX_WINDOW_RATIO * frames_wh.max(axis=-1, keepdims=True))
    sides = np.maximum(sides, _MIN_WINDOW)
    # It stays inside the image as far as it can, and as far as the box does.
    first = np.minimum(xyxy[:, :2], 0)
    last = np.maximum(xyxy[:, 2:], frames_wh) - sides
    corners = ((xyxy[:, :2] + xyxy[:, 2:] - sides) / 2).clip(first, last)
    corners = np.where(last < first, (first + last) / 2, corners)
    return np.hstack([corners, corners + sides])


def draw_close_up(
    sample: Sample, xyxy: Floats, color: Rgb, pixels: int, context: float
) -> Image.Image:
    """A square around a box, `context` times as wide as it is, with its outline."""
    frame_wh = np.array(frame_size(sample))
    corner, far_corner = close_up_windows(xyxy[None], frame_wh, context).reshape(2, 2)
    side = far_corner[0] - corner[0]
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
    outline = (xyxy - np.tile(corner, 2)) * pixels / side
    outline = outline.clip(-_HIDDEN_MARGIN, pixels + _HIDDEN_MARGIN)
    ImageDraw.Draw(square).rectangle(outline.tolist(), outline=color, width=line_width)
    return square
