"""The demo's dataset: drawn landscapes with VOC labels, a few of them wrong on purpose."""

import random
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageDraw

WIDTH, HEIGHT = 320, 256
SPLITS = {"train": 96, "val": 16, "test": 24}
FAULTS = {
    "train_003": "swapped corners",
    "train_007": "size 0",
    "train_011": "stale file name",
    "test_002": "wrong class",
    "test_005": "missing box",
    "test_009": "box on nothing",
}
_SEED = 7
# Scenes are drawn so many times larger and then reduced, which smooths their edges.
_SUPERSAMPLING = 3
# How many random places are tried for the objects of a scene, which must not touch.
_PLACEMENT_TRIES = 60
# In pixels: the range of objects' heights, and the rows where the sky ends and the ground begins.
_OBJECT_HEIGHTS = (56, 110)
_SKY_BOTTOM, _GROUND_TOP = 150, 175

Corners = tuple[float, float, float, float]
Object = tuple[str, Corners]


def _jitter(rng: random.Random, *rgb: int, by: int = 25) -> tuple[int, ...]:
    """A colour near this one."""
    return tuple(min(255, max(0, channel + rng.randint(-by, by))) for channel in rgb)


def _points_in(box: Corners, *shares: float) -> list[float]:
    """Flat x, y canvas coordinates, from x, y shares of a box's width and height."""
    x1, y1, x2, y2 = box
    points = []
    for x, y in zip(shares[::2], shares[1::2]):
        points += [_SUPERSAMPLING * (x1 + x * (x2 - x1)), _SUPERSAMPLING * (y1 + y * (y2 - y1))]
    return points


def _draw_house(canvas: ImageDraw.ImageDraw, box: Corners, rng: random.Random) -> None:
    canvas.rectangle(_points_in(box, 0.1, 0.4, 0.9, 1), _jitter(rng, 235, 220, 185))
    canvas.polygon(_points_in(box, 0, 0.42, 0.5, 0, 1, 0.42), _jitter(rng, 170, 60, 45))
    canvas.rectangle(_points_in(box, 0.22, 0.62, 0.42, 1), _jitter(rng, 100, 65, 40))
    canvas.rectangle(_points_in(box, 0.56, 0.56, 0.78, 0.78), _jitter(rng, 110, 170, 220))


def _draw_tree(canvas: ImageDraw.ImageDraw, box: Corners, rng: random.Random) -> None:
    canvas.rectangle(_points_in(box, 0.42, 0.75, 0.58, 1), _jitter(rng, 100, 65, 40, by=10))
    green = _jitter(rng, 25, 95, 55, by=15)
    for top, spread in ((0, 0.28), (0.2, 0.4), (0.4, 0.5)):
        canvas.polygon(
            _points_in(box, 0.5 - spread, top + 0.42, 0.5, top, 0.5 + spread, top + 0.42), green
        )


def _draw_balloon(canvas: ImageDraw.ImageDraw, box: Corners, rng: random.Random) -> None:
    canvas.line(
        _points_in(box, 0.15, 0.55, 0.42, 0.88, 0.58, 0.88, 0.85, 0.55),
        (70, 55, 45),
        _SUPERSAMPLING,
    )
    canvas.ellipse(_points_in(box, 0, 0, 1, 0.72), _jitter(rng, 210, 90, 120, by=70))
    canvas.ellipse(_points_in(box, 0.32, 0, 0.68, 0.72), _jitter(rng, 245, 220, 110))
    canvas.rectangle(_points_in(box, 0.38, 0.86, 0.62, 1), (120, 80, 45))


class _Shape(NamedTuple):
    draw: Callable[[ImageDraw.ImageDraw, Corners, random.Random], None]
    width_to_height: float
    flies: bool = False


_SHAPES = {
    "house": _Shape(_draw_house, 1.1),
    "tree": _Shape(_draw_tree, 0.65),
    "balloon": _Shape(_draw_balloon, 0.72, flies=True),
}


def _draw_scene(rng: random.Random) -> tuple[Image.Image, list[Object]]:
    sky = _jitter(rng, 175, 210, 240, by=15)
    image = Image.new("RGB", (WIDTH * _SUPERSAMPLING, HEIGHT * _SUPERSAMPLING), sky)
    canvas = ImageDraw.Draw(image)
    for hill_top in (0.5, 0.62):
        middle = rng.random()
        hill = _points_in((0, 0, WIDTH, HEIGHT), middle - 1.4, hill_top, middle + 1.4, 2)
        canvas.ellipse(hill, _jitter(rng, 150, 195, 115, by=18))
    objects: list[Object] = []
    count = rng.randint(2, 4)
    for _ in range(_PLACEMENT_TRIES):
        name = rng.choice(list(_SHAPES))
        box = _random_box(_SHAPES[name], rng)
        if len(objects) < count and all(_are_apart(box, other) for _, other in objects):
            _SHAPES[name].draw(canvas, box, rng)
            objects.append((name, box))
    return image.reduce(_SUPERSAMPLING), objects


def _random_box(shape: _Shape, rng: random.Random) -> Corners:
    """It keeps a few pixels clear of the image's edges."""
    height = rng.randint(*_OBJECT_HEIGHTS)
    width = round(height * shape.width_to_height)
    left = rng.randint(2, WIDTH - width - 2)
    bottom_range = (height + 2, _SKY_BOTTOM) if shape.flies else (_GROUND_TOP, HEIGHT - 3)
    bottom = rng.randint(*bottom_range)
    return left, bottom - height, left + width, bottom


def _are_apart(a: Corners, b: Corners) -> bool:
    return a[0] > b[2] or a[2] < b[0] or a[1] > b[3] or a[3] < b[1]


def _with_fault(objects: list[Object], fault: str | None) -> list[Object]:
    name, (x1, y1, x2, y2) = objects[0]
    others = objects[1:]
    if fault == "swapped corners":
        return [(name, (x2, y2, x1, y1)), *others]
    if fault == "wrong class":
        return [("tree" if name == "house" else "house", (x1, y1, x2, y2)), *others]
    if fault == "missing box":
        return others
    if fault == "box on nothing":
        return [*objects, ("house", (4, 4, 60, 50))]
    return objects


def _voc_xml(stem: str, objects: list[Object]) -> str:
    fault = FAULTS.get(stem)
    width, height = (0, 0) if fault == "size 0" else (WIDTH, HEIGHT)
    lines = [
        f"<filename>{'IMG_0042' if fault == 'stale file name' else stem}.jpg</filename>",
        f"<size><width>{width}</width><height>{height}</height><depth>3</depth></size>",
    ]
    for name, (x1, y1, x2, y2) in _with_fault(objects, fault):
        corners = f"<xmin>{x1}</xmin><ymin>{y1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax>"
        lines.append(f"<object><name>{name}</name><bndbox>{corners}</bndbox></object>")
    return "<annotation>\n" + "".join(f"  {line}\n" for line in lines) + "</annotation>\n"


def draw_dataset(root: Path) -> None:
    rng = random.Random(_SEED)
    for folder in ("Annotations", "JPEGImages", "ImageSets/Main"):
        (root / folder).mkdir(parents=True)
    for split, count in SPLITS.items():
        stems = [f"{split}_{number:03d}" for number in range(count)]
        (root / f"ImageSets/Main/{split}.txt").write_text("\n".join(stems) + "\n", encoding="utf-8")
        for stem in stems:
            image, objects = _draw_scene(rng)
            image.save(root / f"JPEGImages/{stem}.jpg", quality=92)
            (root / f"Annotations/{stem}.xml").write_text(_voc_xml(stem, objects), encoding="utf-8")
