"""Training on the device that this machine has. Nothing here downloads; `make gpu-check` runs it."""

import math
import signal
import warnings
from dataclasses import replace
from functools import partial

import pytest
import torch

import annot
from annot.trainers.data.batches import BatchLoader, ImageKey
from annot.trainers.devices import best_precision, chosen_device
from annot.trainers.models import loading
from annot.trainers.models.folding import fold_frozen_norms
from annot.trainers.settings import TrainSettings
from annot.trainers.training import defaults, setup
from annot.trainers.training.step import Engine
from tests import tiny
from tests.support import cli, load, put

DEVICE = chosen_device(None)
PRECISIONS = sorted({best_precision(DEVICE), "fp16", "fp32"}) if DEVICE.type == "cuda" else [None]
needs_gpu = pytest.mark.skipif(DEVICE.type == "cpu", reason="there is no GPU")
needs_cuda = pytest.mark.skipif(DEVICE.type != "cuda", reason="there is no CUDA device")


def stop_after(steps, monkeypatch, *arguments, **settings):
    step = Engine.step

    def interrupted(self, batch, rate):
        if self.steps + 1 == steps:
            signal.raise_signal(signal.SIGINT)
        return step(self, batch, rate)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Engine, "step", interrupted)
        annot.train(*arguments, **settings)


def engine_and_batch(dataset, family="rtdetr", images=4, **settings):
    chosen = TrainSettings(model=tiny.checkpoint(family, "start"), batch_size=images, **settings)
    engine = setup.start_engine(chosen, dataset)
    engine.set_training()
    loader = BatchLoader(dataset, engine.detector.preprocessing())
    return engine, loader.batch([ImageKey(row % 3) for row in range(images)], engine.device)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_each_family_trains_resumes_and_predicts(family, precision, blocks, monkeypatch):
    settings = tiny.untrained(family, monkeypatch) | {"precision": precision}
    stop_after(3, monkeypatch, blocks, epochs=3, batch_size=2, **settings)
    run = annot.train(blocks, resume=True)
    assert (run.finished, run.epochs, run.device) == (True, 3, f"1 x {DEVICE.type}")
    assert len(annot.predict(run, blocks, threshold=0).annotations) >= len(blocks)


@needs_gpu
@pytest.mark.parametrize("precision", [each for each in PRECISIONS if each != "fp32"])
@pytest.mark.parametrize("family", tiny.TRANSFORMERS)
def test_a_model_learns_on_the_gpu_and_finds_the_same_on_the_cpu(family, precision, blocks):
    settings = tiny.OVERFIT | {"precision": precision, "epochs": 260, "learning_rate": 8e-4}
    run = annot.train(blocks, model=tiny.checkpoint(family, "start"), batch_size=4, **settings)
    assert run.metrics["AP50"] >= 0.9
    on_gpu, on_cpu = (
        annot.predict(run, blocks, threshold=0.001, **options)
        for options in ({}, {"device": "cpu", "precision": "fp32"})
    )
    scores = [
        annot.evaluate(blocks, predictions).metrics["AP50"] for predictions in (on_gpu, on_cpu)
    ]
    assert scores[0] == pytest.approx(scores[1], abs=0.05)


@needs_gpu
@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("family", ["dinov2", "fast"])
def test_the_dense_head_learns_on_the_gpu(family, precision, blocks, monkeypatch):
    run = annot.train(
        blocks, epochs=300, precision=precision, **tiny.untrained(family, monkeypatch)
    )
    on_cpu = annot.predict(run, blocks, device="cpu", precision="fp32")
    assert min(run.metrics["AP50"], annot.evaluate(blocks, on_cpu).metrics["AP50"]) >= 0.9


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="there are not two CUDA devices")
def test_two_gpus_are_used_without_a_launcher(blocks, monkeypatch):
    monkeypatch.setattr(defaults, "_MIN_STEPS_PER_EPOCH", 1)
    settings = tiny.OVERFIT | {"model": tiny.checkpoint("rtdetr", "start"), "batch_size": 2}
    run = annot.train(blocks, **settings)
    assert (run.device, run.metrics["AP50"] >= 0.9) == ("2 x cuda", True)


