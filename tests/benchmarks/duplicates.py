"""Recall and precision of the search for copies, and its time on many thumbnails.

    python -m tests.benchmarks.duplicates FOLDER... [--first-seed 100]

The folders hold distinct photographs. Each seed plants 300 altered copies among them.
"""

import argparse
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image

from annot.media import likeness
from tests.copies import planted_copies


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--first-seed", type=int, default=100)
    arguments = parser.parse_args()
    files = sorted(str(file) for folder in arguments.folders for file in folder.glob("*.jpg"))
    planted, found, wrong = Counter(), Counter(), 0
    for seed in range(arguments.first_seed, arguments.first_seed + 3):
        with tempfile.TemporaryDirectory() as scratch:
            copies = list(planted_copies(files, 300, seed, scratch))
            every = [*files, *(file for _, _, file in copies)]
            linked = {(link.first, link.copy) for link in likeness.Likeness(every, every).links}
        pairs = {(row, len(files) + turn): kind for turn, (row, kind, _) in enumerate(copies)}
        planted.update(pairs.values())
        found.update(pairs[pair] for pair in linked & set(pairs))
        wrong += len(linked - set(pairs))
    print(
        f"{len(files)} photographs: found {found.total()} of {planted.total()} copies, and {wrong} false links"
    )
    print({kind: f"{found[kind]}/{count}" for kind, count in planted.items()})

    dice, pictures = (
        np.random.default_rng(0),
        [Image.open(file).convert("L").resize((200, 200)) for file in files],
    )
    for count in (10_000, 100_000):
        corners = np.hstack(
            [dice.uniform(0, 80, (count, 2)), dice.uniform(120, 200, (count, 2))]
        ).tolist()
        crops = np.array(
            [
                pictures[i % len(files)].resize((32, 32), Image.BILINEAR, box)
                for i, box in enumerate(corners)
            ]
        )
        began = time.perf_counter()
        links = sum(1 for _ in likeness._similar(crops[crops.std(axis=(1, 2)) > 3]))
        print(
            f"search among {count:,} random crops: {time.perf_counter() - began:.1f} s, {links} links"
        )


if __name__ == "__main__":
    main()
