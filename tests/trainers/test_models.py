"""Each family learns through the one loop, and its saved model gives the same boxes."""

import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file

import annot
from annot import Category
from annot.trainers.models import loading
from annot.trainers.models.faster_rcnn import FasterRcnnDetector
from annot.trainers.models.frozen_backbone import FrozenBackbone
from annot.trainers.models.huggingface import TransformersDetector
from annot.trainers.models.info import ModelInfo
from annot.trainers.settings import PRESETS, TrainSettings
from annot.trainers.training.run_folder import RunFolder
from tests import tiny
from tests.support import process


def assert_plain_transformers_agrees(run, sample):
    detect = transformers.pipeline("object-detection", model=str(run.path / "model"), device="cpu")
    expected = sorted(
        detect(str(sample.file), threshold=run.threshold), key=lambda each: each["score"]
    )
    actual = sorted(annot.predict(run, sample.file)[0].annotations, key=lambda each: each.score)
    assert actual
    assert [each["label"] for each in expected] == [each.label for each in actual]
    assert [each["score"] for each in expected] == pytest.approx(
        [each.score for each in actual], abs=1e-3
    )
    inside = np.clip(
        [list(each["box"].values()) for each in expected], 0, [sample.width, sample.height] * 2
    )
    assert np.allclose(
        inside, [each.box.xyxy for each in actual], atol=1.01
    )  # the pipeline truncates


def test_detr_overfits(run, blocks):
    assert run.metrics["AP50"] >= 0.9
    assert_plain_transformers_agrees(run, blocks[2])


@pytest.mark.parametrize("family", ["rtdetr", "dfine", "rfdetr"])
@pytest.mark.learning
def test_other_families_overfit(family, blocks):
    slower = {"epochs": 260, "learning_rate": 8e-4} if family == "rfdetr" else {}
    run = annot.train(blocks, model=tiny.checkpoint(family, "start"), **tiny.OVERFIT | slower)
    assert run.metrics["AP50"] >= 0.9
    assert_plain_transformers_agrees(run, blocks[2])


@pytest.mark.parametrize("family", ["rtdetr", "dfine", "rfdetr"])
def test_other_families_train_with_the_defaults(family, blocks):
    run = annot.train(blocks, model=tiny.checkpoint(family, "start"), epochs=2)
    assert (run.finished, run.epochs) == (True, 2)


@pytest.mark.learning
def test_faster_rcnn_overfits_on_a_timm_backbone(blocks, timm_resnet, monkeypatch):
    tiny.few_proposals(monkeypatch)
    run = annot.train(
        blocks, model="fasterrcnn", backbone=timm_resnet, image_size=96, epochs=20, augment="none"
    )
    assert run.metrics["AP50"] >= 0.9


def test_faster_rcnn_takes_the_layout_of_the_coco_weights():
    from torchvision.models.detection import fasterrcnn_resnet50_fpn

    actual = FasterRcnnDetector(ModelInfo.for_classes("fasterrcnn", [Category("dog")]))
    expected = fasterrcnn_resnet50_fpn(
        weights=None, weights_backbone=None, num_classes=2
    ).state_dict()
    expected = {key: value.shape for key, value in expected.items() if "num_batches" not in key}
    assert {
        key: value.shape for key, value in actual.network.model.state_dict().items()
    } == expected


@pytest.mark.parametrize(
    ("variant", "reported"),
    [("", {"accuracy", "IoU"}), ("-class", {"accuracy"}), ("-box", {"IoU"})],
)
def test_largest_object(blocks, timm_resnet, variant, reported):
    run = annot.train(
        blocks,
        model=f"largest-object{variant}",
        backbone=timm_resnet,
        image_size=96,
        epochs=25,
        augment="none",
    )
    assert {name for name in ("accuracy", "IoU") if run.metrics.get(name, 0) > 0.8} == reported
    assert len(annot.evaluate(run).aligned.predictions.annotations) <= len(tiny.SCENES)


@pytest.mark.parametrize("family", ["detr", "rtdetr"])
def test_the_head_starts_from_the_checkpoint_by_name(family):
    start = tiny.checkpoint(family, "start", classes=("cat", "dog", "traffic light"))
    old = transformers.AutoModelForObjectDetection.from_pretrained(start).state_dict()
    detector = TransformersDetector.for_fine_tuning(
        start, list(map(Category, ["Traffic_Light", "new", "cat"]))
    )
    head = {id(each) for each in detector.head_parameters()}
    assert head
    for name, value in detector.model.named_parameters():
        if id(value) in head:
            assert torch.equal(value[[0, 2]], old[name][[2, 0]])
            assert torch.equal(value[3:], old[name][3:])  # the no-object row, where there is one
        else:
            assert torch.equal(value, old[name])


