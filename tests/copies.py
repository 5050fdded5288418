"""Altered copies of real photographs."""

import random

from PIL import Image, ImageEnhance

from annot.media.images import load_upright


def _resized(image, dice):
    scale = dice.uniform(0.35, 1.5)
    return image.resize(
        [round(side * scale) for side in image.size],
        dice.choice([Image.BILINEAR, Image.LANCZOS, Image.NEAREST]),
    )


ALTERATIONS = {
    "recompressed": lambda image, dice: image,
    "resized": _resized,
    "stretched": lambda image, dice: image.resize((416, 416)),
    "flipped": lambda image, dice: image.transpose(dice.choice(list(Image.Transpose))),
    "brightened": lambda image, dice: ImageEnhance.Brightness(image).enhance(
        dice.uniform(0.75, 1.1)
    ),
    "all": lambda image, dice: _resized(image.transpose(Image.FLIP_LEFT_RIGHT).convert("L"), dice),
}


def planted_copies(files, count, seed, folder):
    """(row of the original, kind of alteration, file) for each copy."""
    dice = random.Random(seed)
    for turn, row in enumerate(dice.sample(range(len(files)), count)):
        kind = list(ALTERATIONS)[turn % len(ALTERATIONS)]
        file = f"{folder}/copy{turn}.jpg"
        ALTERATIONS[kind](load_upright(files[row], 640), dice).save(
            file, quality=dice.randint(30, 90)
        )
        yield row, kind, file
