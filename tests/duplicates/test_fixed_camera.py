"""The frames of a fixed camera are not copies, and true copies among them are still found."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import annot
from annot import Dataset
from annot.duplicates.confirmation import pixels_differ
from tests.copies import (
    background_from,
    drawn_background,
    fixed_camera,
    frame,
    with_planted_copies,
)
from tests.support import codes

PAIR_CODES = "leakage,related-across-splits,duplicate-image,duplicate-labels-differ"


def reported_pairs(samples, code="duplicate-image"):
    groups = annot.check(Dataset.from_samples(samples), select=code).groups
    cases = [case for group in groups for case in group.violations]
    return {tuple(sorted((case.image, case.other_image))) for case in cases}


@pytest.mark.parametrize("share_of_width", [0.01, 0.04, 0.12])
def test_on_a_drawn_background(share_of_width):
    frames = fixed_camera(drawn_background(1, (600, 300)), "frames", 24, share_of_width)
    samples, planted = with_planted_copies(frames, 6, 0, ".")
    assert reported_pairs(samples) == planted


@pytest.mark.parametrize(
    ("folder", "share_of_width"),
    [
        ("data/voc100-multiformat/images", 0.01),
        ("data/raccoon-csv/images", 0.01),
        ("data/bccd/JPEGImages", 0.02),
        ("data/roboflow-yolo-cones/train/images", 0.04),
        ("data/coco-val2017-50/val2017", 0.1),
    ],
)
def test_on_real_backgrounds(shared, folder, share_of_width):
    background = background_from(sorted((shared / folder).glob("*.jpg"))[7])
    frames = fixed_camera(background, "frames", 40, share_of_width, seed=7)
    samples, planted = with_planted_copies(frames, 12, 7, ".")
    pairs = reported_pairs(samples)
    assert pairs <= planted
    assert len(pairs) >= len(planted) - 1


@pytest.mark.parametrize("folder", ["data/bccd", "training/aerial", "training/aquarium"])
def test_real_datasets_have_no_copies(shared, folder):
    assert annot.check(shared / folder, select=PAIR_CODES).findings == []


@pytest.mark.parametrize("classes", [("disc", "block"), ("red", "green")])
@pytest.mark.parametrize("noise", [0, 2])
def test_two_pieces_on_one_square_are_no_leakage(classes, noise):
    board, rng = drawn_background(2, (640, 480)), np.random.default_rng(0)
    samples = [
        frame(board, f"{name}.jpg", [(name, 300, 200, 12)], rng, noise, split)
        for name, split in zip(classes, ("train", "val"))
    ]
    assert annot.check(Dataset.from_samples(samples), select=PAIR_CODES).findings == []


def test_empty_frames_are_told_apart_by_their_noise():
    scene, rng = drawn_background(3), np.random.default_rng(0)
    empty = [frame(scene, f"empty{number}.jpg", [], rng) for number in range(16)]
    Image.open(empty[5].file).save("again.jpg", quality=70)
    again = replace(empty[5], path="again.jpg", file="again.jpg")
    assert reported_pairs([*empty, again, *fixed_camera(scene, "frames", 8, 0.05)]) == {(5, 16)}


def test_parts_that_always_lie_on_one_spot_are_not_copies():
    belt, rng = drawn_background(8), np.random.default_rng(0)
    names = ["disc", "block"] * 8
    parts = [frame(belt, f"{n}.jpg", [(name, 99, 99, 9)], rng) for n, name in enumerate(names)]
    samples, planted = with_planted_copies(parts, 3, 0, ".")
    assert reported_pairs(samples) == planted


def test_a_frame_that_was_labelled_twice_is_leakage_with_a_conflict():
    frames = fixed_camera(drawn_background(4), "frames", 12, 0.05)
    Image.open(frames[2].file).resize((240, 180)).resize((320, 240)).save("again.jpg")
    again = replace(frames[9], path="again.jpg", file="again.jpg", split="val")
    samples = [*(replace(each, split="train") for each in frames), again]
    assert (
        reported_pairs(samples, "leakage")
        == reported_pairs(samples, "duplicate-labels-differ")
        == {(2, 12)}
    )


def test_many_copies_of_one_photograph_are_all_found_beside_other_frames():
    frames = fixed_camera(drawn_background(5), "frames", 6, 0.05)
    copies = []
    for quality in range(50, 90, 2):
        Image.open(frames[0].file).save(name := f"q{quality}.jpg", quality=quality)
        copies.append(replace(frames[0], path=name, file=name, split="val"))
    samples = [*(replace(each, split="train") for each in frames), *copies]
    assert reported_pairs(samples, "leakage") == {(0, row) for row in range(6, len(samples))}


def test_a_large_scene_is_searched_in_windows_with_few_close_comparisons(monkeypatch):
    frames = fixed_camera(drawn_background(6), "frames", 200, 0.03)
    samples, planted = with_planted_copies(frames, 3, 0, ".")
    compared = []

    def compare(images, pair):
        compared.append(pair)
        return pixels_differ(images, pair)

    monkeypatch.setattr("annot.duplicates.scenes._WINDOW", 32)
    for module in ("confirmation", "search"):
        monkeypatch.setattr(f"annot.duplicates.{module}.pixels_differ", compare)
    assert reported_pairs(samples) == planted
    assert len(compared) < len(frames) / 4


def test_a_watermarked_picture_is_related_but_no_copy():
    picture, rng = drawn_background(7, (640, 480)), np.random.default_rng(0)
    plain = frame(picture, "plain.jpg", [("red", 90, 90, 80)], rng, 0, "train")
    picture.paste("white", (600, 450, 606, 456))
    picture.paste("black", (606, 450, 612, 456))
    marked = frame(picture, "marked.jpg", [("red", 90, 90, 80)], rng, 0, "val")
    checked = annot.check(Dataset.from_samples([plain, marked]), select=PAIR_CODES)
    assert codes(checked) == {"related-across-splits": 1}
    assert checked.findings[0].message.endswith("are nearly the same")
