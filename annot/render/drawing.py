"""Drawing one image with its objects."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict

import numpy as np
from PIL import Image, ImageDraw

from annot.arrays import Floats
from annot.images.decoding import ImageError, load_upright
from annot.render.colors import Rgb, ink_on
from annot.render.text import typeset
from annot.schema.box_formats import box_areas, box_iou
from annot.schema.rle import mask_of
from annot.schema.rows import Annotation, Sample
from annot.schema.shapes import corners_of

_ABSENT = (226, 229, 233)
_FAR = 20_000


def frame_of(sample: Sample) -> tuple[float, float]:
    """The image's size, or where that is unknown, a field that holds its boxes."""
    if sample.width and sample.height:
        return sample.width, sample.height
    width = 1.05 * max([1, *(max(each.box.x2, each.box.y2 * 4 / 3) for each in sample.annotations)])
    return width, width * 3 / 4


def picture_of(sample: Sample, within_wh: tuple[int, int] | None = None) -> Image.Image:
    """The upright image, scaled to fit. One that is missing is a grey field of its shape."""
    size = sample.width or 640, sample.height or 480
    if within_wh:
        scale = min(within_wh[0] / size[0], within_wh[1] / size[1])
        size = max(1, round(size[0] * scale)), max(1, round(size[1] * scale))
    try:
        if sample.file:
            return load_upright(sample.file, max(size)).resize(size, Image.Resampling.LANCZOS)
    except ImageError:
        pass
    size = min(size[0], 4096), min(size[1], 4096)
    blank = Image.new("RGB", size, _ABSENT)
    typeset("image not available", 14).draw(
        ImageDraw.Draw(blank), 10, size[1] - 16, (110, 116, 125)
    )
    return blank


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
    unit = max(1.0, max(picture.size) / 560)

    def placed(points: object) -> list[float]:
        return list(
            (np.reshape(np.array(points), (-1, 2)) * scale).clip(-_FAR, _FAR).ravel().tolist()
        )

    for each in objects:
        color = colors[each.label]
        for ring in each.polygons or ():
            canvas.polygon(placed(ring), (*color, 50), (*color, 200))
        if each.rle:
            mask = mask_of(asdict(each.rle))
            picture.paste(color, mask=Image.fromarray(mask * np.uint8(70)).resize(picture.size))
    for each in objects:
        color = colors[each.label]
        corners = placed(
            corners_of(each.box.xyxy, asdict(each.rotation) if each.rotation else None)
        )
        # A dark rim sets the line off from a background of its own colour.
        for fill, width in (((0, 0, 0, 90), 4), ((*color, 255), 2)):
            canvas.line(corners + corners[:4], fill, round(width * unit), "curve")
        for x, y, visibility in np.reshape(each.keypoints or (), (-1, 3)):
            if visibility > 0:
                canvas.circle(placed([x, y]), 2.5 * unit, color, "white")
    boxes = np.reshape([placed(each.box.xyxy) for each in objects], (-1, 4))
    _draw_labels(canvas, picture.size, objects, boxes, colors, round(13 * unit))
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
    taken = np.empty((0, 4))
    height, pad = round(font_size * 1.35), round(font_size * 0.3)
    seen: dict[str, int] = {}
    order = np.argsort(-box_areas(boxes), kind="stable").tolist()
    firsts = [row for row in order if seen.setdefault(objects[row].label, row) == row]
    for row in dict.fromkeys([*firsts, *order[:200]]):
        each, (x1, y1, x2, y2) = objects[row], boxes[row].tolist()
        score = "" if each.score is None else f" {each.score:.2f}"
        text = typeset(each.label + " (crowd)" * each.crowd + score, font_size, size_wh[0] // 2)
        width = text.width + 2 * pad
        for left, top in ((x1 - 1, y1 - height), (x1, y1), (x1 - 1, y2), (x2 - width, y2 - height)):
            left, top = min(max(left, 0), size_wh[0] - width), min(max(top, 0), size_wh[1] - height)
            spot = np.array([[left, top, left + width, top + height]])
            if not box_iou(spot, taken).any():
                taken = np.vstack([taken, spot])
                canvas.rectangle(spot[0].tolist(), colors[each.label])
                text.draw(canvas, left + pad, top + height / 2, ink_on(colors[each.label]))
                break
