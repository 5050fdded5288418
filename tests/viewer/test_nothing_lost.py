"""From the source through a run and a review, every label comes back or is counted."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import annot
from annot import Annotation, Box, Dataset, Rle
from annot.schema.rle import rle_from_patch
from tests import tiny
from tests.support import REPOSITORY, boxes, cli, cli_json, load, one_image, picture, put


@pytest.fixture
def untidy():
    """Native data in which five images are of no use to training, each for another reason."""
    Path("photos").mkdir()
    samples = list(tiny.blocks("photos"))
    for index, sample in enumerate(samples):
        noise = np.random.default_rng(index).integers(256, size=(6, 6, 3), dtype=np.uint8)
        Image.fromarray(noise).resize((sample.width, sample.height)).save(sample.file)
    train, val = samples[:2]
    cut = put("photos/cut.png", train.file.read_bytes()[:200])
    samples += [
        replace(val, path="copy.png", split="train"),
        replace(train, path="cut.png", file=cut),
        replace(val, path="absent.png", file=None),
        replace(train, path="spare.png", split="spare"),
        replace(train, path="new.png", annotations=(), labelled=False),
    ]
    annot.write(Dataset.from_samples(samples), "data", "annot", images="none")
    return annot.read("data")


def test_a_run_keeps_the_images_that_it_did_not_use(fiftyone, untidy, tiny_detr):
    run = annot.train("data", model=tiny_detr, epochs=1)
    assert {each["path"]: each["reason"] for each in load("run/unused.json")} == {
        "copy.png": "leakage-left-out",
        "cut.png": "unreadable-image",
        "absent.png": "missing-image",
        "spare.png": "split-not-used",
        "new.png": "unlabelled-left-out",
    }
    assert (run.images, sum(run.unused_images.values())) == ({"train": 4, "val": 4}, 5)
    assert cli_json("eval", "run")["images"] == 4
    dataset = annot.view("run", app=False).dataset
    sample = next(each for each in dataset if each.image == "val2.png")
    sample.ground_truth.detections[0].label = "blue"
    sample.save()
    report = cli_json("pull", dataset.name, "-o", "fixed", "--to", "annot", "--strict")
    fixed = annot.read("fixed")
    assert [(s.path, s.split, s.labelled) for s in fixed] == [
        (s.path, s.split, s.labelled) for s in untidy
    ]
    assert set(boxes(fixed)) ^ set(boxes(untidy)) == {
        ("val2.png", label, 50, 60, 120, 120) for label in ("red", "blue")
    }
    assert report["boxes_in"] == report["boxes_out"] == len(untidy.annotations)


def test_a_run_on_one_split_keeps_the_others(fiftyone, untidy, tiny_detr):
    annot.train("data", model=tiny_detr, epochs=1, split="val")
    assert boxes(annot.pull(annot.view("run", app=False).dataset.name).dataset) == boxes(untidy)


@pytest.mark.parametrize("trained", [False, True])
def test_a_label_file_that_was_skipped_is_reported_by_pull(fiftyone, blocks, tiny_detr, trained):
    annot.write(blocks, "voc", "voc")
    put("voc/Annotations/train0.xml", "<annotation><obj")
    if trained:
        cli("train", "voc", "--model", tiny_detr, "--epochs", 1, "--skip-invalid")
    name = cli_json("view", "run" if trained else "voc", "--no-app")["name"]
    assert annot.pull(name).dataset.format == "voc"
    assert "train0.xml" in cli("pull", name, "-o", "strict", "--strict", status=1).stderr
    printed = cli("pull", name, "-o", "fixed").stdout
    assert ("train0.xml" in printed, "nothing lost" in printed) == (True, False)


def test_a_review_and_a_run_find_their_images_again(fiftyone, untidy, tiny_detr):
    annot.train("data", model=tiny_detr, epochs=1)
    dataset = annot.view("run", app=False).dataset
    dataset.tag_labels("remove", label_fields="ground_truth")
    shutil.move("photos", "moved")
    assert "--image-dir" in cli("view", "run", "--no-app", status=1).stderr
    assert "--image-dir" in cli("pull", dataset.name, "-o", "bare", "--strict", status=1).stderr
    pulled = cli_json("pull", dataset.name, "-o", "fixed", "--image-dir", "moved", "--to", "annot")
    assert (annot.read("fixed").has_pixels == untidy.has_pixels).all()
    again = annot.view("run", image_dir="moved", app=False).dataset
    assert again.name == dataset.name
    assert all(Path(file).is_file() for file in again.values("filepath"))
    assert (
        cli_json("pull", again.name, "-o", "again", "--strict", "--to", "annot")["changes"]
        == pulled["changes"]
        != []
    )


def test_a_review_follows_an_image_that_was_scaled(fiftyone):
    name = annot.view(one_image(Annotation("elk", Box(20, 30, 180, 70))), app=False).dataset.name
    picture("pictures/a.jpg", (100, 50))
    review = annot.pull(name)
    assert (boxes(review.dataset), review.changes) == ([("a.jpg", "elk", 10, 15, 90, 35)], [])


def test_a_mask_that_a_moved_box_loses_is_a_reported_loss(fiftyone):
    mask = Rle(**rle_from_patch(np.ones((40, 60), bool), 20, 30, (200, 100)))
    dataset = annot.view(
        one_image(Annotation("fox", Box(20, 30, 80, 70), rle=mask)), app=False
    ).dataset
    sample = dataset.first()
    sample.ground_truth.detections[0].bounding_box = [0.5, 0.3, 0.3, 0.4]
    sample.save()
    assert "lost the mask" in cli("pull", dataset.name, "-o", "out", "--strict", status=1).stderr


def test_what_the_review_removed_is_counted(fiftyone, small):
    dataset = annot.view(small, name="thinned", app=False).dataset
    dataset.delete_samples(next(each.id for each in dataset if each.image == "a.jpg"))
    report = cli_json("pull", "thinned", "-o", "out", "--strict")
    assert (report["boxes_in"], report["boxes_out"], report["images"]) == (3, 1, 2)


def test_a_run_of_version_1_says_what_it_lacks(fiftyone):
    name = cli_json("view", REPOSITORY / "tests/fixtures/run-1", "--no-app")["name"]
    assert "stored only the images that it used" in cli("pull", name, "-o", "out").stdout
    assert len(annot.read("out")) == 8
