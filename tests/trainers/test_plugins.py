"""A family of models from another package, with a metric of its own."""

import csv
import sys

import pytest

import annot
from annot import runs
from annot.trainers.models import registry
from tests.support import REPOSITORY, cli, load, put, text

PLUGIN = '''
from typing import NamedTuple

import torch
from torch import nn

from annot.trainers.models.base import Detections, Detector

WHOLE_IMAGE = torch.tensor([[0.0, 0, 1, 1]])
SCRIPTED = iter([0.2, 0.9, 0.4])


class Outputs(NamedTuple):
    logits: torch.Tensor


class Network(nn.Linear):
    def forward(self, images):
        return Outputs(super().forward(images.mean(dim=(2, 3))).float())


class ColourDetector(Detector):
    """Says from an image's mean colour which class it shows."""

    selection_metrics = ("scripted",)

    def __init__(self, info, *, pretrained=False):
        super().__init__(info)
        self.network = Network(3, len(info.classes))

    def postprocess(self, outputs, size_wh):
        scores, labels = outputs.logits.sigmoid().max(dim=1, keepdim=True)
        return [Detections(WHOLE_IMAGE, *each) for each in zip(labels, scores)]

    def loss(self, images, targets):
        logits = self.network(images).logits
        counts = torch.stack([each.labels.bincount(minlength=logits.shape[1]) for each in targets])
        return nn.functional.binary_cross_entropy_with_logits(logits, counts.clamp(max=1).float())

    def own_metrics(self, detections, targets):
        return {"scripted": next(SCRIPTED, 0.75)}

    def backbone(self):
        return None

    def head_parameters(self):
        return list(self.network.parameters())
'''
ENTRY_POINTS = """[annot.models]
colour = colour_plugin:ColourDetector
broken = colour_plugin:Missing
"""


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    put("site/colour_plugin.py", PLUGIN)
    put("site/colour_plugin-1.dist-info/METADATA", "Name: colour-plugin\nVersion: 1\n")
    put("site/colour_plugin-1.dist-info/entry_points.txt", ENTRY_POINTS)
    monkeypatch.syspath_prepend(tmp_path / "site")
    registry._plugins.cache_clear()
    yield
    registry._plugins.cache_clear()
    sys.modules.pop("colour_plugin", None)


def test_a_plugin_model_trains_saves_loads_and_predicts(plugin, blocks):
    run = annot.train(blocks, model="colour", epochs=3)
    assert load("run/model/detector.json")["family"] == "colour"
    predictions = annot.predict(run, blocks, split="val", threshold=0)
    assert predictions[0].annotations[0].box.xyxy == (0, 0, 160, 96)
    assert predictions.scores == pytest.approx(runs.load_run_predictions(run).scores)
    assert annot.train(blocks, "second", model=run, epochs=1).finished


def test_its_own_metric_selects_the_epoch_and_is_shown(plugin, blocks, hub):
    annot.write(blocks, "data", "coco")
    result = cli("train", "data", "--model", "colour", "--epochs", 3)
    run = runs.open_run("run")
    assert (run.best_epoch, run.learned) == (2, True)
    history = csv.DictReader(text("run/metrics.csv").splitlines())
    assert [row["scripted"] for row in history] == ["0.2", "0.9", "0.4"]
    assert "val scripted 0.900  AP " in result.stderr
    assert "scripted 0.750  AP " in result.stdout
    annot.publish(run, "owner/model")
    assert "| split | scripted | AP | AP50 |" in text("hub/owner/model/README.md")


def test_a_plugin_that_is_broken_or_gone_is_named(plugin, blocks):
    with pytest.raises(annot.SetupError, match="plugin model broken does not load"):
        annot.train(blocks, model="broken")
    run = annot.train(blocks, model="colour", epochs=1)
    put("run/model/detector.json", load("run/model/detector.json") | {"family": "gone"})
    with pytest.raises(annot.SetupError, match="family 'gone'"):
        annot.predict(run, blocks)


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_run_implies_its_own_metrics(version):
    run = runs.open_run(REPOSITORY / f"tests/fixtures/run-{version}")
    assert runs.headline_metrics(run.metrics) == ["AP", "AP50"]
    run.split_metrics["val"] |= {"AP50": 0.0, "AP_uncapped": 0.5}
    assert not run.learned
    run.split_metrics["val"] |= {"accuracy": 0.9, "IoU": 0.0}
    assert runs.headline_metrics(run.split_metrics["val"]) == ["accuracy", "IoU", "AP", "AP50"]
    assert run.learned
