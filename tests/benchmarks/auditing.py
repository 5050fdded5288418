"""How well `annot audit` ranks images with planted faults, beside ObjectLab and hotcoco.

    python -m tests.benchmarks.auditing TRUTH PREDICTIONS [--first-seed 100] [--seeds 20]

One image in five gets one generated fault, of each kind in turn. The figure is the average
precision of the ranking of images. It needs cleanlab, which the project does not depend on.
"""

import argparse
import warnings
from dataclasses import replace

import numpy as np
from cleanlab.object_detection.rank import get_label_quality_scores
from sklearn.metrics import average_precision_score

import annot
from annot import Annotation, Box, Dataset
from annot.auditing.suspects import Fault
from annot.evaluation.alignment import align_datasets
from annot.evaluation.metrics import evaluator_for, image_numbers
from annot.schema.box_formats import box_iou


def plant_fault(sample, at, fault, everything, rng):
    """At the sample's object of this index. `everything` has the objects of the whole dataset."""
    objects, size = list(sample.annotations), np.array([sample.width, sample.height] * 2)
    xyxy, taken = np.array(objects[at].box.xyxy), np.array([each.box.xyxy for each in objects])
    if fault is Fault.OVERLOOKED:
        del objects[at]
    elif fault is Fault.WRONG_CLASS:
        objects[at] = replace(
            objects[at],
            label=str(rng.choice(sorted({a.label for a in everything} - {objects[at].label}))),
        )
    for _ in range(500 * (fault in (Fault.BAD_BOX, Fault.NOTHING))):
        if fault is Fault.BAD_BOX:
            moved = np.sort(
                (xyxy + rng.normal(0, 0.25, 4) * np.tile(xyxy[2:] - xyxy[:2], 2))
                .clip(0, size)
                .reshape(2, 2),
                axis=0,
            ).ravel()
            if 0.2 <= box_iou(moved, xyxy) <= 0.6:
                objects[at] = Annotation(objects[at].label, Box(*moved))
                break
        else:
            model, corner = (
                everything[rng.integers(len(everything))],
                rng.random(2) * size[:2],
            )
            stray = np.append(corner, corner + np.array([model.box.width, model.box.height]))
            if (stray <= size).all() and box_iou(stray[None], taken).max() < 0.1:
                objects.append(Annotation(model.label, Box(*stray)))
                break
    return replace(sample, annotations=objects)


def planted(truth, seed):
    rng, samples = np.random.default_rng(seed), list(truth)
    everything = [each for sample in samples for each in sample.annotations if not each.crowd]
    occupied = [
        row
        for row, s in enumerate(samples)
        if any(not a.crowd and a.box.width * a.box.height for a in s.annotations)
    ]
    chosen = rng.permutation(occupied)[: len(samples) // 5]
    for turn, row in enumerate(chosen, seed):
        sample, fault = samples[row], list(Fault)[turn % len(Fault)]
        at = rng.choice(
            [
                i
                for i, each in enumerate(sample.annotations)
                if not each.crowd and each.box.width * each.box.height
            ]
        )
        samples[row] = plant_fault(sample, at, fault, everything, rng)
    faulty = [new.annotations != old.annotations for new, old in zip(samples, truth)]
    return Dataset.from_samples(samples, truth.classes), faulty


def by_objectlab(aligned):
    truth = aligned.truth.select_annotations(~np.asarray(aligned.truth.annotations["crowd"]))
    labels = [
        {
            "bboxes": np.reshape([a.box.xyxy for a in s.annotations], (-1, 4)),
            "labels": np.array([truth.class_names.index(a.label) for a in s.annotations], int),
        }
        for s in truth
    ]
    found = []
    for sample in aligned.predictions:
        by_class = np.empty(len(truth.class_names), object)
        for index, name in enumerate(truth.class_names):
            by_class[index] = np.reshape(
                [(*a.box.xyxy, a.score) for a in sample.annotations if a.label == name], (-1, 5)
            )
        found.append(by_class)
    return -get_label_quality_scores(labels, found, verbose=False)


def by_hotcoco(aligned):
    scores = dict.fromkeys(image_numbers(aligned.truth).tolist(), 0.0)
    for error in evaluator_for(aligned).image_diagnostics()["label_errors"]:
        scores[error["image_id"]] = max(scores[error["image_id"]], error["dt_score"])
    return list(scores.values())


RANKERS = {
    "annot": lambda aligned: annot.Audit(aligned).image_scores,
    "ObjectLab": by_objectlab,
    "hotcoco": by_hotcoco,
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("truth")
    parser.add_argument("predictions")
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--seeds", type=int, default=20)
    arguments = parser.parse_args()
    truth, found = annot.read(arguments.truth), annot.read(arguments.predictions)
    results = {name: [] for name in RANKERS}
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.seeds):
        damaged, faulty = planted(truth, seed)
        with warnings.catch_warnings(action="ignore"):
            for name, ranker in RANKERS.items():
                results[name].append(
                    average_precision_score(faulty, ranker(align_datasets(damaged, found)))
                )
    print(
        *(
            f"{name} {np.mean(v):.3f} ± {np.std(v) / len(v) ** 0.5:.3f}"
            for name, v in results.items()
        ),
        sep=" | ",
    )


if __name__ == "__main__":
    main()
