"""Recall and precision of the search for copies, and its time on many thumbnails.

    python -m tests.benchmarks.duplicates FOLDER... [--first-seed 100]

The folders hold distinct photographs. Each seed plants 300 altered copies among them. Some of them
are then the backgrounds of fixed cameras, with more copies planted among the frames.
"""

import argparse
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image

from annot import Dataset
from annot.duplicates.search import Duplicates
from annot.duplicates.thumbnails import find_similar_pairs
from tests.copies import background_from, fixed_camera, planted_copies, with_planted_copies


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--first-seed", type=int, default=100)
    arguments = parser.parse_args()
    files = sorted(str(file) for folder in arguments.folders for file in folder.glob("*.jpg"))
    among_photographs(files, arguments.first_seed)
    among_frames(files, arguments.first_seed)
    search_time(files)


def among_photographs(files, first_seed):
    planted, found, wrong = Counter(), Counter(), 0
    for seed in range(first_seed, first_seed + 3):
        with tempfile.TemporaryDirectory() as scratch:
            copies = list(planted_copies(files, 300, seed, scratch))
            every = [*files, *(file for _, _, file in copies)]
            linked = {(link.first, link.copy) for link in Duplicates(every).copy_pairs}
        pairs = {(row, len(files) + turn): kind for turn, (row, kind, _) in enumerate(copies)}
        planted.update(pairs.values())
        found.update(pairs[pair] for pair in linked & set(pairs))
        wrong += len(linked - set(pairs))
    print(
        f"{len(files)} photographs: found {found.total()} of {planted.total()} copies, and {wrong} false links"
    )
    print({kind: f"{found[kind]}/{count}" for kind, count in planted.items()})


def among_frames(files, seed):
    backgrounds = np.random.default_rng(seed).choice(files, 8, replace=False)
    for share_of_width in (0.01, 0.02, 0.04, 0.12):
        counts = Counter()
        for number, file in enumerate(backgrounds, seed):
            with tempfile.TemporaryDirectory() as scratch:
                frames = fixed_camera(background_from(file), scratch, 100, share_of_width, number)
                samples, pairs = with_planted_copies(frames, 24, number, scratch)
                linked = {
                    link[:2] for link in Duplicates.of(Dataset.from_samples(samples)).copy_pairs
                }
            counts.update(frames=len(frames), planted=len(pairs), found=len(linked & pairs))
            counts.update(wrong=len(linked - pairs))
        print(
            f"{counts['frames']} frames of fixed cameras, objects {share_of_width:.0%} of the width: "
            f"found {counts['found']} of {counts['planted']} copies, and {counts['wrong']} false links"
        )


def search_time(files):
    rng, pictures = (
        np.random.default_rng(0),
        [Image.open(file).convert("L").resize((200, 200)) for file in files],
    )
    for count in (10_000, 100_000):
        corners = np.hstack(
            [rng.uniform(0, 80, (count, 2)), rng.uniform(120, 200, (count, 2))]
        ).tolist()
        crops = np.array(
            [
                pictures[i % len(files)].resize((32, 32), Image.BILINEAR, box)
                for i, box in enumerate(corners)
            ]
        )
        began = time.perf_counter()
        links = len(find_similar_pairs(crops[crops.std(axis=(1, 2)) > 3]).firsts)
        print(
            f"search among {count:,} random crops: {time.perf_counter() - began:.1f} s, {links} pairs"
        )


if __name__ == "__main__":
    main()
