"""`annot audit DATA` on labels with planted faults, beside `--folds` and cleanlab's ObjectLab.

    python -m tests.benchmarks.auditing_alone DATA [DATA ...] [--seed 1] [--keep FOLDER]

Each kind of fault is planted in 1.25% of the boxes, so 5% in all. The figures are average
precisions: of the ranking of suspects, where one is right if it is at a planted fault, and of the
ranking of images, which is all that ObjectLab gives. The data's own faults count against all.

`--folds 3` gets the same time from an empty cache, and is scored without the second opinion.
"""

import argparse
import json
import os
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.metrics import average_precision_score

import annot
from annot.auditing.suspects import Fault, find_suspects
from annot.evaluation.alignment import align_datasets
from annot.schema.box_formats import box_iou
from tests.benchmarks.auditing import by_objectlab, plant_fault

_SHARE = 0.05


def planted(truth, seed, share=_SHARE):
    """The damaged dataset, and the kind, the image and the boxes before and after of each fault."""
    rng, samples = np.random.default_rng(seed), list(truth)
    everything = [each for sample in samples for each in sample.annotations]
    places = [
        (row, each)
        for row, sample in enumerate(samples)
        for each in sample.annotations
        if not each.crowd and each.box.width * each.box.height
    ]
    faults = []
    for turn, index in enumerate(rng.permutation(len(places))[: round(share * len(places))]):
        (row, target), kind = places[index], list(Fault)[turn % len(Fault)]
        before = samples[row].annotations
        if target in before:
            samples[row] = plant_fault(samples[row], before.index(target), kind, everything, rng)
            after = samples[row].annotations
            changed = [each for each in (*before, *after) if (each in before) != (each in after)]
            if changed:
                faults.append((kind, row, np.array([each.box.xyxy for each in changed])))
    return annot.Dataset.from_samples(samples, truth.classes), faults


def hits(aligned, suspects, faults):
    """For each suspect in order, the fault that it is the first to find, or -1."""
    labels, found = (each.boxes("xyxy") for each in aligned[:2])
    open_faults = {}
    for number, (_, image, boxes) in enumerate(faults):
        open_faults.setdefault(image, {})[number] = boxes
    for each in suspects:
        box, least = (found[each.proposal], 0.5) if each.box is None else (labels[each.box], 0.99)
        own = open_faults.get(each.image, {})
        number = next((n for n, boxes in own.items() if box_iou(box, boxes).max() >= least), -1)
        own.pop(number, None)
        yield number


def scored(aligned, faults):
    suspects = find_suspects(aligned)
    found = np.array(list(hits(aligned, suspects, faults)))
    precisions = np.zeros(len(faults))
    precisions[found[found >= 0]] = ((found >= 0).cumsum() / np.arange(1, len(found) + 1))[
        found >= 0
    ]
    listed = np.array([each.score >= annot.Audit.min_score for each in suspects])
    kinds = np.array([kind for kind, *_ in faults])
    faulty = np.isin(np.arange(len(aligned.truth)), [image for _, image, _ in faults])
    with warnings.catch_warnings(action="ignore"):
        objectlab = by_objectlab(aligned)
    figures = {
        "suspects": precisions.mean(),
        **{kind.value: precisions[kinds == kind].mean() for kind in Fault},
        "images": average_precision_score(faulty, annot.Audit(aligned).image_scores),
        "ObjectLab images": average_precision_score(faulty, objectlab),
        "faulty images": faulty.mean(),
        "listed precision": (found[listed] >= 0).mean(),
        "listed recall": (found[listed] >= 0).sum() / len(faults),
    }
    return {name: round(float(value), 3) for name, value in figures.items()}


def from_an_empty_cache(job):
    with tempfile.TemporaryDirectory() as os.environ["ANNOT_CACHE"]:
        began = time.monotonic()
        return job(), round(time.monotonic() - began)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", nargs="+", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--share", type=float, default=_SHARE)
    parser.add_argument("--keep", type=Path, help="A folder for the predictions.")
    parser.add_argument("--no-folds", action="store_true")
    arguments = parser.parse_args()
    for data in arguments.data:
        truth, faults = planted(annot.read(data), arguments.seed, arguments.share)
        audit, seconds = from_an_empty_cache(partial(annot.audit, truth))
        results = {"alone": (audit.fold_predictions, seconds)}
        if not arguments.no_folds:
            # A fold also takes some time to load its model and to predict.
            minutes = max(seconds / 3 - 0.02 * len(truth), 10) / 60
            job = partial(annot.cross_validate, truth, 3, max_minutes=minutes)
            results["folds"] = from_an_empty_cache(job)
        for name, (predictions, seconds) in results.items():
            if arguments.keep:
                folder = arguments.keep / f"{data.name}-{name}-{arguments.seed}"
                annot.write(predictions, folder, "annot", images="none")
            figures = scored(align_datasets(truth, predictions, predicted_only=True), faults)
            print(
                json.dumps({"data": data.name, "audit": name, "seconds": seconds} | figures),
                flush=True,
            )


if __name__ == "__main__":
    main()