def test_a_frozen_backbone_gives_the_same_features_from_its_cache(detr):
    backbone, images = loading.load(detr).backbone(), torch.randn(2, 3, 64, 96)
    with torch.no_grad():
        expected = backbone(images)[-1]
    frozen = FrozenBackbone.install(backbone, torch.float32, 1)
    frozen.keys = ["a", "b"]
    assert torch.allclose(backbone(images)[-1], expected, atol=1e-2)
    frozen.keys = ["b", "a"]
    assert torch.allclose(backbone(torch.zeros_like(images))[-1], expected.flip(0), atol=1e-2)


def test_real_weights_find_real_objects(detr, shared):
    truth = annot.read(shared / "data/coco-val2017-50").select_images(range(6))
    assert (
        annot.evaluate(truth, annot.predict(detr, truth, threshold=0.05, image_size=640)).metrics[
            "AP50"
        ]
        > 0.4
    )


@pytest.mark.parametrize(
    ("status", "flags", "name"),
    [(403, [], "facebook/dinov2-small"), (404, ["--model", "rtdetr"], PRESETS["rtdetr"])],
)
def test_a_model_that_cannot_be_downloaded_is_named(status, flags, name, blocks):
    class Mirror(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_error(status)

        do_GET = do_HEAD

    annot.write(blocks, "data", "coco")
    with HTTPServer(("127.0.0.1", 0), Mirror) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        env = {
            **os.environ,
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": "hub",
            "ANNOT_MODEL": "",
        }
        result = process("train", "data", "--epochs", 1, "--device", "cpu", *flags, env=env)
        server.shutdown()
    assert f"The hub refused {name} (HTTP {status})" in result.stderr
    assert (result.returncode, os.path.exists("run")) == (1, False)


def test_the_environment_names_the_default(monkeypatch, tiny_detr):
    monkeypatch.setenv("ANNOT_MODEL", tiny_detr)
    assert loading.load_for_training(TrainSettings(), [Category("a")]).name == tiny_detr


@pytest.mark.parametrize("family", ["detr", "rtdetr", "dfine", "rfdetr"])
def test_boxes_and_scores_stay_in_fp32_under_bf16(family):
    detector = loading.load(tiny.checkpoint(family, "start"))
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
        outputs = detector.model(pixel_values=torch.rand(1, 3, 128, 128))
    assert (outputs.logits.dtype, outputs.pred_boxes.dtype) == (torch.float32, torch.float32)


def test_training_goes_on_from_a_run_given_as_an_object_or_a_path(run, blocks):
    for out, model in (("from-run", run), ("from-path", run.path)):
        second = annot.train(blocks, out, model=model, epochs=1)
        assert (second.model, second.settings["model"]) == (str(run.path / "model"), run.run)
        assert (second.path / "lineage.json").is_file()
        assert annot.train(out=out, model=model, resume=True).finished


@pytest.mark.parametrize(
    ("family", "prefixes"),
    [
        ("detr", {"model"}),
        ("fasterrcnn", {"model"}),
        ("largest-object", {"body", "classifier", "locator", "seen"}),
    ],
)
def test_weights_and_checkpoints_keep_the_keys_of_earlier_releases(
    family, prefixes, blocks, monkeypatch
):
    checkpoints = []
    monkeypatch.setattr(RunFolder, "save_checkpoint", lambda _, state: checkpoints.append(state))
    run = annot.train(blocks, epochs=1, **tiny.untrained(family, monkeypatch))
    engine, position = checkpoints[0]["engine"], checkpoints[0]["position"]
    assert set(engine) == {"model", "optimizer", "average", "scaler", "steps"}
    assert set(position) == {
        *("seconds", "training_seconds", "validation_seconds", "last_validation", "best"),
        *("best_epoch", "stale", "view_bytes", "losses", "history"),
        *("preparing_seconds", "prepared_views"),
    }
    assert {key.partition(".")[0] for key in engine["model"]} == prefixes
    if family not in tiny.TRANSFORMERS:
        assert load_file(run.path / "model/model.safetensors").keys() == engine["model"].keys()


def test_a_backbone_is_refused_where_it_would_have_no_effect(blocks, tiny_detr):
    with pytest.raises(
        annot.UsageError, match="goes with --model dinov2, fasterrcnn, largest-object"
    ):
        annot.train(blocks, model=tiny_detr, backbone="resnet18")
