"""Whole-process times of `annot convert` beside its peers, on generated labels.

    python -m tests.benchmarks.converting PEER_PYTHON [--images 20000]

PEER_PYTHON is the interpreter of an environment that has labelformat and hotcoco.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import annot
from annot.schema import tables

LABELFORMAT = """
from pathlib import Path
from labelformat.formats import *
names = ",".join(Path("voc/classes.txt").read_text().split())
source = {{
    "voc": lambda: PascalVOCObjectDetectionInput(Path("voc/Annotations"), names),
    "coco": lambda: COCOObjectDetectionInput(Path("coco/annotations/instances_train.json")),
    "yolo": lambda: YOLOv8ObjectDetectionInput(Path("yolo/data.yaml"), "train"),
}}["{0}"]()
{{
    "coco": lambda: COCOObjectDetectionOutput(Path("out/a.json")),
    "voc": lambda: PascalVOCObjectDetectionOutput(Path("out")),
    "yolo": lambda: YOLOv8ObjectDetectionOutput(Path("out/data.yaml"), "train"),
}}["{1}"]().save(source)
"""
HOTCOCO = """
import os, hotcoco
os.mkdir("out")
source = {{
    "voc": lambda: hotcoco.COCO.from_voc("voc"),
    "coco": lambda: hotcoco.COCO("coco/annotations/instances_train.json"),
    "yolo": lambda: hotcoco.COCO.from_yolo("flat", "yolo/images/train"),
}}["{0}"]()
source.save("out/a.json") if "{1}" == "coco" else getattr(source, "to_{1}")("out")
"""
API = "import annot; annot.convert('{0}', 'out', '{1}', format='{0}', images='none')"


def generate(count):
    """Labels in three formats. Only YOLO has image files, because only it needs them for sizes."""
    dice, boxes = np.random.default_rng(count), round(count * 7.3)
    Image.new("RGB", (640, 480)).save("one.jpg")
    corners = dice.uniform(0, [400, 300], (boxes, 2))
    xyxy = np.hstack([corners, corners + dice.uniform(8, 170, (boxes, 2))]).round(2)
    images = {
        "path": [f"{i:012d}.jpg" for i in range(count)],
        "width": [640] * count,
        "height": [480] * count,
    }
    images |= {"split": ["train"] * count, "file": [os.path.abspath("one.jpg")] * count}
    owners = {
        "image_id": dice.integers(count, size=boxes),
        "category_id": dice.integers(80, size=boxes),
    }
    dataset = annot.Dataset(
        images,
        owners | dict(zip(tables.CORNERS, xyxy.T)),
        {"name": [f"class{i}" for i in range(80)]},
    )
    for format in ("voc", "coco", "yolo"):
        annot.write(dataset, format, format, images="copy" if format == "yolo" else "none")
    shutil.copytree("yolo/labels/train", "flat")
    shutil.copy("yolo/data.yaml", "flat")
    with open("yolo/data.yaml", "a", encoding="utf-8") as config:
        config.write("path: .\n")  # labelformat insists
    return boxes


def timed(command):
    if Path("out").exists():
        Path("out").rename(
            tempfile.mkdtemp(dir=".")
        )  # deleting now would slow the next run's writes
    began = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("peer_python", type=os.path.abspath)
    parser.add_argument("--images", type=int, default=20_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        boxes = generate(arguments.images)
        for job in (("voc", "coco"), ("yolo", "coco"), ("coco", "yolo"), ("coco", "voc")):
            commands = {
                "labelformat": [arguments.peer_python, "-c", LABELFORMAT.format(*job)],
                "hotcoco": [arguments.peer_python, "-c", HOTCOCO.format(*job)],
                "annot (API)": [sys.executable, "-c", API.format(*job)],
                "annot": [
                    sys.executable,
                    "-m",
                    "annot",
                    "convert",
                    *job,
                    "-o",
                    "out",
                    "--images",
                    "none",
                ],
            }
            rounds = [
                {name: timed(command) for name, command in commands.items()} for _ in range(3)
            ]
            found = annot.read("out", image_dir="yolo/images")
            if len(found.annotations) != boxes:
                raise SystemExit(f"{job}: {len(found.annotations)} boxes of {boxes}")
            cells = (
                f"{name} {statistics.median(r[name] for r in rounds):.2f} s" for name in commands
            )
            print(" to ".join(job), *cells, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