@needs_gpu
@pytest.mark.parametrize(("first", "second"), [("cpu", DEVICE.type), (DEVICE.type, "cpu")])
def test_a_run_resumes_on_another_device(first, second, blocks, monkeypatch):
    settings = tiny.untrained("rtdetr", monkeypatch) | {"freeze": "none", "device": first}
    stop_after(2, monkeypatch, blocks, epochs=4, **settings)
    run = annot.train(blocks, resume=True, device=second)
    assert (run.epochs, run.device) == (4, f"1 x {second}")


def test_adams_moments_take_the_layout_of_their_weights(blocks):
    """CUDA keeps convolutions channels-last, and fused Adam goes by memory address."""
    engine, batch = engine_and_batch(blocks, "detr", freeze="none", precision="fp32", device="cpu")
    engine.step(batch, 1)
    torch.save(engine.state(), "state.pt")
    engine.step(batch, 1)
    expected, state = engine.copy_weights(), torch.load("state.pt")
    for moments in state["optimizer"]["state"].values():
        for name, value in moments.items():
            if value.ndim == 4:
                moments[name] = value.contiguous(memory_format=torch.channels_last)
    engine.restore(state)
    engine.step(batch, 1)
    assert all(torch.equal(value, expected[key]) for key, value in engine.copy_weights().items())


@pytest.mark.parametrize("family", ["detr", "rtdetr"])
def test_folded_norms_give_the_same_features_and_gradients(family):
    backbone = loading.load(tiny.checkpoint(family, "start")).backbone().requires_grad_()
    for buffer in filter(torch.is_floating_point, backbone.buffers()):
        buffer.uniform_(0.5, 1.5)
    images, results = torch.randn(2, 3, 64, 64), []
    for folded in (False, True):
        if folded:
            fold_frozen_norms(backbone)
        features = backbone(images).feature_maps[-1]
        results.append(
            (features, *torch.autograd.grad(features.sum(), next(backbone.parameters())))
        )
    assert all((old - new).norm() < 1e-4 * old.norm() for old, new in zip(*results))
    with torch.autocast("cpu", torch.bfloat16):
        assert backbone(images).feature_maps[-1].dtype == torch.bfloat16


@pytest.mark.parametrize(
    ("images", "batch", "epochs"), [(50, 8, 143), (205, 16, 77), (2000, 16, 30)]
)
def test_the_gpu_recipe(small, images, batch, epochs, monkeypatch):
    monkeypatch.setattr(defaults, "chosen_device", lambda name: torch.device("cuda"))
    detector = loading.load(tiny.checkpoint("rtdetr", "start"))
    detector.native_size = 640
    train = annot.Dataset.from_samples(
        [replace(small[0], width=1920, height=1080, split="train")] * images
    )
    settings = defaults.configure(detector, TrainSettings(precision="bf16"), train)
    assert (settings.batch_size, settings.epochs, settings.augment) == (batch, epochs, "strong")
    assert detector.info.size_wh == (864, 480)  # 640 x 640 pixels


def test_anchors_are_exact_and_fit_any_size():
    start = tiny.checkpoint("rtdetr", "start")
    put("start/config.json", load("start/config.json") | {"anchor_image_size": [96, 96]})
    detector = loading.load(start)
    detector.model.model.enc_bbox_head.layers[-1].requires_grad_(False).weight.zero_()
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
        outputs = detector.model(pixel_values=torch.rand(1, 3, 64, 640))
    logits = outputs.enc_outputs_coord_logits[0, 80:160, 0]  # the second row of the finest grid
    assert logits.sigmoid()[1:-1].tolist() == pytest.approx(
        [(x + 0.5) / 80 for x in range(1, 79)], abs=1e-5
    )


