"""Publishing, against a stand-in for the Hub on loopback."""

import json
import os
import subprocess
import sys
from pathlib import Path

import datasets
import pytest
import transformers

import annot
from annot import Annotation, Box
from tests.support import cli, cli_json, one_image, process, text


def test_a_model_goes_up_privately_with_its_card_and_nothing_else(hub, run, tmp_path):
    result = cli_json("publish", run.path, "owner/model")
    assert (hub, result["private"]) == ({"owner/model": True}, True)
    assert result["files"] == [
        "README.md",
        "config.json",
        "detector.json",
        "metrics.json",
        "model.safetensors",
        "preprocessor_config.json",
    ]
    assert f"{run.metrics['AP50']:.3f}" in text("hub/owner/model/README.md")
    assert not any(
        str(tmp_path.parent).encode() in file.read_bytes() for file in Path("hub").rglob("*.*")
    )
    assert transformers.pipeline(
        "object-detection", model="hub/owner/model"
    ).model.config.id2label == {0: "red", 1: "blue"}


def test_a_dataset_loads_and_a_second_upload_leaves_no_stale_shard(hub, small, tmp_path):
    annot.publish(small, "owner/data")
    assert datasets.load_dataset(
        "./hub/owner/data", cache_dir=str(tmp_path / "cache")
    ).num_rows == {"train": 2, "validation": 1}
    with pytest.raises(annot.OutputError, match="--force"):
        annot.publish(small, "owner/data")
    annot.publish(
        one_image(Annotation("<b>|[x](y)", Box(1, 2, 3, 4)), split="train"),
        "owner/data",
        force=True,
    )
    assert [file.name for file in Path("hub/owner/data/data").iterdir()] == [
        "train-00000-of-00001.parquet"
    ]
    assert "<b>" not in text("hub/owner/data/README.md")


def test_nothing_reaches_a_public_repository_unless_asked(hub, run):
    hub["owner/open"] = False
    assert "is public" in cli("publish", run.path, "owner/open", "--force", status=1).stderr
    assert not Path("hub").exists()
    annot.publish(run, "owner/new", public=True)
    assert hub["owner/new"] is False


def test_a_space_runs_from_its_own_files(hub, run):
    annot.publish(run, "owner/demo", space=True)
    assert "transformers" in text("hub/owner/demo/requirements.txt")
    script = (
        "import gradio, runpy, sys; gradio.Blocks.launch = lambda page: print(page.title); "
        "runpy.run_path('app.py'); print(sys.modules['annot.trainers'].__file__)"
    )
    title, source = subprocess.check_output(
        [sys.executable, "-c", script], cwd="hub/owner/demo", encoding="utf-8"
    ).split()
    assert (title, Path(source).is_relative_to(Path("hub").resolve())) == ("annot", True)


@pytest.mark.parametrize("family", ["dinov2", "detr"])
def test_a_published_model_predicts_by_its_name(family, hub, blocks, monkeypatch):
    from huggingface_hub import constants

    from tests import tiny

    run = annot.train(blocks, epochs=2, **tiny.untrained(family, monkeypatch))
    annot.publish(run, "owner/model")
    annot.write(blocks, "data", "annot")
    env = {**os.environ, "HF_ENDPOINT": constants.ENDPOINT, "HF_HOME": "home", "HF_TOKEN": ""}
    result = process("predict", "owner/model", "data", "-o", "found", "--json", env=env)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["threshold"] == run.threshold
    assert annot.read("found").scores == pytest.approx(annot.predict(run, blocks).scores)
