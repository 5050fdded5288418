import csv
import json
import os
import signal
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import annot
from annot import Annotation, Box, Dataset
from annot.images.decoding import load_upright
from annot.runtime.ports import free_port
from annot.trainers.data.batches import BatchLoader, ImageKey, targets_of
from annot.trainers.data.selection import with_training_splits
from annot.trainers.models.preprocessing import Preprocessing
from annot.trainers.settings import TrainSettings
from annot.trainers.training import cross_validation, loop, setup
from annot.trainers.training.step import DivergedError, Engine
from tests import tiny
from tests.support import cli, cli_json, load, one_image, process, put, text

CPU = torch.device("cpu")


def rows(file):
    return list(csv.DictReader(text(file).splitlines()))


def test_the_run_folder(run):
    assert sorted(os.listdir(run.path)) == [
        ".annot",
        "classes.csv",
        "curves.png",
        "data",
        "metrics.csv",
        "model",
        "predictions",
        "run.json",
        "settings.yaml",
        "unused.json",
    ]
    assert len(rows(run.path / "metrics.csv")) == run.epochs == tiny.OVERFIT["epochs"]
    assert [row["name"] for row in rows(run.path / "classes.csv")] == ["red", "blue"]
    assert cli_json("eval", run.path)["metrics"] == run.metrics


def test_settings_come_from_a_file_and_flags_overrule_it(blocks, tiny_detr):
    annot.write(blocks, "data", "yolo")
    put("given.yaml", f"model: {tiny_detr}\nepochs: 5\nlearning-rate: 1e-3\naverage: false")
    result = cli_json("train", "data", "--config", "given.yaml", "--epochs", 2, "--tensorboard")
    assert {"run", "images_per_second", "metrics"} <= set(result)
    assert [result["settings"][name] for name in ("epochs", "learning_rate", "average")] == [
        2,
        1e-3,
        False,
    ]
    assert list(Path("run/tensorboard").glob("events*"))
    cli("train", "data", "--config", "run/settings.yaml", status=1)
    assert (
        cli_json("train", "data", "--config", "run/settings.yaml", "--force")["settings"]
        == result["settings"]
    )
    assert (
        "epoch" in cli("train", "data", "--config", put("typo.yaml", "epoch: 3"), status=2).stderr
    )


@pytest.mark.parametrize("line", ["epochs: many", "epochs: 0", "model: [a]", "augment: heavy"])
def test_a_wrong_value_in_a_settings_file_is_refused_with_its_name(blocks, line):
    with pytest.raises(annot.UsageError, match=rf"given\.yaml: .*{line.partition(':')[0]}"):
        annot.train(blocks, config=put("given.yaml", line))


def test_cross_validation_predicts_on_the_device_that_it_trains_on(blocks, tiny_detr, monkeypatch):
    devices, predict = [], cross_validation.predict

    def watched(run, data, settings):
        devices.append(settings.device)
        return predict(run, data, settings=settings)

    monkeypatch.setattr(cross_validation, "predict", watched)
    annot.cross_validate(blocks, 2, model=tiny_detr, epochs=1, device="cpu")
    assert devices == ["cpu", "cpu"]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({None: 20}, {"train": 14, "val": 2, "test": 4}),
        ({"train": 16, "test": 4}, {"train": 14, "val": 2, "test": 4}),
        ({"trainval": 16, "test": 4}, {"train": 14, "val": 2, "test": 4}),
        ({"train": 16, "val": 4}, {"train": 16, "val": 4}),
        ({"val": 20}, {"train": 14, "val": 2, "test": 4}),
    ],
)
def test_missing_splits_are_drawn_and_never_from_test(small, given, expected):
    splits = [name for name, count in given.items() for _ in range(count)]
    dataset = Dataset.from_samples(
        replace(small[0], path=f"{name}{i}.jpg", split=name) for i, name in enumerate(splits)
    )
    result = with_training_splits(dataset, 0).whole
    assert Counter(sample.split for sample in result) == expected
    assert all(sample.split == "test" for sample in result if sample.path.startswith("test"))


def test_background_is_trained_on_but_not_unlabelled_images_crowds_or_empty_boxes(small):
    unlabelled = replace(small[1], path="u.jpg", labelled=False)
    assert [
        s.path
        for s in with_training_splits(Dataset.from_samples([*small, unlabelled]), 0).used_part()
    ] == ["a.jpg", "b.jpg", "c.jpg"]
    odd = [
        Annotation("a", Box(0, 0, 50, 50), crowd=True),
        Annotation("a", Box(5, 5, 5, 9)),
        Annotation("a", Box(-20, 0, 100, 50), difficult=True),
    ]
    assert targets_of(one_image(*odd))[0].boxes.tolist() == [[0, 0, 0.5, 0.5]]
    assert targets_of(small)[1].boxes.shape == (0, 4)


