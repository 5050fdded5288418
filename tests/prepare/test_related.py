"""Images that belong together, and new images that join a dataset with splits."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import yaml

import annot
from annot import Annotation, Box, Dataset, Sample
from tests.copies import drawn_background, fixed_camera, frame
from tests.support import FORMATS, cli, cli_json, codes, text

RELATED = "related-across-splits"


def photos(count, prefix="photo", split=None, label="red", first_seed=0):
    samples = []
    for number in range(count):
        name = f"{prefix}{number}.jpg"
        drawn_background(first_seed + number, (128, 128)).save(name)
        corners = [(x, y, x + 20, y + 20) for x in (10, 80) for y in (10, 80)]
        objects = [Annotation(label, Box(*each)) for each in corners]
        samples.append(Sample(name, 128, 128, objects, split=split, file=name))
    return samples


def clip(name, count, seed):
    """A camera that pans by a pixel in each frame, after an object that moves by two."""
    scene, rng = drawn_background(seed, (160 + count, 120)), np.random.default_rng(seed)
    return [
        frame(scene.crop((n, 0, n + 160, 120)), f"{name}_{n:03}.jpg", [("red", 2 * n, 50, 20)], rng)
        for n in range(count)
    ]


def tiles(count):
    return annot.tile(Dataset.from_samples(photos(count)), size=64, overlap=0)


def source_splits(dataset):
    """Each photograph or clip, with each split that has an image of it."""
    return {(sample.path.partition("_")[0], sample.split) for sample in dataset}


def alternating(samples):
    return Dataset.from_samples(
        replace(each, split="val" if row % 4 == 1 else "train") for row, each in enumerate(samples)
    )


@pytest.mark.parametrize("format", [name for name in FORMATS if name != "coco-results"])
def test_tiles_stay_together_through_every_format(format):
    annot.write(tiles(10), "tiles", format)
    result = annot.split(annot.read("tiles"))
    assert Counter(split for _, split in source_splits(result)) == {"train": 7, "val": 1, "test": 2}


def test_a_few_photographs_stay_whole_and_the_missed_share_is_told():
    result = annot.split(tiles(4))
    assert Counter(split for _, split in source_splits(result)) == {"train": 2, "val": 1, "test": 1}
    assert "share-not-met" in codes(result)


def test_one_photograph_is_divided_with_a_warning():
    result = annot.split(annot.tile(Dataset.from_samples(photos(1)), size=32, overlap=0))
    assert Counter(sample.split for sample in result) == {"train": 11, "val": 2, "test": 3}
    assert "related-parted" in codes(result)


def test_check_reports_tiles_across_splits_but_not_photographs_of_one_name():
    checked = annot.check(alternating(tiles(3)), select=RELATED)
    assert codes(checked) == {RELATED: 3}
    assert "photo0_x64_y0.jpg (val) and photo0_x0_y0.jpg (train)" in checked.findings[0].message
    train, val = photos(1, "a", "train"), photos(1, "b", "val", first_seed=1)
    same_names = Dataset.from_samples(replace(each, path="1.jpg") for each in (*train, *val))
    assert annot.check(annot.tile(same_names, size=64), select=RELATED).findings == []


def test_clips_stay_together_and_are_reported_when_apart():
    frames = [each for number in range(10) for each in clip(f"clip{number}", 6, number)]
    result = annot.split(Dataset.from_samples(frames))
    assert Counter(split for _, split in source_splits(result)) == {"train": 7, "val": 1, "test": 2}
    assert annot.check(result, select=f"leakage,{RELATED}").findings == []
    assert codes(annot.check(alternating(frames), select=f"leakage,{RELATED}")) == {RELATED: 15}


def test_one_video_is_cut_into_stretches():
    result = annot.split(Dataset.from_samples(clip("video", 60, 0)))
    splits = [sample.split for sample in result]
    assert Counter(splits) == {"train": 42, "val": 6, "test": 12}
    cuts = sum(before != after for before, after in pairwise(splits))
    assert cuts == codes(result)["related-parted"] <= 6


def test_separate_shots_of_one_camera_meet_the_shares():
    frames = fixed_camera(drawn_background(0), "frames", 40, 0.03)
    result = annot.split(Dataset.from_samples(frames))
    assert Counter(sample.split for sample in result) == {"train": 28, "val": 4, "test": 8}
    assert annot.check(result, select=f"leakage,{RELATED}").findings == []


@pytest.mark.parametrize("format", ["yolo", "coco", "voc", "annot"])
def test_split_assigns_only_the_new_images(format):
    old = annot.split(Dataset.from_samples(photos(10)), val=0.2, test=0)
    annot.write(old, "old", format)
    annot.write(Dataset.from_samples(photos(5, "new", first_seed=50)), "new", "coco")
    cli("merge", "old", "new", "-o", "merged")
    assert cli_json("split", "merged", "-o", "out")["splits"] == {"train": 12, "val": 3}
    assert source_splits(old) <= source_splits(annot.read("out"))
    replaced = cli_json("split", "merged", "-o", "anew", "--replace")
    assert set(replaced["splits"]) == {"train", "val", "test"}


def test_a_new_tile_joins_the_split_of_its_photograph():
    old = annot.split(tiles(10))
    some = [None if sample.path.endswith("x0_y0.jpg") else sample.split for sample in old]
    assert list(annot.split(old.with_images(split=some), seed=1)) == list(old)


def test_yolo_lists_images_without_a_split_under_train():
    samples = [*photos(1, "a", "train"), *photos(1, "b", "val"), *photos(1, "c")]
    report = annot.write(Dataset.from_samples(samples), "mixed", "yolo")
    assert yaml.safe_load(text("mixed/data.yaml"))["train"] == ["images/train", "images/default"]
    assert codes(report)["unsplit-as-train"] == 1
    annot.write(Dataset.from_samples(samples[1:]), "no-train", "yolo")
    assert yaml.safe_load(text("no-train/data.yaml"))["train"] == "images/default"


def test_merge_points_out_names_that_are_nearly_the_same():
    names = ("pen", "PEN", "pens", "box", "boxes", "pin")
    parts = [
        Dataset.from_samples(photos(1, f"set{seed}-", label=name, first_seed=seed))
        for seed, name in enumerate(names)
    ]
    (finding,) = (each for each in annot.merge(*parts).findings if each.code == "similar-classes")
    assert [example.split("'")[1] for example in finding.examples] == ["PEN", "pens", "boxes"]
    assert finding.count == 3
