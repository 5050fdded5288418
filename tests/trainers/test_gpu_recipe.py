"""What a GPU gets beyond the CPU's recipe, run here on whatever device there is."""

import os
import signal
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
import transformers as tf
from torch import nn

import annot
from annot.trainers.models import loading
from annot.trainers.models.backbone_rates import backbone_rate
from annot.trainers.settings import TrainSettings
from annot.trainers.training import api, defaults, setup, step
from annot.trainers.training.schedule import LoopState
from tests import tiny
from tests.support import put
from tests.trainers.test_devices import stop_after

on_a_cpu = pytest.mark.skipif(torch.accelerator.is_available(), reason="its ranks share the CPU")


@pytest.mark.parametrize("family", ["rtdetr", "rfdetr"])
def test_strong_augmentation_has_many_sizes_and_ends_before_training_does(family, blocks):
    def batches(augment, progress):
        settings = TrainSettings(model="start", freeze="none", image_size=320, augment=augment)
        engine = setup.start_engine(settings, blocks)
        feed = setup.feed_for(engine, blocks)
        engine.set_training()
        for engine.steps in range(12):
            yield engine, feed.batch(LoopState(), progress)

    tiny.checkpoint(family, "start")
    by_width = {batch.pixels.shape[3]: (engine, batch) for engine, batch in batches("strong", 0.5)}
    assert 240 <= min(by_width) < 320 < max(by_width) <= 416
    for engine, batch in (by_width[min(by_width)], by_width[max(by_width)]):
        assert engine.step(batch, 1) > 0
    for (_, late), (_, light) in zip(batches("strong", 0.95), batches("light", 0.5)):
        assert late.pixels.equal(light.pixels)


@pytest.mark.parametrize(
    ("config", "rate"),
    [
        (lambda: tf.RTDetrV2Config(), 0.1),
        (
            lambda: tf.RTDetrV2Config(
                backbone_config=tf.RTDetrResNetConfig(depths=[2] * 4, layer_type="basic")
            ),
            1,
        ),
        (lambda: tf.DFineConfig(), 0.05),
        (lambda: tf.RfDetrConfig(), 0.5),
        (lambda: tiny.config_and_processor("detr")[0], 0.1),
    ],
)
def test_each_checkpoint_has_its_authors_backbone_rate(config, rate):
    assert backbone_rate(config()) == rate


def test_the_optimizer_takes_that_rate(blocks):
    model = tiny.checkpoint("rfdetr", "start")
    engine = setup.start_engine(TrainSettings(model=model, freeze="none"), blocks)
    first = next(engine.detector.backbone().parameters())
    (group,) = (g for g in engine.optimizer.param_groups if any(p is first for p in g["params"]))
    assert group["peak"] == pytest.approx(0.5e-4)


def test_the_batch_norms_that_learn_are_synchronized_and_keep_their_names():
    detector = loading.load(tiny.checkpoint("rtdetr", "start"))
    before, parameters = detector.state_dict(), list(detector.parameters())
    count = sum(isinstance(each, nn.BatchNorm2d) for each in detector.modules())
    step._synchronize_batch_norms(detector)
    assert sum(isinstance(each, nn.SyncBatchNorm) for each in detector.modules()) == count > 0
    assert list(detector.state_dict()) == list(before)
    assert all(old is new for old, new in zip(parameters, detector.parameters()))


@pytest.mark.parametrize(
    ("family", "images", "device", "gpus"),
    [
        ("rtdetr", 5000, None, 4),
        ("rtdetr", 5000, "cuda", 4),
        ("rtdetr", 300, None, 2),
        ("rtdetr", 50, None, 1),
        ("rtdetr", 5000, "cuda:1", 1),
        ("rtdetr", 5000, "cpu", 1),
        ("dinov2", 5000, None, 1),
    ],
)
def test_how_many_of_four_gpus_are_used(family, images, device, gpus, small, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch.distributed, "is_nccl_available", lambda: True)
    settings = TrainSettings(**tiny.untrained(family, monkeypatch), batch_size=16)
    detector = setup.load_starting_model(settings, small).detector
    train = annot.Dataset.from_samples([small[0]] * images)
    assert defaults.gpus_to_use(replace(settings, device=device), detector, train) == gpus


@pytest.fixture
def loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")


@on_a_cpu
def test_an_error_in_one_process_reaches_the_caller(blocks, tiny_detr, loopback, monkeypatch):
    monkeypatch.setattr(api, "gpus_to_use", lambda *_: 2)
    with pytest.raises(step.DivergedError, match="became NaN"):
        annot.train(blocks, model=tiny_detr, learning_rate=1e30, warmup=0, epochs=9)


def test_a_run_resumes_on_no_more_gpus_than_it_started_with(blocks, tiny_detr, monkeypatch):
    stop_after(1, monkeypatch, blocks, model=tiny_detr, epochs=3)
    monkeypatch.setattr(api, "gpus_to_use", lambda *_: 2)
    assert annot.train(resume=True).device.startswith("1 x")


UNGUARDED_SCRIPT = """
import sys
import annot
from annot.trainers.training import api

api.gpus_to_use = lambda *_: 2
run = annot.train("data", model=sys.argv[1], epochs=40, patience=0, resume=len(sys.argv) > 2)
print(run.device, run.epochs, run.finished)
"""


@on_a_cpu
def test_two_processes_start_from_a_script_stop_at_ctrl_c_and_resume(blocks, tiny_detr, loopback):
    annot.write(blocks, "data", "coco")
    command = [sys.executable, put("script.py", UNGUARDED_SCRIPT), tiny_detr]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, encoding="utf-8", start_new_session=True
    ) as script:
        next(line for line in script.stderr if line.startswith("epoch   3.0"))
        os.killpg(script.pid, signal.SIGINT)
        assert script.stderr.read().count("KeyboardInterrupt") == 1
    assert 3 <= torch.load("run/checkpoint.pt")["engine"]["steps"] < 40
    assert subprocess.check_output([*command, "resume"], text=True) == "2 x cpu 40.0 True\n"
