"""A trained model is replaced only by `train --force`, and only if nothing in its run is the user's."""

import os
import shutil
from pathlib import Path

import pytest

import annot
from annot.trainers.training.run_folder import RunFolder
from tests.output.test_output import snapshot
from tests.output.test_replacing import refused
from tests.support import cli, process, put


@pytest.fixture
def training(blocks, tiny_detr):
    annot.write(blocks, "data", "coco")
    return ["train", "data", "--model", tiny_detr, "--epochs", 2]


@pytest.mark.parametrize("flags", [[], ["--force"]])
def test_no_other_command_replaces_a_run_or_a_part_of_it(training, flags):
    cli(*training)
    for out in ("run", "run/model", "run/data", "run/predictions", "run/predictions/val"):
        refused("convert", "coco", "yolo", "data", "-o", out, *flags)
    assert "is a training run" in refused(*training, "--find-lr", *flags)
    assert "is a training run" in refused("audit", "data", "data", "-o", "run", *flags)


def test_pull_spares_the_run_and_the_images_of_its_review(training, fiftyone):
    cli(*training)
    name = annot.view("run", app=False).dataset.name
    assert "is a training run" in refused("pull", name, "-o", "run")
    assert "holds the source" in refused("pull", name, "-o", "data", "--force")


def test_the_images_of_a_run_are_an_input_of_what_uses_the_run(training, blocks):
    cli(*training)
    annot.write(blocks, "other", "voc")
    for command in ("predict run other", "audit run", "train other --model run --epochs 1"):
        arguments = [*command.split(), "-o", "data", "--force"]
        threshold = ["--min-score", 0] if "audit" in command else []
        assert "holds the source" in refused(*arguments, *threshold)


@pytest.mark.parametrize(
    "file", ["model/best.onnx", "model/detector.json", "predictions/notes.txt", "tensorboard/a.txt"]
)
def test_training_again_spares_the_users_files(training, file):
    cli(*training, "--tensorboard")
    shutil.copytree("run", "untouched")
    put(f"run/{file}", "mine")
    assert file in refused(*training, "--force")
    cli(*training, "-o", "untouched", "--force")


def test_files_saved_while_training_are_kept(training, monkeypatch):
    log = RunFolder.log

    def log_twice(folder, history):
        log(folder, history)
        put("run/model/best.onnx", "exported")
        put("run/metrics.csv", "annotated")
        log(folder, history)

    monkeypatch.setattr(RunFolder, "log", log_twice)
    cli(*training)
    assert {b"exported", b"annotated"} <= set(snapshot("run").values())
    assert Path("run/metrics.csv").read_bytes().startswith(b"epoch")


def test_a_run_is_locked_while_it_trains(training, monkeypatch):
    finish = RunFolder.finish
    attempts = []

    def finish_later(*arguments):
        attempts.extend(process(*training, flag) for flag in ("--force", "--resume"))
        finish(*arguments)

    monkeypatch.setattr(RunFolder, "finish", finish_later)
    cli(*training)
    assert ["Another annot command" in each.stderr for each in attempts] == [True, True]
    assert sorted(os.listdir()) == ["data", "run"]


def test_drawn_predictions_are_replaced_but_not_a_file_among_them(training):
    cli(*training)
    predicting = ["predict", "run", "data", "-o", "predicted", "--draw", "--force"]
    for _ in range(2):
        cli(*predicting)
    put("predicted/drawn/best.txt", "mine")
    assert "drawn/best.txt" in refused(*predicting)


def test_an_audits_two_outputs_need_two_folders(training):
    arguments = ["audit", *training[1:], "--folds", 2, "--save-predictions", "out", "-o", "out"]
    assert "separate folders" in cli(*arguments, "--force", status=2).stderr
