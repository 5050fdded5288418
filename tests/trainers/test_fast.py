"""The small model, and the crops of pixels that it learns from."""

import numpy as np
import pytest
import timm
import torch

import annot
from annot.trainers.data import pixel_crops
from annot.trainers.models import loading
from annot.trainers.models.dense.fast import FastDetector, MobileNetBackbone
from annot.trainers.settings import TrainSettings
from annot.trainers.training import setup
from annot.trainers.training.schedule import LoopState
from tests import tiny
from tests.conftest import fetched
from tests.support import cli_json
from tests.trainers.test_devices import stop_after


@pytest.fixture(scope="module")
def published():
    return fetched(f"timm/{FastDetector.default_backbone}")


@pytest.fixture(scope="module")
def fast_run(published, blocks, tmp_path_factory):
    out = tmp_path_factory.mktemp("fast") / "run"
    return annot.train(blocks, out, model="Fast", epochs=150, image_size=128, batch_size=8)


def test_the_folded_backbone_gives_timms_features(published):
    name = FastDetector.default_backbone
    images = torch.randn(1, 3, 64, 96, generator=torch.manual_seed(0))
    original = timm.create_model(name, pretrained=True, features_only=True, out_indices=(2, 3))
    fine, middle, top = MobileNetBackbone(name, pretrained=True)(images)
    for own, expected in zip((fine, middle), original.eval()(images)):
        assert (own - expected).norm() < 0.1 * expected.norm()  # some weights are rounded
    assert top.shape == (1, 128, 2, 3)


def test_fixed_weights_are_the_same_in_bf16_and_in_fp32(published):
    backbone = MobileNetBackbone(FastDetector.default_backbone, pretrained=True)
    assert all(each.equal(each.bfloat16().float()) for each in backbone.fine.parameters())


def test_it_learns_with_its_backbone_and_predicts_as_it_was_scored(fast_run, blocks):
    assert fast_run.metrics["AP50"] > 0.9
    assert (fast_run.model, fast_run.settings["freeze"]) == ("fast", "none")
    predictions = annot.predict(fast_run, blocks, split="val")
    assert annot.evaluate(blocks, predictions).metrics == pytest.approx(fast_run.metrics)
    learnt = loading.load(fast_run).backbone().state_dict()
    start = MobileNetBackbone(FastDetector.default_backbone, pretrained=True).state_dict()
    changed = {name.partition(".")[0] for name in start if not start[name].equal(learnt[name])}
    assert changed == {"middle", "top"}


def test_an_images_boxes_do_not_depend_on_its_batch(fast_run, blocks):
    model = annot.load(fast_run, threshold=0.001, precision="fp32", image_size=640)
    empty, busy = blocks[6].image.resize((160, 96)), blocks[0].image
    assert model([empty, busy])[0].scores == pytest.approx(model(empty).scores, abs=1e-4)


def test_it_goes_on_training_with_other_classes(fast_run, blocks):
    renamed = annot.remap(blocks, rename={"red": "green"})
    run = annot.train(renamed, model=fast_run, epochs=1, image_size=128, learning_rate=1e-9)
    assert annot.load(run)(blocks[2].file, threshold=0).labels[0] == "blue"


def feed_of(blocks, monkeypatch, **settings):
    engine = setup.start_engine(
        TrainSettings(**tiny.untrained("fast", monkeypatch) | settings), blocks
    )
    return engine, setup.feed_for(engine, blocks)


@pytest.mark.parametrize("augment", ["none", "light", "overhead"])
def test_a_crops_boxes_are_on_its_blocks(blocks, monkeypatch, augment):
    engine, feed = feed_of(blocks, monkeypatch, augment=augment, image_size=480)
    seen = 0
    for engine.steps in range(4):
        batch = feed.batch(LoopState(), 0)
        height, width = batch.pixels.shape[2:]
        for (red, _, blue), target in zip(batch.pixels.int(), batch.targets):
            for box, label in zip(target.boxes * torch.tensor([width, height] * 2), target.labels):
                rows, columns = ((blue - red if label else red - blue) > 90).nonzero().T
                painted = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
                assert box.tolist() == pytest.approx(list(map(int, painted)), abs=2)
                seen += 1
    assert seen > 40


def test_without_flips_red_stays_left_of_blue(blocks, monkeypatch):
    def orders(flip):
        _, feed = feed_of(blocks, monkeypatch, flip=flip, batch_size=64)
        pairs = [each.boxes for each in feed.batch(LoopState(), 0).targets if len(each.boxes) == 2]
        return {bool(red[0] < blue[0]) for red, blue in pairs}

    assert (orders(True), orders(False)) == ({True, False}, {True})


def test_all_images_pass_through_a_pool_that_cannot_hold_them(blocks, monkeypatch):
    monkeypatch.setattr(pixel_crops, "_MEMORY_BYTES", 1)
    engine, feed = feed_of(blocks, monkeypatch, batch_size=1)
    rows = [feed.batch(LoopState(), 0).keys[0].row for engine.steps in range(feed.steps_per_epoch)]
    assert sorted(rows) == [0, 1, 2, 3]


def test_a_resumed_run_ends_as_an_unbroken_one(published, blocks, monkeypatch):
    settings = {
        "model": "fast",
        "epochs": 4,
        "image_size": 96,
        "precision": "fp32",
        "batch_size": 4,
    }
    whole = annot.train(blocks, "whole", **settings)
    stop_after(2, monkeypatch, blocks, "broken", **settings)
    resumed = annot.train(out="broken", resume=True)
    first, second = (annot.load(each)(blocks[0].file, threshold=0) for each in (whole, resumed))
    np.testing.assert_allclose(first.scores, second.scores, atol=1e-4)


def test_the_range_test_and_the_preview(blocks, monkeypatch):
    settings = tiny.untrained("fast", monkeypatch) | {"batch_size": 2, "image_size": 64}
    assert annot.find_learning_rate(blocks, **settings).suggested > 0
    assert len(annot.augmented(blocks, 5, **settings)) == 5
    annot.write(blocks, "data", "coco")
    refused = cli_json(
        "train", "data", "-o", "b", "--model", "fast", "--backbone", "resnet18", status=2
    )
    assert "does not go with fast" in refused["error"]
