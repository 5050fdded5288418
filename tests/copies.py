"""Altered copies of photographs, and the frames of a fixed camera, which are not copies."""

import random
from itertools import cycle
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance

from annot import Annotation, Box, Sample
from annot.images.decoding import load_upright


def _resize(image, rng):
    scale = rng.uniform(0.35, 1.5)
    return image.resize(
        [round(side * scale) for side in image.size],
        rng.choice([Image.BILINEAR, Image.LANCZOS, Image.NEAREST]),
    )


ALTERATIONS = {
    "recompressed": lambda image, rng: image,
    "resized": _resize,
    "stretched": lambda image, rng: image.resize((416, 416)),
    "flipped": lambda image, rng: image.transpose(rng.choice(list(Image.Transpose))),
    "brightened": lambda image, rng: ImageEnhance.Brightness(image).enhance(rng.uniform(0.75, 1.1)),
    "all": lambda image, rng: _resize(image.transpose(Image.FLIP_LEFT_RIGHT).convert("L"), rng),
}


def planted_copies(files, count, seed, folder):
    """(row of the original, kind of alteration, file) for each copy."""
    rng = random.Random(seed)
    for number, row in enumerate(rng.sample(range(len(files)), count)):
        kind = list(ALTERATIONS)[number % len(ALTERATIONS)]
        file = f"{folder}/copy{number}.jpg"
        ALTERATIONS[kind](load_upright(files[row], 640), rng).save(
            file, quality=rng.randint(30, 90)
        )
        yield row, kind, file


def background_from(file, width=640):
    image = load_upright(file)
    return image.resize((width, round(width * image.height / image.width)))


def drawn_background(seed, size=(320, 240)):
    """Broad patches of colour under a finer texture."""
    rng = np.random.default_rng(seed)
    coarse, fine = (
        Image.fromarray(rng.integers(256, size=(*cells, 3), dtype=np.uint8)).resize(
            size, Image.BICUBIC
        )
        for cells in ((5, 6), (40, 50))
    )
    return Image.blend(coarse, fine, 0.25)


# Two classes that differ only in shape, and two that differ only in hue.
PIECES = {
    "disc": ("ellipse", (235, 235, 225)),
    "block": ("rectangle", (235, 235, 225)),
    "red": ("rectangle", (200, 60, 60)),
    "green": ("rectangle", (40, 140, 70)),
}


def frame(background, file, pieces, rng, noise=3.0, split=None):
    """One exposure, with sensor noise and flicker. `pieces` has (class, x, y, side) of each object."""
    image = background.copy()
    objects = []
    for name, x, y, side in pieces:
        shape, color = PIECES[name]
        corners = (x, y, x + side - 1, y + side - 1)
        getattr(ImageDraw.Draw(image), shape)(corners, color, outline=(20, 20, 20))
        objects.append(Annotation(name, Box(x, y, x + side, y + side)))
    pixels = np.asarray(image, np.float32)
    if noise:
        grain = rng.standard_normal((image.height, image.width, 1), np.float32)
        pixels = pixels * rng.uniform(0.98, 1.02) + noise * grain
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.clip(0, 255).round().astype(np.uint8)).save(file, quality=85)
    return Sample(Path(file).name, *image.size, objects, split=split, file=str(file))


def fixed_camera(background, folder, count, share_of_width, seed=0, noise=3.0):
    """Frames with one object each. In every four, the four classes take turns on one spot."""
    rng = np.random.default_rng(seed)
    side = round(share_of_width * background.width)
    # The spots lie on a grid with a step of 3 pixels.
    columns, rows = ((length - side) // 3 for length in background.size)
    spots = rng.choice(columns * rows, count, replace=False).tolist()
    frames = []
    for number, name in zip(range(count), cycle(PIECES)):
        row, column = divmod(spots[number // len(PIECES)], columns)
        piece = (name, column * 3, row * 3, side)
        frames.append(frame(background, f"{folder}/{number:05}.jpg", [piece], rng, noise))
    return frames


def _flip_between(original, copy):
    """The one of Pillow's flips that makes the original into the copy."""
    first, second = (image.convert("L").resize((24, 24)) for image in (original, copy))
    return min(
        Image.Transpose,
        key=lambda flip: np.abs(np.asarray(first.transpose(flip), float) - second).sum(),
    )


def with_planted_copies(samples, count, seed, folder):
    """The samples and then the copies, with the pairs of rows that are copies.

    A copy's box follows its object. Every fifth copy is labelled with a wrong class.
    """
    copies = []
    pairs = set()
    for row, kind, file in planted_copies([each.file for each in samples], count, seed, folder):
        original, copy = load_upright(samples[row].file), load_upright(file)
        (annotation,) = samples[row].annotations
        mask = Image.new("1", original.size)
        mask.paste(1, [round(value) for value in annotation.box.xyxy])
        if kind in ("flipped", "all"):
            mask = mask.transpose(_flip_between(original, copy))
        box = Box(*(mask.getbbox() * np.tile(np.divide(copy.size, mask.size), 2)).tolist())
        label = "wrong" if len(copies) % 5 == 4 else annotation.label
        pairs.add((row, len(samples) + len(copies)))
        copies.append(Sample(Path(file).name, *copy.size, [Annotation(label, box)], file=file))
    return [*samples, *copies], pairs
