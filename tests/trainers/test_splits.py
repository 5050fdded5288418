"""Which images a run uses as its data grows, and the data that it refuses."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import annot
from annot import Annotation, Box, Dataset, Sample
from annot.trainers.data.selection import with_training_splits
from annot.trainers.training.step import Engine
from tests.copies import drawn_background, fixed_camera
from tests.support import cli, cli_json, coco_json, put

QUICK = {"epochs": 1, "augment": "none", "batch_size": 16}


def photos(numbers, split=None, folder="photos"):
    Path(folder).mkdir(exist_ok=True)
    samples = []
    for number in numbers:
        drawn_background(number, (96, 96)).save(file := f"{folder}/{number}.jpg")
        objects = [Annotation("fox", Box(10, 10, 50, 40))]
        samples.append(Sample(f"{number}.jpg", 96, 96, objects, split=split, file=file))
    return samples


def splits(dataset):
    return {sample.path: sample.split for sample in dataset}


def trained(samples, out, model, **options):
    annot.train(Dataset.from_samples(samples), out, model=model, **QUICK, **options)
    return splits(annot.read(f"{out}/data"))


def drawn(samples):
    return splits(with_training_splits(Dataset.from_samples(samples), 0).used_part())


def test_no_frame_of_a_fixed_camera_is_left_out(tiny_detr):
    frames = fixed_camera(drawn_background(0), "frames", 30, 0.03)
    samples = (replace(s, split="train" if row % 5 else "val") for row, s in enumerate(frames))
    run = annot.train(Dataset.from_samples(samples), model=tiny_detr, **QUICK)
    assert run.images == {"train": 24, "val": 6}


def test_images_without_a_split_are_trained_on():
    samples = [*photos(range(4), "train"), *photos([4], "val"), *photos([5, 6])]
    assert list(drawn(samples).values()) == [*["train"] * 4, "val", "train", "train"]


def test_the_drawn_split_keeps_tiles_together():
    by_path = drawn(annot.tile(Dataset.from_samples(photos(range(10))), size=48, overlap=0))
    photo_splits = {(path.partition("_")[0], split) for path, split in by_path.items()}
    assert sorted(split for _, split in photo_splits) == [*["test"] * 2, *["train"] * 7, "val"]


def test_the_drawn_split_hardly_changes_as_the_data_grows():
    samples = [Sample(f"{n}.jpg", 9, 9, [Annotation("fox", Box(0, 0, 5, 5))]) for n in range(250)]
    samples = [replace(each, file=photo.file) for each, photo in zip(samples, photos(range(250)))]
    before, after = drawn(samples[:200]), drawn(samples[::-1])
    assert sum(after[path] != split for path, split in before.items()) <= 6


def test_the_drawn_split_gives_a_rare_class_to_every_part():
    samples = photos(range(30))
    owl = [Annotation("owl", Box(0, 0, 9, 9))]
    for first in range(0, 30, 6):
        rare = [replace(each, annotations=owl) for each in samples[first : first + 3]]
        by_path = drawn([*samples[:first], *rare, *samples[first + 3 :]])
        assert {by_path[each.path] for each in rare} == {"train", "val", "test"}


def test_training_on_keeps_the_splits_of_all_earlier_runs(tiny_detr):
    samples = photos(range(40))
    first = trained(samples[:20], "first", tiny_detr)
    second = trained(samples[10:30], "second", "first", seed=1)
    assert all(second[path] == split for path, split in first.items() if path in second)
    shutil.rmtree("first")
    third = trained(samples, "third", "second/model", seed=2)
    assert (first | second).items() <= third.items()
    assert {third[each.path] for each in samples[30:]} == {"train", "val", "test"}


def test_training_on_never_scores_a_renamed_or_recompressed_training_image(tiny_detr):
    train, val = photos(range(6), "train"), photos([6, 7], "val")
    trained([*train, *val], "first", tiny_detr)
    shutil.copy(train[0].file, "renamed.jpg")
    Image.open(train[1].file).save("saved.jpg", quality=50)
    shutil.copy(photos([99])[0].file, "namesake.jpg")
    again = [
        replace(train[0], path="renamed.jpg", file="renamed.jpg", split="val"),
        replace(train[1], path="saved.jpg", file="saved.jpg", split="test"),
        replace(train[2], file="namesake.jpg", split="val"),
    ]
    second = trained([*train[3:], *val, *again], "second", "first")
    assert [second[each.path] for each in again] == ["train", "train", "val"]
    with pytest.raises(annot.DataError, match="earlier runs"):
        trained([replace(train[0], split="val"), *train[1:]], "third", "first")


def test_boxes_in_another_format_stop_training(tiny_detr):
    images = [{"id": n, "file_name": f"{n}.jpg", "width": 96, "height": 96} for n in range(8)]
    corners = ({"image_id": n, "bbox": [50 + n, 40, 90, 80 + n]} for n in range(8))
    photos(range(8), folder="data")
    put("data/labels.json", coco_json(*corners, images=images))
    command = ("train", "data", "--model", tiny_detr, "--epochs", 1)
    for more in ((), ("--find-lr",)):
        assert "likely xyxy" in cli(*command, *more, status=1).stderr
    assert not Path("run").exists()
    assert cli_json(*command, "--box-format", "xyxy")["finished"]
    assert cli_json(*command, "--trust-boxes", "--force")["finished"]


@pytest.fixture
def stopped(tiny_detr, monkeypatch):
    """The samples of the dataset `data`, on which `run` has not finished."""
    annot.write(Dataset.from_samples(photos(range(10))), "data", "coco")

    def interrupted(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Engine, "step", interrupted)
        annot.train("data", model=tiny_detr, **QUICK)
    return list(annot.read("data"))


def test_resuming_refuses_other_data(stopped):
    first, *rest = stopped
    moved = [Annotation("fox", Box(*np.add(first.annotations[0].box.xyxy, 5).tolist()))]
    for samples, reason in (
        (rest, "0.jpg is missing"),
        ([*stopped, *photos([10])], "10.jpg is new"),
        ([replace(first, annotations=moved), *rest], "0.jpg has other labels"),
        ([replace(first, file=photos([11])[0].file), *rest], "0.jpg is another picture"),
    ):
        with pytest.raises(annot.DataError, match=reason):
            annot.train(Dataset.from_samples(samples), resume=True)
    annot.write(Dataset.from_samples(stopped[::-1]), "converted", "yolo")
    assert cli_json("train", "converted", "--resume")["finished"]


def test_resuming_refuses_a_picture_that_was_replaced_where_it_lay(stopped):
    shutil.copy(photos([11])[0].file, stopped[0].file)
    assert "0.jpg is another picture" in cli("train", "data", "--resume", status=1).stderr


def test_resuming_takes_the_same_data_from_another_place(stopped):
    shutil.move("data", "moved")
    assert cli_json("train", "moved", "--resume")["finished"]


def test_resuming_takes_the_same_labels_with_their_images_moved(stopped):
    shutil.move("data/images", "elsewhere")
    assert cli_json("train", "data", "--resume", "--image-dir", "elsewhere")["finished"]


def test_resuming_takes_none_as_no_change(stopped):
    assert annot.train(resume=True, model=None, epochs=None, batch_size=None).finished
