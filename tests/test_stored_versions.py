"""What earlier releases stored must open, whole. The fixtures are never written again."""

import os
import shutil
from dataclasses import asdict, replace

import msgspec
import pytest

import annot
from annot import Annotation, Box, Rotation, Sample, runs
from annot.converters.native import format
from annot.schema.manifest import Manifest, Operation, Origin
from annot.schema.rle import mask_extent
from annot.trainers.models.info import ModelInfo
from annot.trainers.settings import TrainSettings
from annot.trainers.training.settings_file import read_settings_file
from annot.viewer.loading import original_folder
from tests.support import REPOSITORY, boxes, codes

FIXTURES = REPOSITORY / "tests/fixtures"


def test_the_versions_written_today_have_fixtures():
    assert (FIXTURES / f"dataset-{format.VERSION}").is_dir()
    assert (FIXTURES / f"run-{runs.VERSION}").is_dir()


@pytest.mark.parametrize("version", [1, 2])
def test_a_dataset(version):
    dataset = annot.read(FIXTURES / f"dataset-{version}")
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
        file=FIXTURES / f"dataset-{version}/images/train/a.png",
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
        (Origin("voc", "voc", "xyxy", "plain pixels"),),
        (Operation("split", {"seed": 0}),),
        {"coco": {"headers": {"train": {"info": {"year": 2027}}}}},
    )


def test_the_losses_and_fingerprints_of_version_2():
    shutil.copytree(FIXTURES / "dataset-2", "copy")
    os.rename("copy/images/train/a.png", "copy/images/renamed.png")
    dataset = annot.read("copy")
    assert dataset[0].file.name == "renamed.png"
    assert [(f.code, f.loss, f.boxes_dropped, f.images_dropped) for f in dataset.findings[:2]] == [
        ("records-skipped", True, 1, 0),
        ("images-filtered", False, 0, 2),
    ]


def test_the_unused_images_of_a_run_of_version_2():
    data = runs.load_run_data(runs.open_run(FIXTURES / "run-2"))
    assert (len(data.whole), len(data.used_part())) == (9, 8)
    assert data.unused == [runs.UnusedImage(8, "new.png", "unlabelled-left-out")]


def test_a_review_that_annot_0_1_0_loaded(fiftyone):
    """It has only these three facts, and its labels are a dataset of version 1."""
    dataset = annot.view(FIXTURES / "dataset-1", name="old", app=False).dataset
    dataset.info = {key: dataset.info[key] for key in ("annot", "format", "loaded")}
    dataset.save()
    shutil.rmtree(folder := original_folder(dataset.info["annot"]))
    shutil.copytree(FIXTURES / "dataset-1", folder)
    dataset.match_tags("val").tag_labels("remove", label_fields="ground_truth")
    review = annot.pull("old")
    assert boxes(review.dataset) == boxes(annot.read(FIXTURES / "dataset-1"))[:2]
    assert (len(review.dataset), codes(review.dataset)["losses-unknown"]) == (4, 1)


def test_a_review_of_annot_0_1_0_gains_val_and_keeps_its_tags(fiftyone, faulty_labels):
    """It has the scored split alone, and each fix is labelled with its class."""
    splits = ["test", "test", "val", "val"] + ["val", "test"] * 13
    _, faulty, found = (each.with_images(split=splits) for each in faulty_labels)
    found = found.with_manifest(found.manifest.after("predict", scored_on="test"))
    dataset = annot.view(faulty, found, split="test", name="older", app=False).dataset
    dataset.info = {key: dataset.info[key] for key in ("annot", "format", "loaded")}
    dataset.save()
    dataset.delete_sample_fields(["errors", "doubted"])
    dataset.delete_samples(dataset.match({"image": "5.jpg"}))
    sample = dataset.match({"image": "1.jpg"}).first()
    new = sample.fixes.detections[0]
    kept = {key: new[key] for key in ("bounding_box", "fault", "removes", "replaces")}
    sample.fixes.detections = [fiftyone.Detection(label="owl", tags=["accept"], **kept)]
    sample.save()
    changes = annot.pull("older").changes
    assert [each["action"] for each in changes] == ["relabelled", "image removed"]
    again = annot.view(faulty, found, name="older", app=False).dataset
    assert (len(again), again.count("fixes.detections"), again.count("errors.detections")) == (
        29,
        4,
        4,
    )
    assert annot.pull("older").changes == changes


@pytest.mark.parametrize("version", [1, 2])
def test_a_run(version):
    """It has all that a run has but for the weights, which are transformers' own format."""
    folder = FIXTURES / f"run-{version}"
    run, evaluation = runs.open_run(folder), annot.evaluate(folder)
    assert (run.finished, run.epochs, run.image_size_wh) == (True, 140, (96, 64))
    assert evaluation.metrics == pytest.approx(run.metrics)
    assert (len(evaluation.aligned.predictions.annotations), evaluation.threshold) == (
        {1: 20, 2: 19}[version],
        run.threshold,
    )
    assert evaluation.aligned.truth.has_pixels.all()
    assert TrainSettings(**read_settings_file(folder / "settings.yaml")) == TrainSettings(
        **run.settings
    )
    card = msgspec.json.decode((folder / "model/detector.json").read_bytes(), type=ModelInfo)
    assert (sorted(card.classes), card.size_wh, card.threshold) == (
        ["blue", "red"],
        (96, 64),
        run.threshold,
    )
