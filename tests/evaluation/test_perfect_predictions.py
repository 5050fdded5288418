"""Perfect predictions score AP 1.0, or are refused with a flag that then gives 1.0.

No format's rounding shows: corners are whole pixels and boxes at least 30 wide, so Gemini's
thousandths of a 200 pixel image, the coarsest of all, leave an IoU over 0.98.
"""

import os
import re
import shutil
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import annot
from annot import Annotation, Box, Category, Dataset, Sample
from tests.support import FORMATS, picture, put

STEMS = [
    lambda index: str(index + 1),
    lambda index: f"{7 * index + 3:06}",
    lambda index: f"shot.{index}",
]
SEEDS = max(len(STEMS), int(os.environ.get("ANNOT_EXAMPLES", "0")) // 10)


class Scenario(NamedTuple):
    truth: Dataset
    classes: Path
    predictions: dict[str, Path]


def random_truth(rng, folder, stem, shares_names):
    names = rng.permutation(["zebra", "ant", "mole", "traffic light", "yak"]).tolist()
    used = rng.choice(names, rng.integers(1, 5), replace=False).tolist()
    ids = np.sort(rng.choice(9, len(names), replace=False)).tolist()
    samples = []
    for split, first in (("train", 0), ("val", 0 if shares_names else 6)):
        count = int(rng.integers(3, 7))
        for index, key in enumerate(rng.permutation(count).tolist()):
            corners = [
                (60 * slot + int(rng.integers(20)), int(rng.integers(60)))
                for slot in range(rng.integers(index == 0, 4))
            ]
            objects = [
                Annotation(str(rng.choice(used)), Box(x, y, x + 35, y + 30)) for x, y in corners
            ]
            name = f"{stem(first + index)}.jpg"
            file = picture(folder / split / name, color=(40 * index, 9 * len(split), 0))
            fields = {"split": split, "file": file, "source_id": str(first + key + 1)}
            samples.append(Sample(name, 200, 100, objects, **fields))
    categories = [Category(name, source_id=str(key)) for name, key in zip(names, ids)]
    return Dataset.from_samples(samples, categories)


def results_lists(predictions):
    """Each way in which detectors fill in a results list."""
    ids = {each.name: int(each.source_id) for each in predictions.classes}

    def stem(sample):
        return Path(sample.path).stem

    def number(sample):
        return int(stem(sample)) if stem(sample).isdecimal() else stem(sample)

    images = {
        "stem": lambda sample: {"image_id": stem(sample)},
        "number": lambda sample: {"image_id": number(sample)},
        "file": lambda sample: {"image_id": number(sample), "file_name": sample.path},
    }
    classes = {
        "from0": lambda name: {"category_id": predictions.class_names.index(name)},
        "from1": lambda name: {"category_id": predictions.class_names.index(name) + 1},
        "named": lambda name: {"category_id": 0, "category_name": name},
    }
    styles = {f"{a}-{b}": (images[a], classes[b]) for a in images for b in classes}
    styles["ids"] = (
        lambda sample: {"image_id": int(sample.source_id)},
        lambda name: {"category_id": ids[name]},
    )
    return {
        style: [
            {**image(s), **category(a.label), "bbox": a.box.to_format("xywh"), "score": 0.9}
            for s in predictions
            for a in s.annotations
        ]
        for style, (image, category) in styles.items()
    }


@pytest.fixture(scope="module")
def scenarios(tmp_path_factory):
    @cache
    def scenario(seed):
        folder, rng = tmp_path_factory.mktemp("scenario"), np.random.default_rng(seed)
        truth = random_truth(rng, folder / "pictures", STEMS[seed % 3], shares_names=seed % 2 == 0)
        val = truth.select_split("val")
        predictions = Dataset.from_samples(
            [replace(each, split=None, source_id=None) for each in val], sorted(val.class_names)
        ).with_annotations(score=[0.9] * len(val.annotations))
        paths = {format: folder / format for format in FORMATS}
        for format, path in paths.items():
            annot.write(predictions, path, format, images="copy" if "hf" in format else "none")
        for style, records in results_lists(val).items():
            paths[style] = put(folder / style / "predictions.json", records)
        annot.write(val.with_annotations(score=predictions.scores), folder / "with-names", "yolo")
        paths["nameless"] = shutil.copytree(folder / "with-names/labels/val", folder / "txt")
        return Scenario(truth, put(folder / "names", "\n".join(truth.class_names)), paths)

    return scenario


def score_or_flags(truth, predictions, **options):
    try:
        result = annot.evaluate(truth, predictions, **options)
    except annot.DataError as refusal:
        return {flag.replace("-", "_") for flag in re.findall(r"--([a-z-]+)", str(refusal))}
    assert result.splits == ["val"]
    return round(result.metrics["AP"], 9)


@pytest.mark.parametrize("format", [each for each in FORMATS if each != "coco-results"])
def test_perfect_predictions_never_get_another_score(scenarios, format):
    # VOC has one folder for all splits, so writing it renames the images that share a name.
    for seed in range(1, SEEDS, 2) if format == "voc" else range(SEEDS):
        scenario = scenarios(seed)
        annot.write(scenario.truth, f"truth{seed}", format)
        if seed % 4 in (1, 2) and format not in ("darknet", "imagefolder"):
            Path(f"truth{seed}", "classes.txt").unlink(missing_ok=True)
        truth = annot.read(f"truth{seed}")
        for style, path in scenario.predictions.items():
            if style == "ids" and format not in ("coco", "annot"):
                continue  # the other formats do not keep the ids
            base = "truth" if style == "ids" else "from-1" if "from1" in style else "from-0"
            answers = {"split": "val", "classes": scenario.classes, "class_ids": base}
            answers["image_ids"], given = "ids" if style == "ids" else "names", {}
            while isinstance(outcome := score_or_flags(truth, path, **given), set):
                named = [name for name in answers if name in outcome and name not in given]
                assert named, (seed, style, outcome)
                given[named[0]] = answers[named[0]]
            assert outcome == 1, (seed, style, given)
