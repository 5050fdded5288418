"""How close `annot segment` comes to a dataset's own masks, from their boxes alone.

    python -m tests.benchmarks.segmenting DATA

It starts from an empty cache. Crowd regions are left out, and an object without a result counts as 0.
"""

import os
import sys
import tempfile
import time

import numpy as np

import annot
from annot.schema.rle import mask_of, polygon_mask
from annot.trainers.segmenting.doubts import DOUBT


def masks(dataset):
    rows = dataset.annotations.select(["polygons", "rle"]).to_pylist()
    for row, size_wh in zip(rows, dataset.frames_wh.astype(int).tolist()):
        if row["polygons"]:
            yield polygon_mask(row["polygons"], size_wh)
        else:
            yield mask_of(row["rle"]) if row["rle"] else False


def main():
    truth = annot.read(sys.argv[1])
    truth = truth.select_annotations(~truth.has("crowd"))
    with tempfile.TemporaryDirectory() as os.environ["ANNOT_CACHE"]:
        began = time.perf_counter()
        result = annot.segment(truth.with_annotations(polygons=None, rle=None))
        seconds = time.perf_counter() - began
    ious = np.array(
        [(a & b).sum() / max((a | b).sum(), 1) for a, b in zip(masks(truth), masks(result))]
    )
    doubted = np.array([DOUBT in (each or "") for each in result.annotations["extras"].to_pylist()])
    print(f"{len(ious)} objects in {len(truth)} images, {seconds / len(truth):.1f} s an image")
    print(f"mean IoU {ious.mean():.3f}")
    for name, which in (("in doubt", doubted), ("others", ~doubted)):
        print(
            f"{name}: {which.sum()}, mean IoU {ious[which].mean():.3f}, {(ious[which] < 0.5).sum()} under 0.5"
        )


if __name__ == "__main__":
    main()
