import os
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import annot
from annot.labelling import choosing, coverage, usefulness
from annot.schema.authors import without_labels
from annot.trainers.embeddings.embedder import Embedder
from tests.scenes import kinds, scenes
from tests.support import cli, cli_json, codes, load, process, put


def test_a_cold_start_covers_every_kind_with_real_weights(dinov2):
    scenes("photos", sea=24, grass=4, sand=3)
    picks = annot.pick("photos", count=6)
    assert set(kinds(picks.paths)) == {"sea", "grass", "sand"}
    assert kinds(picks.paths)[0] == "sea"
    assert sum(1 if why == "one of a kind" else int(why.split()[2]) for why in picks.reasons) == 31


@pytest.mark.parametrize("strategy", ["useful", "random"])
def test_copies_are_never_picked_twice(embedder, strategy):
    scenes("photos", sea=2, grass=2)
    shutil.copy("photos/sea0.png", "photos/sea7.png")
    Image.open("photos/grass1.png").resize((200, 200)).save("photos/grass7.jpg", quality=92)
    picks = annot.pick("photos", count=6, embedder=embedder, strategy=strategy)
    assert Counter(kinds(picks.paths)) == {"sea": 2, "grass": 2}
    assert {"sea1.png", "grass0.png"} < set(picks.paths)
    assert codes(picks.images) == {"copies-skipped": 2}


def test_the_same_seed_gives_the_same_picks(embedder):
    scenes("photos", sea=12)
    first, again, other = (
        annot.pick("photos", count=4, embedder=embedder, strategy="random", seed=seed).paths
        for seed in (1, 1, 2)
    )
    assert first == again != other


def test_labelled_images_are_left_out_under_any_name(embedder, caplog):
    truth = scenes("photos", sea=3, grass=3)
    annot.write(truth[:2].with_images(path=["x.png", "y.png"]), "labels", "voc")
    annot.write(
        truth[2:3].with_images(labelled=[True]).select_classes(np.zeros(2, bool)),
        "empty",
        "coco",
        images="none",
    )
    picks = annot.pick("photos", labels=["labels", "empty"], embedder=embedder)
    assert sorted(picks.paths) == ["grass0.png", "grass1.png", "grass2.png"]
    assert "too few labels" in caplog.text


def test_a_pool_may_hold_its_own_labels(embedder):
    truth = scenes("photos", sea=2, grass=2)
    annot.write(without_labels(truth, np.array([False, True, True, False])), "pool", "labelme")
    assert sorted(annot.pick("pool", embedder=embedder).paths) == ["grass0.png", "sea1.png"]
    with pytest.raises(annot.DataError, match="labelled already"):
        annot.pick(truth, embedder=embedder)


def test_like_finds_more_of_one_kind_but_not_the_example(embedder):
    scenes("photos", sea=8, grass=8, sand=4)
    shutil.copy("photos/sand0.png", "example.png")
    picks = annot.pick("photos", like="example.png", count=3, embedder=embedder)
    assert sorted(picks.paths) == ["sand1.png", "sand2.png", "sand3.png"]
    assert all(why.startswith("like example.png (") for why in picks.reasons)
    with pytest.raises(annot.DataError, match=r"nothing\.png is not an image"):
        annot.pick("photos", like="nothing.png", embedder=embedder)


@pytest.mark.parametrize("whole_pool", [600, 10])
def test_a_run_prefers_its_rare_class_and_fills_in_boxes(
    trained, embedder, whole_pool, monkeypatch
):
    monkeypatch.setattr(choosing, "_WHOLE_POOL", whole_pool)
    monkeypatch.setattr(choosing, "_MIN_SHORTLIST", 20)
    truth = scenes("photos", sea=20, grass=20, sand=4)
    picks = annot.pick("photos", model=trained, count=3, embedder=embedder)
    assert kinds(picks.paths)[0] == "sand"
    assert picks.reasons[0].startswith("rare: stone")
    assert picks.images.has("score").all()
    picked = truth.where(lambda sample: sample.path in picks.paths)
    assert annot.evaluate(picked, picks.images).metrics["AP50"] > 0.6


