"""Each family on tensors that claim to be on CUDA and on MPS, for machines that have neither."""

import math

import pytest
import torch
from torch import nn

import annot
from annot.trainers.models import loading
from annot.trainers.prediction.torch_backend import TorchBackend
from annot.trainers.settings import PRESETS, PredictSettings, TrainSettings
from annot.trainers.training import setup
from annot.trainers.training.schedule import LoopState
from tests import tiny
from tests.pretend_gpu import is_on_device, pretend_gpu

KINDS = ["cuda", "mps"]
pytestmark = pytest.mark.skipif(torch.accelerator.is_available(), reason="there is a real GPU")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("family", "freeze"),
    [*((each, None) for each in tiny.FAMILIES), ("dinov2", "none"), ("detr", "backbone")],
)
def test_a_step_a_validation_and_a_prediction(family, freeze, kind, blocks, monkeypatch):
    settings = TrainSettings(**tiny.untrained(family, monkeypatch), freeze=freeze, batch_size=4)
    with pretend_gpu(kind) as kernels:
        engine = setup.start_engine(settings, blocks)
        feed, before = setup.feed_for(engine, blocks), engine.copy_weights()
        engine.set_training()
        assert math.isfinite(engine.step(feed.batch(LoopState(prepared_views=4), 0), 1))
        assert not all(each.equal(before[name]) for name, each in engine.copy_weights().items())
        assert all(map(is_on_device, engine.detector.parameters()))
        engine.detector.eval()
        with engine.with_ema_weights():
            assert len(feed.detect_val()) == len(tiny.SCENES)

        detector = setup.configured_model(settings, blocks)[0].detector.eval()
        backend = TorchBackend.for_prediction(detector, PredictSettings())
        calls = kernels.calls
        assert len(dict(backend.detect([(0, blocks[0].image)]))[0].boxes)
        assert kernels.calls > calls


@pytest.mark.parametrize("kind", KINDS)
def test_a_whole_run_of_the_dense_head(kind, blocks, monkeypatch):
    settings = tiny.untrained("dinov2", monkeypatch)
    with pretend_gpu(kind):
        run = annot.train(blocks, epochs=2, **settings)
    assert (run.finished, run.device) == (True, f"1 x {kind}")
    assert annot.predict(run, blocks, threshold=0).annotations


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("checkpoint", ["owlv2", "grounding-dino"])
def test_a_prompted_prediction(checkpoint, kind, blocks):
    tiny.zero_shot_checkpoint(checkpoint)
    arguments = {"prompt": "bin, hand", "image_size": 128, "threshold": 0}
    expected = annot.predict(checkpoint, blocks[0].file, **arguments)
    with pretend_gpu(kind) as kernels:
        actual = annot.predict(checkpoint, blocks[0].file, **arguments)
    assert kernels.calls
    assert actual.scores == pytest.approx(expected.scores, abs=1e-4)


def test_a_gpu_gets_rtdetr(monkeypatch):
    monkeypatch.delenv("ANNOT_MODEL", raising=False)
    monkeypatch.setattr(loading, "_new_detector", lambda *_: None)
    with pretend_gpu("cuda"):
        assert loading.load_for_training(TrainSettings(), []).name == PRESETS["rtdetr"]
        assert loading.load_for_training(TrainSettings(device="cpu"), []).name == "dinov2"


@pytest.mark.parametrize("family", ["dinov2", "rtdetr"])
def test_no_model_fetches_code_for_the_gpu(family, blocks, monkeypatch):
    run = annot.train(blocks, epochs=1, **tiny.untrained(family, monkeypatch))
    assert not any(getattr(each, "use_kernels", False) for each in loading.load(run).modules())


@pytest.mark.parametrize(
    ("kind", "mistake", "message"),
    [
        ("cuda", lambda on_gpu: on_gpu + torch.ones(2, 2), "both cuda:0 and cpu"),
        ("cuda", lambda on_gpu: nn.Linear(2, 2)(on_gpu), "both cuda:0 and cpu"),
        ("cuda", lambda on_gpu: torch.ones(3)[on_gpu.long()], "both cuda:0 and cpu"),
        ("cuda", lambda on_gpu: on_gpu[0].numpy(), "to numpy"),
        ("mps", lambda on_gpu: on_gpu.double(), "float64"),
        ("mps", lambda on_gpu: torch.special.log_ndtr(on_gpu), "not implemented for MPS"),
    ],
)
def test_the_pretence_fails_where_a_gpu_would(kind, mistake, message):
    with pretend_gpu(kind), pytest.raises(Exception, match=message):
        mistake(torch.ones(2, 2, device=kind))
