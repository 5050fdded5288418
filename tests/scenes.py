"""A pool of drawn scenes of a few kinds, with the labels that a person would give them."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from annot import Annotation, Box, Dataset, Sample

# Each kind has its own background and class.
KINDS = {
    "sea": ((20, 60, 160), "buoy", (255, 140, 0)),
    "grass": ((40, 140, 50), "ball", (255, 255, 255)),
    "sand": ((220, 200, 140), "stone", (30, 30, 30)),
}


def scenes(folder, **counts):
    """`scenes("photos", sea=10, sand=2)` draws photos/sea0.png and so on."""
    rng, samples = np.random.default_rng(0), []
    Path(folder).mkdir(parents=True, exist_ok=True)
    for kind, count in counts.items():
        background, label, color = KINDS[kind]
        for number in range(count):
            noise = np.kron(rng.normal(0, 14, (8, 8, 1)), np.ones((16, 16, 3)))
            image = Image.fromarray((noise + background).clip(0, 255).astype(np.uint8))
            x, y, side = map(int, (*rng.integers(4, 76, 2), rng.integers(28, 46)))
            ImageDraw.Draw(image).ellipse((x, y, x + side - 1, y + side - 1), color)
            image.save(file := Path(folder, f"{kind}{number}.png").absolute())
            box = Annotation(label, Box(x, y, x + side, y + side))
            samples.append(Sample(file.name, *image.size, [box], file=file))
    return Dataset.from_samples(samples)


def kinds(paths):
    return [Path(path).stem.rstrip("0123456789") for path in paths]