@pytest.mark.parametrize("strength", ["none", "light", "strong", "overhead"])
def test_boxes_follow_their_objects_through_augmentation(blocks, strength):
    loader = BatchLoader(blocks.select_split("train"), Preprocessing((128, 96)), strength)
    for variant in range(10):
        _, (pixels,), (target,), _ = loader.batch([ImageKey(2, variant)], CPU)
        assert torch.equal(pixels, loader.batch([ImageKey(2, variant)], CPU).pixels[0])
        ys, xs = np.nonzero(pixels[0].int().numpy() - pixels[2].numpy() > 50)
        for box in target.boxes * torch.tensor([128, 96] * 2):
            assert box.tolist() == pytest.approx(
                [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1], abs=2
            )


def test_the_preview_is_what_the_model_gets(blocks, tiny_detr, monkeypatch):
    seen, step = [], Engine.step
    monkeypatch.setattr(
        Engine,
        "step",
        lambda self, batch, rate: (seen.extend(batch.pixels), step(self, batch, rate))[1],
    )
    annot.train(blocks, model=tiny_detr, epochs=1, augment="strong")
    shown = annot.augmented(blocks, 4, model=tiny_detr, augment="strong")
    assert {load_upright(s.file).tobytes() for s in shown} == {
        p.permute(1, 2, 0).numpy().tobytes() for p in seen
    }
    annot.write(blocks, "data", "coco")
    assert len(cli_json("inspect", "data", "--augmented", "--model", tiny_detr)["shown"]) == 12


@pytest.mark.parametrize(("family", "freeze"), [("detr", "backbone"), ("rtdetr", "none")])
def test_a_resumed_run_ends_where_an_unbroken_one_does(blocks, family, freeze, monkeypatch):
    settings = {
        "model": tiny.checkpoint(family, "start"),
        "epochs": 4,
        "batch_size": 2,
        "freeze": freeze,
    }
    whole, step = annot.train(blocks, "whole", **settings), Engine.step

    def interrupted(self, batch, rate):
        if self.steps == 4:
            signal.raise_signal(signal.SIGINT)
        return step(self, batch, rate)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Engine, "step", interrupted)
        annot.train(blocks, "broken", **settings)
    assert torch.load("broken/checkpoint.pt")["engine"]["steps"] == 5
    assert (
        "cannot change" in cli("train", "-o", "broken", "--resume", "--epochs", 9, status=2).stderr
    )
    resumed = annot.train(blocks, "broken", resume=True)
    assert [row["loss"] for row in rows("broken/metrics.csv")] == [
        row["loss"] for row in rows("whole/metrics.csv")
    ]
    first, second = (load_file(each.path / "model/model.safetensors") for each in (whole, resumed))
    assert first.keys() == second.keys()
    assert all(torch.equal(first[key], second[key]) for key in first)


