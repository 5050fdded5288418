"""Drawing one image with its objects."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict

import numpy as np
from PIL import Image, ImageDraw

from annot.arrays import Floats
from annot.images.decoding import ImageError, load_upright
from annot.render.colors import Rgb, text_color_on
from annot.render.text import typeset
from annot.schema.box_formats import box_areas, box_iou
from annot.schema.rle import mask_of
from annot.schema.rows import Annotation, Sample
from annot.schema.shapes import corners_of, extent

# What stands in for a missing image, and its size where that is unknown too.
_PLACEHOLDER_COLOR = (226, 229, 233)
_PLACEHOLDER_TEXT_COLOR = (110, 116, 125)
_MAX_PLACEHOLDER_SIDE = 4096
DEFAULT_WIDTH, DEFAULT_HEIGHT = 640, 480
# A frame that is guessed from the boxes is this much larger than they need.
_FRAME_SLACK = 1.05

# Sizes in pixels, for a picture up to `_BASE_SIDE`. On a larger one they grow in proportion.
_BASE_SIDE = 560
_LINE_WIDTH, _RIM_WIDTH, _KEYPOINT_RADIUS, _FONT_SIZE = 2, 4, 2.5, 13
# A dark rim sets a line off from a background of its own colour.
_RIM_COLOR = (0, 0, 0, 90)
_POLYGON_FILL_ALPHA, _POLYGON_LINE_ALPHA, _MASK_ALPHA = 50, 200, 70
# A label's height, and the padding at each of its ends, as multiples of the font size.
_LABEL_HEIGHT, _LABEL_PADDING = 1.35, 0.3
# Beside the largest box of each class, only so many of the largest are tried with a label.
_MAX_LABELS = 200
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
) -> Image.Image:
    """A copy of the picture with the objects, whose coordinates are for an image of `size_wh`."""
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
    for each in objects:
        color = colors[each.label]
        rotation = asdict(each.rotation) if each.rotation else None
        corners = to_picture(corners_of(each.box.xyxy, rotation))
        # The first edge is drawn again, so that the first corner gets its joint too.
        outline = corners + corners[:4]
        canvas.line(outline, _RIM_COLOR, round(_RIM_WIDTH * zoom), "curve")
        canvas.line(outline, color, round(_LINE_WIDTH * zoom), "curve")
        for x, y, visibility in np.reshape(each.keypoints or (), (-1, 3)):
            if visibility > 0:
                canvas.circle(to_picture([x, y]), _KEYPOINT_RADIUS * zoom, color, "white")
    boxes = np.reshape([to_picture(each.box.xyxy) for each in objects], (-1, 4))
    _draw_labels(canvas, picture.size, objects, boxes, colors, round(_FONT_SIZE * zoom))
    return picture


def _draw_labels(
    canvas: ImageDraw.ImageDraw,
    size_wh: tuple[int, int],
    objects: Sequence[Annotation],
    boxes: Floats,
    colors: Mapping[str, Rgb],
    font_size: int,
) -> None:
    """Labels never cover one another. Where there is no room, the box's colour has to do."""
    height = round(font_size * _LABEL_HEIGHT)
    padding = round(font_size * _LABEL_PADDING)
    taken = np.empty((0, 4))
    for row in _labelling_order(objects, boxes):
        text = typeset(_label_text(objects[row]), font_size, max_width=size_wh[0] // 2)
        width = text.width + 2 * padding
        x1, y1, x2, y2 = boxes[row].tolist()
        # Above the box, inside its top, below it, and inside its bottom right.
        for left, top in ((x1 - 1, y1 - height), (x1, y1), (x1 - 1, y2), (x2 - width, y2 - height)):
            left = min(max(left, 0), size_wh[0] - width)
            top = min(max(top, 0), size_wh[1] - height)
            label_box = np.array([[left, top, left + width, top + height]])
            if not box_iou(label_box, taken).any():
                taken = np.vstack([taken, label_box])
                color = colors[objects[row].label]
                canvas.rectangle(label_box[0].tolist(), color)
                text.draw(canvas, left + padding, top + height / 2, text_color_on(color))
                break


def _labelling_order(objects: Sequence[Annotation], boxes: Floats) -> list[int]:
    """The largest box of each class, so that every colour is explained, and then the rest by size."""
    largest_first = np.argsort(-box_areas(boxes), kind="stable").tolist()
    largest_of_class: dict[str, int] = {}
    for row in largest_first:
        largest_of_class.setdefault(objects[row].label, row)
    return list(dict.fromkeys([*largest_of_class.values(), *largest_first[:_MAX_LABELS]]))


def _label_text(annotation: Annotation) -> str:
    text = annotation.label
    if annotation.crowd:
        text += " (crowd)"
    if annotation.score is not None:
        text += f" {annotation.score:.2f}"
    return text


_BEYOND_IMAGE_COLOR = (236, 238, 241)
# The square has at least this many of the image's pixels, and at most this times its longer side.
_MIN_WINDOW = 48
_MAX_WINDOW_RATIO = 1.05
# An outline is a pixel wider for every so many pixels of the close-up.
_PIXELS_PER_LINE_WIDTH = 85
# An edge beyond the close-up is drawn this far outside, where it does not show.
_HIDDEN_MARGIN = 4


def draw_close_up(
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
