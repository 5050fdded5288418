"""How long a round takes on a pool of 500 images, and `pick` on one of 100,000.

    python -m tests.benchmarks.picking_time DATA WORK

Both pools come from DATA. The large one is random crops of its images. Embedding those would take
hours, so each gets the embedding of its source with noise added. All else is real.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np

import annot
from annot.trainers.embeddings.embedder import Embedder


def timed(title, *arguments):
    began = time.monotonic()
    command = [sys.executable, "-m", "annot", *map(str, arguments), "--json"]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    print(f"{title}: {time.monotonic() - began:.0f} s", flush=True)
    return json.loads(printed)


def rounds(truth):
    os.mkdir("pool")
    for sample in truth:
        shutil.copy(sample.file, "pool")
    last = timed("First tasks, nothing cached", "round", "pool")
    for number, title in enumerate(("Round, features not cached", "Round, features cached")):
        picked = {each["image"] for each in last["picks"]}
        answers = truth[[sample.file.name in picked for sample in truth]]
        annot.write(answers, f"answers{number}", "coco")
        last = timed(title, "round", "pool", f"answers{number}")
    return last["run"]


def large_pool(truth, count):
    rng, files, embedder = np.random.default_rng(0), [], Embedder()
    sources = embedder.images([str(Path("pool", each.file.name)) for each in truth])[1]
    each_gives = count // len(truth)
    for number, sample in enumerate(truth):
        picture, folder = sample.image.reduce(2), Path("large", str(number))
        folder.mkdir(parents=True)
        for index, corner in enumerate(rng.uniform(0, 0.3, (each_gives, 2))):
            window = np.append(corner, corner + 0.7) * (picture.size * 2)
            picture.crop(tuple(window.round())).save(file := folder / f"{index}.jpg")
            files.append(str(file))

    def stand_ins(self, squares, patches, describe, rows):
        for row in rows:
            noise = rng.normal(0, 0.02, sources.shape[1])
            yield row, (sources[row // each_gives] + noise).astype(np.float16)

    with patch.object(Embedder, "_compute", stand_ins):
        embedder.images(files)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", help="A dataset of 500 images or more.")
    parser.add_argument("work", type=Path, help="A new folder.")
    given = parser.parse_args()
    truth = annot.read(given.data)[:500].with_images(split=None)
    given.work.mkdir()
    os.chdir(given.work)
    os.environ["ANNOT_CACHE"] = os.path.abspath("cache")
    run = rounds(truth)
    large_pool(truth, 100_000)
    timed("pick, 100,000 images", "pick", "large", "-o", "varied")
    timed("pick --like", "pick", "large", "-o", "alike", "--like", truth[0].file)
    for title in ("features not cached", "features cached"):
        timed(f"pick --model, {title}", "pick", "large", "-o", "useful", "--model", run, "--force")


if __name__ == "__main__":
    main()
