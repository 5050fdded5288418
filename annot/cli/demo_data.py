"""The demo's dataset: drawn landscapes with VOC labels, a few of them wrong on purpose."""

import random
from collections.abc import Callable
from pathlib import Path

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
_SMOOTH = 3
Corners = tuple[float, float, float, float]


def _shade(dice: random.Random, *rgb: int, by: int = 25) -> tuple[int, ...]:
    return tuple(min(255, max(0, part + dice.randint(-by, by))) for part in rgb)


def _at(box: Corners, *shares: float) -> list[float]:
    """Points given as shares of a box."""
    return [
        _SMOOTH * (box[i % 2] + share * (box[i % 2 + 2] - box[i % 2]))
        for i, share in enumerate(shares)
    ]


def _house(canvas: ImageDraw.ImageDraw, box: Corners, dice: random.Random) -> None:
    canvas.rectangle(_at(box, 0.1, 0.4, 0.9, 1), _shade(dice, 235, 220, 185))
    canvas.polygon(_at(box, 0, 0.42, 0.5, 0, 1, 0.42), _shade(dice, 170, 60, 45))
    canvas.rectangle(_at(box, 0.22, 0.62, 0.42, 1), _shade(dice, 100, 65, 40))
    canvas.rectangle(_at(box, 0.56, 0.56, 0.78, 0.78), _shade(dice, 110, 170, 220))


def _tree(canvas: ImageDraw.ImageDraw, box: Corners, dice: random.Random) -> None:
    canvas.rectangle(_at(box, 0.42, 0.75, 0.58, 1), _shade(dice, 100, 65, 40, by=10))
    green = _shade(dice, 25, 95, 55, by=15)
    for top, spread in ((0, 0.28), (0.2, 0.4), (0.4, 0.5)):
        canvas.polygon(
            _at(box, 0.5 - spread, top + 0.42, 0.5, top, 0.5 + spread, top + 0.42), green
        )


def _balloon(canvas: ImageDraw.ImageDraw, box: Corners, dice: random.Random) -> None:
    canvas.line(_at(box, 0.15, 0.55, 0.42, 0.88, 0.58, 0.88, 0.85, 0.55), (70, 55, 45), _SMOOTH)
    canvas.ellipse(_at(box, 0, 0, 1, 0.72), _shade(dice, 210, 90, 120, by=70))
    canvas.ellipse(_at(box, 0.32, 0, 0.68, 0.72), _shade(dice, 245, 220, 110))
    canvas.rectangle(_at(box, 0.38, 0.86, 0.62, 1), (120, 80, 45))


_PAINTERS: dict[
    str, tuple[Callable[[ImageDraw.ImageDraw, Corners, random.Random], None], float]
] = {
    "house": (_house, 1.1),
    "tree": (_tree, 0.65),
    "balloon": (_balloon, 0.72),
}


def _scene(dice: random.Random) -> tuple[Image.Image, list[tuple[str, Corners]]]:
    image = Image.new(
        "RGB", (WIDTH * _SMOOTH, HEIGHT * _SMOOTH), _shade(dice, 175, 210, 240, by=15)
    )
    canvas = ImageDraw.Draw(image)
    for height in (0.5, 0.62):
        middle = dice.random()
        canvas.ellipse(
            _at((0, 0, WIDTH, HEIGHT), middle - 1.4, height, middle + 1.4, 2),
            _shade(dice, 150, 195, 115, by=18),
        )
    objects: list[tuple[str, Corners]] = []
    wanted = dice.randint(2, 4)
    for _ in range(60):
        name = dice.choice(list(_PAINTERS))
        height = dice.randint(56, 110)
        width = round(height * _PAINTERS[name][1])
        left = dice.randint(2, WIDTH - width - 2)
        bottom = (
            dice.randint(height + 2, 150) if name == "balloon" else dice.randint(175, HEIGHT - 3)
        )
        box = left, bottom - height, left + width, bottom
        apart = (
            box[0] > b[2] or box[2] < b[0] or box[1] > b[3] or box[3] < b[1] for _, b in objects
        )
        if len(objects) < wanted and all(apart):
            _PAINTERS[name][0](canvas, box, dice)
            objects.append((name, box))
    return image.reduce(_SMOOTH), objects


def _xml(stem: str, objects: list[tuple[str, Corners]]) -> str:
    fault, (name, (x1, y1, x2, y2)), rest = FAULTS.get(stem), objects[0], objects[1:]
    if fault == "swapped corners":
        objects = [(name, (x2, y2, x1, y1)), *rest]
    elif fault == "wrong class":
        objects = [("tree" if name == "house" else "house", (x1, y1, x2, y2)), *rest]
    elif fault == "missing box":
        objects = rest
    elif fault == "box on nothing":
        objects = [*objects, ("house", (4, 4, 60, 50))]
    width, height = (0, 0) if fault == "size 0" else (WIDTH, HEIGHT)
    lines = [
        f"<filename>{'IMG_0042' if fault == 'stale file name' else stem}.jpg</filename>",
        f"<size><width>{width}</width><height>{height}</height><depth>3</depth></size>",
    ]
    for name, box in objects:
        sides = "".join(
            f"<{tag}>{value}</{tag}>" for tag, value in zip(("xmin", "ymin", "xmax", "ymax"), box)
        )
        lines.append(f"<object><name>{name}</name><bndbox>{sides}</bndbox></object>")
    return "<annotation>\n" + "".join(f"  {line}\n" for line in lines) + "</annotation>\n"


def draw_dataset(root: Path) -> None:
    dice = random.Random(7)
    for folder in ("Annotations", "JPEGImages", "ImageSets/Main"):
        (root / folder).mkdir(parents=True)
    for split, count in SPLITS.items():
        stems = [f"{split}_{number:03d}" for number in range(count)]
        (root / f"ImageSets/Main/{split}.txt").write_text("\n".join(stems) + "\n", encoding="utf-8")
        for stem in stems:
            image, objects = _scene(dice)
            image.save(root / f"JPEGImages/{stem}.jpg", quality=92)
            (root / f"Annotations/{stem}.xml").write_text(_xml(stem, objects), encoding="utf-8")
