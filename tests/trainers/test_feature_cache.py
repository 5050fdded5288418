"""Features are computed once, whichever command, run or fold needs them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from safetensors.torch import load_file

import annot
from annot.feature_cache import FeatureCache
from annot.trainers.models.dense.features import FeatureExtractor
from tests import tiny
from tests.support import cli, cli_json, put


@pytest.fixture
def dense(monkeypatch):
    monkeypatch.setenv("ANNOT_CACHE", "cache")
    return tiny.untrained("dinov2", monkeypatch) | {"device": "cpu", "epochs": 2}


@pytest.fixture
def computed(monkeypatch):
    """A function that gives the number of images through the backbone since its last call."""
    images, compute = [], FeatureExtractor._compute

    def counting(self, pixels):
        images.extend(pixels)
        return compute(self, pixels)

    def count():
        number = len(images)
        images.clear()
        return number

    monkeypatch.setattr(FeatureExtractor, "_compute", counting)
    return count


def same_weights(*runs):
    first, second = (load_file(f"{each}/model/model.safetensors") for each in runs)
    return all(first[name].equal(second[name]) for name in first)


def test_other_runs_and_commands_reuse_them_under_any_file_name(blocks, dense, computed):
    settings = dense | {"epochs": 50, "batch_size": 6}
    annot.train(blocks, "first", **settings)
    assert computed() == annot.cache().entries > len(tiny.SCENES)
    annot.write(blocks.select_images(range(len(blocks) - 1, -1, -1)), "elsewhere", "yolo")
    annot.train("elsewhere", "second", **settings)
    annot.predict("first", shutil.copy(blocks[0].file, "renamed.png"))
    assert computed() == 0


def test_folds_share_them(blocks, dense, computed):
    annot.train(blocks, **dense)
    computed()
    annot.cross_validate(blocks, 2, **dense)
    assert computed() == 0


@pytest.mark.parametrize("change", ["size", "precision", "weights", "pixels"])
def test_what_would_give_other_features_has_its_own_entries(blocks, dense, computed, change):
    annot.train(blocks, "first", **dense, precision="fp32")
    computed()
    settings = dense | {"precision": "bf16" if change == "precision" else "fp32"}
    if change == "size":
        settings["image_size"] = 140
    if change == "weights":
        model = tiny.tf.Dinov2Model.from_pretrained("start")
        model.layernorm.bias.data[0] += 1
        model.save_pretrained("start")
    if change == "pixels":
        blocks = tiny.blocks(".")
        for sample in blocks:
            image = sample.image
            image.putpixel((5, 5), (0, 0, 0))
            image.save(sample.file)
    annot.train(blocks, "second", **settings)
    assert computed() == len(tiny.SCENES)


def test_predicting_adds_no_images_to_it(blocks, dense):
    run = annot.train(blocks, **dense)
    annot.cache(clear=True)
    annot.predict(run, blocks)
    assert annot.cache().entries == 0


@pytest.mark.parametrize("damage", ["cut short", "empty", "no room", "not a folder"])
def test_a_run_is_the_same_whatever_happened_to_the_cache(blocks, dense, damage, monkeypatch):
    annot.train(blocks, "first", **dense)
    for file in Path("cache/features").iterdir():
        os.truncate(file, 0 if damage == "empty" else 1000)
    if damage == "no room":
        monkeypatch.setenv("ANNOT_CACHE_GB", "0")
    if damage == "not a folder":
        monkeypatch.setenv("ANNOT_CACHE", str(put("a-file", "")))
    annot.train(blocks, "second", **dense)
    assert same_weights("first", "second")


def test_the_entries_used_longest_ago_go_first(monkeypatch):
    monkeypatch.setenv("ANNOT_CACHE", "cache")
    monkeypatch.setenv("ANNOT_CACHE_GB", "3e-6")
    cache, keys = FeatureCache(), [letter * 32 for letter in "abcd"]
    for age, key in enumerate(keys[:3]):
        cache.add(key, bytes(1000))
        os.utime(cache.find(key), (age, age))
    cache.find(keys[0])
    cache.add(keys[3], bytes(1000))
    assert [bool(cache.find(key)) for key in keys] == [True, False, True, True]
    cache.add("e" * 32, bytes(3001))
    assert (cache.find("e" * 32), annot.cache().entries) == (None, 3)


WRITER = """
from annot.feature_cache import FeatureCache
cache = FeatureCache()
for turn in range(10**9):
    cache.add(f"{turn % 300:032x}", bytes([turn % 300 % 256]) * 50_000)
    if turn == 600:
        print(flush=True)
"""


def test_processes_that_share_it_and_are_killed_leave_whole_entries(monkeypatch):
    monkeypatch.setenv("ANNOT_CACHE", "cache")
    monkeypatch.setenv("ANNOT_CACHE_GB", "0.01")
    command = [sys.executable, "-c", WRITER]
    writers = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
    assert [writer.stdout.readline() for writer in writers] == [b"\n", b"\n"]
    for writer in writers:
        writer.kill()
        writer.communicate()
    found = {turn: FeatureCache().find(f"{turn:032x}") for turn in range(300)}
    assert all(f.read_bytes() == bytes([turn % 256]) * 50_000 for turn, f in found.items() if f)
    assert 0.9e7 < annot.cache().bytes < 1.05e7


def test_the_command_shows_it_and_clears_nothing_else(blocks, dense, monkeypatch):
    assert cli_json("cache")["entries"] == 0
    assert not Path("cache").exists()
    annot.train(blocks, **dense)
    put("cache/features/.partial-01234567-" + "a" * 28 + ".safetensors", "left by a kill")
    put("cache/features/model.safetensors", "mine")
    usage = cli_json("cache")
    assert (usage["entries"], usage["max_bytes"]) == (5, 10**10)
    assert cli_json("cache", "--clear")["bytes_cleared"] == usage["bytes"]
    assert os.listdir("cache/features") == ["model.safetensors"]
    assert "0 images" in cli("cache").stdout
    monkeypatch.setenv("ANNOT_CACHE_GB", "lots")
    assert "ANNOT_CACHE_GB" in cli("cache", status=2).stderr
