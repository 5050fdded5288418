"""What earlier releases stored must open, whole. The fixtures are never written again."""

from dataclasses import asdict, replace

import msgspec
import pytest

import annot
from annot import Annotation, Box, Rotation, Sample
from annot.analysis import runs
from annot.converters import native
from annot.schema.manifest import Manifest, Operation, Source
from annot.schema.rle import mask_extent
from annot.trainers.models.base import Card
from annot.trainers.settings import TrainSettings
from annot.trainers.settings_file import settings_file
from tests.support import REPOSITORY

FIXTURES = REPOSITORY / "tests/fixtures"


def test_the_versions_written_today_have_fixtures():
    assert (FIXTURES / f"dataset-{native.VERSION}").is_dir()
    assert (FIXTURES / f"run-{runs.VERSION}").is_dir()


def test_a_dataset_of_version_1():
    dataset = annot.read(FIXTURES / "dataset-1")
    first, second, empty, remote = dataset
    fox, cat = first.annotations
    assert fox == Annotation(
        "fox",
        Box(2, 3, 20.5, 18),
        difficult=True,
        truncated=True,
        occluded=True,
        area=120,
        polygons=[[2, 3, 20.5, 3, 10, 18]],
        keypoints=[5, 6, 2, 0, 0, 0],
        source_id="7",
        extras={"voc": {"pose": "Left"}},
    )
    assert (cat.label, cat.crowd, mask_extent(asdict(cat.rle))) == ("猫", True, (10, 10, 14, 13))
    assert replace(first, annotations=()) == Sample(
        "a.png",
        40,
        30,
        split="train",
        file=FIXTURES / "dataset-1/images/train/a.png",
        source_id="1",
        extras={"coco": {"license": 3}},
    )
    turned = Annotation("fox", Box(5, 5, 25, 25), score=0.75, rotation=Rotation(20, 8, 45))
    assert (second.path, second.split, second.annotations) == ("night/b.png", "val", (turned,))
    assert (empty.labelled, empty.split, empty.annotations) == (True, None, ())
    assert remote == Sample(
        "far.jpg", split="test", labelled=False, url="https://example.org/far.jpg"
    )
    assert [
        (c.name, c.source_id, c.supercategory, c.keypoint_names, c.skeleton)
        for c in dataset.classes
    ] == [
        ("fox", "3", "animal", ["nose", "tail"], [[1, 2]]),
        *((name, None, None, None, None) for name in ("猫", "unused")),
    ]
    assert dataset.manifest == Manifest(
        (Source("voc", "voc", "xyxy", "plain pixels"),),
        (Operation("split", {"seed": 0}),),
        {"coco": {"headers": {"train": {"info": {"year": 2027}}}}},
    )


def test_a_run_of_version_1():
    """It has all that a run has but for the weights, which are transformers' own format."""
    folder = FIXTURES / "run-1"
    run, evaluation = runs.open_run(folder), annot.evaluate(folder)
    assert (run.finished, run.epochs, run.image_size_wh) == (True, 140, (96, 64))
    assert evaluation.metrics == pytest.approx(run.metrics)
    assert (len(evaluation.paired.predictions.annotations), evaluation.threshold) == (
        20,
        run.threshold,
    )
    assert evaluation.paired.truth.has_pixels.all()
    assert TrainSettings(**settings_file(folder / "settings.yaml")) == TrainSettings(**run.settings)
    card = msgspec.json.decode((folder / "model/detector.json").read_bytes(), type=Card)
    assert (card.classes, card.size_wh, card.threshold) == (
        ["red", "blue"],
        (96, 64),
        run.threshold,
    )
