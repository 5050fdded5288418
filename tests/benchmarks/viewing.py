"""`annot view --no-app` beside FiftyOne's own COCO import and evaluation, as whole processes.

    python -m tests.benchmarks.viewing [--images 2000]

Both use one database of their own, which is running before either is timed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time

import numpy as np
from PIL import Image

import annot
from annot.schema import tables
from annot.viewer.database import connect

FIFTYONE = """
import fiftyone as fo
from fiftyone.utils.coco import add_coco_labels
dataset = fo.Dataset.from_dir(dataset_type=fo.types.COCODetectionDataset, data_path="truth/images/val",
    labels_path="truth/annotations/instances_val.json", label_field="ground_truth",
    label_types="detections", include_id=True)
field = "ground_truth_detections" if dataset.has_field("ground_truth_detections") else "ground_truth"
add_coco_labels(dataset, "predictions", "found/results_val.json", dataset.info["categories"],
    coco_id_field="ground_truth_coco_id")
dataset.evaluate_detections("predictions", gt_field=field, eval_key="eval")
assert dataset.count("predictions.detections") == 20 * len(dataset)
"""


def generate(count):
    """Seven true boxes and twenty predictions an image, in twenty classes."""
    rng = np.random.default_rng(0)
    Image.new("RGB", (640, 480)).save("one.jpg")
    images = {
        "path": [f"{i}.jpg" for i in range(count)],
        "width": [640] * count,
        "height": [480] * count,
    }
    images |= {"split": ["val"] * count, "file": [os.path.abspath("one.jpg")] * count}
    corners = rng.uniform(20, [400, 280], (7 * count, 2))
    xyxy, classes = (
        np.hstack([corners, corners + rng.uniform(50, 170, corners.shape)]),
        rng.integers(20, size=7 * count),
    )
    rows = np.arange(count).repeat(20) * 7 + rng.integers(7, size=20 * count)
    guessed = np.where(
        rng.random(len(rows)) < 0.85, classes[rows], rng.integers(20, size=len(rows))
    )
    sides = {
        "truth": ("coco", xyxy, {"image_id": np.arange(7 * count) // 7, "category_id": classes}),
        "found": (
            "coco-results",
            xyxy[rows] + rng.uniform(-20, 20, (len(rows), 4)),
            {
                "image_id": rows // 7,
                "category_id": guessed,
                "score": rng.uniform(0.05, 1, len(rows)),
            },
        ),
    }
    for folder, (format, boxes, columns) in sides.items():
        dataset = annot.Dataset(
            images,
            columns | dict(zip(tables.CORNERS, boxes.T)),
            {"name": [f"class{i}" for i in range(20)]},
        )
        annot.write(dataset, folder, format)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--images", type=int, default=2000)
    count = parser.parse_args().images
    scratch = tempfile.TemporaryDirectory()
    os.chdir(scratch.name)
    os.environ |= {"ANNOT_HOME": scratch.name, "FIFTYONE_DATABASE_DIR": f"{scratch.name}/fiftyone"}
    generate(count)
    connect()
    ours = [sys.executable, "-m", "annot", "view", "truth", "found/results_val.json", "--no-app"]
    for name, command in (
        ("annot", ours),
        ("annot, again", ours),
        ("FiftyOne", [sys.executable, "-c", FIFTYONE]),
    ):
        began = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        print(f"{name}: {time.perf_counter() - began:.1f} s", flush=True)
    return scratch  # removed at exit, after the database has stopped


if __name__ == "__main__":
    kept = main()