def test_labels_alone_get_a_model(embedder, monkeypatch):
    monkeypatch.setattr("annot.labelling.quick_training.TRAINING_MINUTES", 0.02)
    truth = scenes("photos", sea=9)
    picks = annot.pick("photos", labels=truth[:6], count=2, embedder=embedder, threshold=0)
    assert (picks.candidates, set(picks.images.labels.to_pylist())) == (3, {"buoy"})


def test_a_doubted_object_and_a_rare_class_are_worth_more():
    def worth(label, score):
        box = annot.Annotation(label, annot.Box(0, 0, 5, 5), score=score)
        found = annot.Dataset.from_samples([annot.Sample("a.jpg", 9, 9, [box])], ["few", "many"])
        return usefulness.worth(usefulness.expected_examples(found, 0.3), np.array([2, 50]))[0]

    assert worth("few", 0.9) > 5 * worth("many", 0.9)
    assert worth("many", 0.35) > worth("many", 0.9) > worth("many", 0.15) > worth("many", 0.05) == 0


def test_covering_goes_on_to_further_samples(monkeypatch):
    monkeypatch.setattr(coverage, "_SAMPLE_SIZE", 8)
    rng, rows = np.random.default_rng(0), np.arange(100)
    images = coverage.directions(rng.normal(size=(100, 5)).astype(np.float16), rows)
    chosen = coverage.covering(images, rows, rows[:0], 4, rng, lambda row: row % 25 == 0)
    assert sorted(chosen) == [0, 25, 50, 75]


def test_the_command_writes_tasks_reasons_and_a_grid(embedder):
    scenes("photos", sea=3, grass=3)
    put("photos/broken.jpg", Path("photos/sea0.png").read_bytes()[:200])
    arguments = "pick", "photos", "--count", 2, "-o", "tasks", "--embedder", embedder
    result = cli(*arguments, "--class", "buoy", "--class", "ball", "--to", "prodigy")
    assert "stands for 3 images" in result.stdout
    assert "broken.jpg" in result.stderr
    assert Path("tasks/classes.txt").read_text(encoding="utf-8").split() == ["buoy", "ball"]
    assert Image.open("tasks/picks.png").width > 800
    assert "--force" in cli(*arguments, status=1).stderr
    document = cli_json(*arguments, "--force")
    assert (document["candidates"], document["picks"]) == (6, load("tasks/picks.json")["picks"])


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (("--to", "yolo"), 2, "cannot tell tasks from labels"),
        (("--count", 0), 2, "count must be from 1 to 5,000"),
        (("--labels", "nowhere"), 1, "nowhere does not exist"),
    ],
)
def test_wrong_calls_are_refused_and_write_nothing(arguments, status, message):
    scenes("photos", sea=2)
    assert message in cli("pick", "photos", "-o", "tasks", *arguments, status=status).stderr
    assert os.listdir() == ["photos"]


def test_embeddings_are_computed_once_and_follow_the_file(embedder, monkeypatch):
    files = scenes("photos", sea=2, grass=1).images["file"].to_pylist()
    found, first = Embedder(embedder).images([*files, None, files[0]])
    assert found.tolist() == [True, True, True, False, True]
    assert np.array_equal(first[0], first[4])

    os.rename("photos", "moved")
    files = [file.replace("photos", "moved") for file in files]
    shutil.copyfile(files[2], files[1])
    decoded = []
    monkeypatch.setattr(
        "annot.trainers.embeddings.embedder.load_upright",
        lambda file, _: decoded.append(file) or Image.open(file),
    )
    second = Embedder(embedder).images(files)[1]
    assert decoded == [files[1]]
    assert np.array_equal(second[0], first[0])
    assert np.allclose(second[1], first[2], atol=0.01)


def test_a_damaged_cache_entry_is_computed_again(embedder, monkeypatch):
    monkeypatch.setenv("ANNOT_CACHE", "cache")
    files = scenes("photos", sea=2).images["file"].to_pylist()
    first = Embedder(embedder).images(files)[1]
    (entry,) = Path("cache/features").iterdir()
    entry.write_bytes(entry.read_bytes()[:-9])
    assert np.array_equal(Embedder(embedder).images(files)[1], first)
    assert annot.cache(clear=True).bytes_cleared > 0


def test_the_program_ends_without_noise(embedder):
    scenes("photos", sea=3)
    assert process("pick", "photos", "-o", "tasks", "--embedder", embedder).stderr == ""