def test_a_killed_run_resumes(blocks, tiny_detr):
    annot.write(blocks, "data", "coco")
    command = [
        sys.executable,
        "-m",
        "annot",
        "train",
        "data",
        "--model",
        tiny_detr,
        "--epochs",
        "40",
        "--patience",
        "0",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8") as training:
        next(line for line in training.stderr if line.startswith("epoch   3.0"))
        training.kill()
    assert "--resume" in cli("eval", "run", status=1).stderr
    assert cli_json("train", "--resume")["epochs"] == 40
    assert [float(row["epoch"]) for row in rows("run/metrics.csv")] == list(range(1, 41))


@pytest.mark.parametrize("family", ["detr", "rtdetr"])
def test_a_nan_loss_stops_with_a_message(blocks, family):
    with pytest.raises(DivergedError, match="became NaN"):
        annot.train(
            blocks, model=tiny.checkpoint(family, "start"), learning_rate=1e30, warmup=0, epochs=9
        )


def test_the_schedule_fits_the_clock_and_ends_low(blocks, tiny_detr, monkeypatch):
    now, rates, step = [0.0], [], Engine.step

    def ticking(self, batch, rate):
        now[0] += 2
        rates.append(rate)
        return step(self, batch, rate)

    for module in ("loop", "api"):
        monkeypatch.setattr(
            f"annot.trainers.training.{module}.time",
            type("Clock", (), {"monotonic": lambda: now[0]}),
        )
    monkeypatch.setattr(Engine, "step", ticking)
    run = annot.train(blocks, model=tiny_detr, max_minutes=1, patience=0)
    assert 0.85 < run.minutes <= 1
    assert (rates[0] < 0.1, max(rates), rates[-1] < 0.25) == (True, 1, True)


def test_the_best_model_is_kept_and_patience_ends_the_run(blocks, tiny_detr, monkeypatch):
    scores, validated = iter([0.1, 0.5, 0.4, 0.3, 0.2]), []

    def score(truth, detections, detector):
        validated.append(detector.model.class_labels_classifier.weight.detach().clone())
        return None, {"AP": next(scores)}

    monkeypatch.setattr(loop, "score_detections", score)
    run = annot.train(blocks, model=tiny_detr, epochs=50, patience=3)
    assert (run.epochs, run.best_epoch) == (5, 2)
    saved = load_file(run.path / "model/model.safetensors")["class_labels_classifier.weight"]
    assert [torch.equal(saved, each) for each in validated] == [False, True, False, False, False]


@pytest.mark.parametrize(
    ("freeze", "learning"),
    [("none", {"head", "body", "backbone"}), ("backbone", {"head", "body"}), ("body", {"head"})],
)
def test_freezing(blocks, tiny_detr, freeze, learning):
    settings = TrainSettings(model=tiny_detr, freeze=freeze, learning_rate=1e-3)
    engine = setup.start_engine(settings, blocks)
    before = engine.copy_weights()
    engine.set_training()
    engine.step(
        BatchLoader(blocks, Preprocessing((96, 96))).batch([ImageKey(0), ImageKey(1)], CPU), 1
    )
    moves = {}
    for name, value in engine.copy_weights().items():
        part = "backbone" if "backbone" in name else "head" if "classifier" in name else "body"
        moves[part] = max(moves.get(part, 0), float((value - before[name]).abs().max()))
    # Adam's first step moves a weight by its learning rate.
    rates = {"head": 1e-2, "body": 1e-3, "backbone": 1e-4}
    expected = {part: rate if part in learning else 0 for part, rate in rates.items()}
    assert moves == pytest.approx(expected, rel=0.05, abs=0)


def test_the_range_test(blocks, tiny_detr):
    annot.write(blocks, "data", "coco")
    result = cli_json("train", "data", "--model", tiny_detr, "--find-lr")
    assert Path(result["plot"]).is_file()
    assert min(result["losses"]) < result["losses"][0]
    assert 1e-5 <= result["suggested"] <= 1e-2
    cli("train", "data", "--model", tiny_detr, "--epochs", 1)
    assert Path(result["plot"]).is_file()


WATCHED = """
import json, os
from annot.cli.main import main
from annot.trainers.training.step import Engine
from annot.trainers.models.frozen_backbone import FrozenBackbone
from annot.trainers.training import run_folder

def log(event, value):
    with open(f"rank{os.environ['RANK']}.jsonl", "a") as file:
        print(json.dumps([event, value]), file=file)

def watched_features(self, images, **options):
    for split, key in self.keys or ():
        log(split, key.row)
    return features(self, images, **options)

features, staged, step = FrozenBackbone.__call__, run_folder.staged_additions, Engine.step
FrozenBackbone.__call__ = watched_features
run_folder.staged_additions = lambda path: (log("wrote", path.name), staged(path))[1]
Engine.step = lambda self, *a: (step(self, *a), log("weights", sum(p.sum().item() for p in self._trainable)))[0]
main()
"""


def test_two_ranks_score_each_image_once_and_one_writes(blocks, tiny_detr):
    odd = blocks.select_images(range(len(blocks) - 1))  # three val images do not divide by two
    annot.write(odd, "data", "coco")
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node",
        "2",
        "--master-addr",
        "127.0.0.1",
        "--master-port",
        str(free_port()),
    ]
    env = {**os.environ, "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    arguments = [
        "train",
        "data",
        "--model",
        tiny_detr,
        "--epochs",
        "1",
        "--batch-size",
        "1",
        "--json",
    ]
    printed = subprocess.check_output(
        [*launch, put("watched.py", WATCHED), *arguments], env=env, timeout=300
    )
    assert json.loads(printed)["device"] == "2 x cpu"
    logs = [
        [json.loads(line) for line in text(f"rank{rank}.jsonl").splitlines()] for rank in (0, 1)
    ]

    def events(rank, name):
        return [value for event, value in logs[rank] if event == name]

    for split, count in (("train", 4), ("val", 3)):
        assert sorted(events(0, split) + events(1, split)) == list(range(count))
    assert events(0, "weights") == events(1, "weights")
    assert (bool(events(0, "wrote")), events(1, "wrote")) == (True, [])

    subprocess.run(
        [*launch, "-m", "annot", "predict", "run", "data", "-o", "both", "--threshold", "0"],
        env=env,
        check=True,
        timeout=300,
    )
    alone = annot.predict("run", "data", threshold=0)
    truth = alone.with_annotations(score=None)
    assert annot.evaluate(truth, "both").metrics["AP"] == pytest.approx(
        annot.evaluate(truth, alone).metrics["AP"]
    )
    assert len(load("both/annotations/instances_val.json")["images"]) == 3


def test_the_precision_of_an_accelerate_config_is_not_applied_on_top(blocks, tiny_detr):
    annot.write(blocks, "data", "annot")
    losses = []
    for name, precision in (("plain", "no"), ("configured", "bf16")):
        arguments = [
            "train",
            "data",
            "-o",
            name,
            "--model",
            tiny_detr,
            "--epochs",
            2,
            "--precision",
            "fp32",
        ]
        result = process(*arguments, env={**os.environ, "ACCELERATE_MIXED_PRECISION": precision})
        assert result.returncode == 0, result.stderr
        losses.append([line.split(",")[1] for line in text(f"{name}/metrics.csv").splitlines()])
    assert losses[0] == losses[1]