def test_a_device_that_is_not_there_is_refused(blocks, tiny_detr):
    annot.write(blocks, "data", "coco")
    train = partial(cli, "train", "data", "--model", tiny_detr, "--device")
    assert "no device cuda:99" in train("cuda:99", status=1).stderr
    assert "cpu, cuda" in train("graphics", status=2).stderr


def test_a_batch_that_does_not_fit_adds_up_to_the_same_gradient(blocks, monkeypatch):
    engine, batch = engine_and_batch(blocks, "detr", 6, precision="fp32", clip=1e9)
    gradients, forward = [], engine.detector.forward
    head = engine.detector.head_parameters()[0]
    monkeypatch.setattr(engine.optimizer, "step", lambda: gradients.append(head.grad.clone()))

    def out_of_memory_above_three(pixels, targets):
        if len(pixels) > 3:
            raise torch.OutOfMemoryError
        return forward(pixels, targets)

    whole = engine.step(batch, 1)
    monkeypatch.setattr(engine.detector, "forward", out_of_memory_above_three)
    assert (engine.step(batch, 1), engine.pass_size) == (pytest.approx(whole, rel=1e-3), 3)
    assert (gradients[0] - gradients[1]).norm() < 1e-2 * gradients[0].norm()


def test_several_ranks_fit_their_passes_before_they_start(blocks, monkeypatch):
    def backward(self, batch, weight):
        if len(batch.keys) > 2:
            raise torch.OutOfMemoryError
        return torch.zeros(())

    engine = engine_and_batch(blocks, "detr", 16)[0]
    monkeypatch.setattr(Engine, "backward", backward)
    setup.fit_pass_size(engine, setup.feed_for(engine, blocks))
    assert engine.pass_size == 2


def test_resuming_takes_a_smaller_batch_and_keeps_the_schedule(blocks, tiny_detr, monkeypatch):
    stop_after(1, monkeypatch, blocks, model=tiny_detr, epochs=3, batch_size=4)
    passes, backward = [], Engine.backward

    def watched(self, batch, weight):
        passes.append((len(batch.keys), weight))
        return backward(self, batch, weight)

    monkeypatch.setattr(Engine, "backward", watched)
    assert annot.train(blocks, resume=True, batch_size=2).epochs == 3
    assert passes == [(2, 0.5)] * 4


@needs_cuda
def test_memory_that_really_runs_out(blocks):
    def train(out, gigabytes):
        torch.cuda.empty_cache()
        total = torch.cuda.get_device_properties(DEVICE).total_memory
        torch.cuda.set_per_process_memory_fraction(gigabytes * 1e9 / total)
        torch.cuda.reset_peak_memory_stats()
        model = tiny.checkpoint("rtdetr", "start")
        large = {"image_size": 1280, "batch_size": 32, "augment": "none"}
        return annot.train(blocks, out, model=model, epochs=2, **large)

    try:
        train("plenty", 14)
        needed = torch.cuda.max_memory_allocated() / 1e9
        assert train("half", needed / 2).finished
        with pytest.raises(annot.SetupError, match="ran out of memory"):
            train("too-little", needed / 200)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def test_a_step_that_is_not_finite_changes_nothing(blocks):
    engine, batch = engine_and_batch(blocks, freeze="none")
    before = engine.copy_weights()
    assert math.isnan(engine.step(batch._replace(pixels=batch.pixels * math.nan), 1))
    changed = [key for key, value in engine.copy_weights().items() if not value.equal(before[key])]
    assert all(key.endswith("num_batches_tracked") for key in changed)
    assert math.isfinite(engine.step(batch, 1))


@needs_cuda
@pytest.mark.parametrize("family", ["detr", "rtdetr", "dfine"])
def test_a_step_seldom_waits_for_the_device(blocks, family):
    engine, batch = engine_and_batch(blocks, family, 16)
    engine.step(batch, 1)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            engine.step(batch, 1)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    waits = [each for each in caught if "synchronizing" in str(each.message)]
    assert 0 < len(waits) <= 16, [(each.filename, each.lineno) for each in waits]
