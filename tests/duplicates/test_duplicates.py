import random
from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw

import annot
from annot import Annotation, Box, Dataset, Sample
from annot.duplicates.search import Duplicates
from annot.duplicates.transforms import IDENTITY
from tests.copies import planted_copies
from tests.support import cli, codes, load, picture


def test_planted_copies_are_found_and_look_alikes_are_not(shared):
    folders = (
        "bccd/JPEGImages",
        "coco-val2017-50/val2017",
        "raccoon-csv/images",
        "voc100-multiformat/images",
    )
    files = sorted(str(file) for folder in folders for file in (shared / "data" / folder).iterdir())
    copies = list(planted_copies(files, 120, 1, "."))
    all_files = [*files, *(file for _, _, file in copies)]
    pairs = {(pair.first, pair.copy) for pair in Duplicates(all_files).copy_pairs}
    planted = {(row, len(files) + number) for number, (row, _, _) in enumerate(copies)}
    assert len(pairs & planted) >= 0.95 * len(planted)
    assert len(pairs & planted) >= 0.99 * len(pairs)


def test_small_objects_on_one_plain_background_are_not_copies():
    rng = random.Random(0)
    files = []
    for row in range(40):
        image = Image.linear_gradient("L").resize((320, 240)).point(lambda value: 170 + value // 5)
        x, y = 10 + row % 8 * 37, 10 + row // 8 * 45
        ImageDraw.Draw(image).ellipse((x, y, x + rng.randint(12, 24), y + 14), rng.randint(0, 90))
        image.save(f"{row}.jpg")
        files += [f"{row}.jpg", str(picture(f"blank{row}.png", color=(row, 6 * row, 0)))]
    # The background is symmetric, so a spot at the mirrored place does make a flipped copy.
    assert [pair for pair in Duplicates(files).copy_pairs if pair.transform == IDENTITY] == []


def noise(seed):
    return Image.fromarray(
        np.random.default_rng(seed).integers(256, size=(6, 8), dtype=np.uint8)
    ).resize((200, 100), Image.BICUBIC)


def test_leakage_is_an_error_that_split_fixes_and_train_leaves_out(tiny_detr):
    fox = Annotation("fox", Box(20, 30, 80, 70))
    images = {f"{i}.jpg": noise(i) for i in range(10)}
    images |= {"flip.jpg": noise(0).transpose(Image.FLIP_LEFT_RIGHT), "again.png": noise(1)}
    images |= {f"x_jpg.rf.{letter * 32}.jpg": noise(ord(letter)) for letter in "ab"}
    in_val = ("flip.jpg", "9.jpg", f"x_jpg.rf.{'b' * 32}.jpg")
    labels = {"flip.jpg": [replace(fox, box=Box(120, 30, 180, 70))], "again.png": []}
    for name, image in images.items():
        image.save(name)
    samples = (
        Sample(n, 200, 100, labels.get(n, [fox]), split="val" if n in in_val else "train", file=n)
        for n in images
    )
    annot.write(Dataset.from_samples(samples), "data", "coco")
    assert codes(annot.check("data")) == {
        "leakage": 1,
        "related-across-splits": 1,
        "duplicate-image": 1,
        "duplicate-labels-differ": 1,
    }
    assert "flip.jpg (val) and 0.jpg (train)" in cli("check", "data", status=1).stdout
    assert (
        "1 training image with a copy"
        in cli("train", "data", "--model", tiny_detr, "--epochs", 1).stderr
    )
    assert [each["path"] for each in load("run/unused.json")] == ["0.jpg"]
    for seed in range(5):
        assert "leakage" not in codes(
            annot.check(annot.split(annot.read("data"), replace=True, seed=seed))
        )
