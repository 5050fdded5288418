import shutil
from pathlib import Path

import numpy as np
import pytest

import annot
from annot.labelling import rounds
from tests.labelling.tools import ACCEPT
from tests.scenes import scenes
from tests.support import boxes, cli, cli_json, load, process


def answers_to(last, truth):
    return truth.where(lambda sample: sample.path in last.picks.paths)


def val_of(result):
    return sorted(each.path for each in result.labels.select_split("val"))


def test_rounds_keep_val_say_what_they_gained_and_end(embedder):
    truth = scenes("photos", sea=8, grass=8, sand=8)
    first = annot.round("photos", count=10, to="prodigy", embedder=embedder)
    assert (first.run, len(first.labels), len(first.picks)) == (None, 0, 10)
    annot.write(answers_to(first, truth), "one", "labelstudio", images="none")
    second = annot.round("photos", "one/default.json", epochs=1, image_size=112)
    assert (second.gain, len(val_of(second)), second.picks.report.format) == (None, 2, "prodigy")

    third = annot.round("photos", answers_to(second, truth), epochs=25, batch_size=6)
    assert val_of(third) == val_of(second)
    assert third.run.images == {"train": 18, "val": 2}
    assert third.run.model == str(Path("rounds/2/run/model"))
    ap = [each.ap for each in third.history]
    assert third.gain.change == pytest.approx(ap[2] - ap[1], abs=1e-6)
    assert third.gain.change > 0.3 > third.gain.new_recall

    annot.write(answers_to(third, truth), "three", "voc")
    printed = cli("round", "photos", "three", "--epochs", 1).stdout
    assert "24 images labelled (4 new)" in printed
    assert "the last model found" in printed
    assert "No image is left" in printed
    assert boxes(annot.read("rounds/4/labels")) == boxes(truth)


@pytest.mark.parametrize("tool", ACCEPT)
def test_a_round_takes_only_accepted_boxes_from_each_tool(tool, trained, embedder):
    truth = scenes("photos", sea=6, grass=6)
    options = {
        "to": tool,
        "count": 3,
        "embedder": embedder,
        "model": trained,
        "epochs": 3,
        "batch_size": 4,
        "image_size": 112,
    }
    first = annot.round("photos", truth[::2], **options)
    assert np.diff(first.picks.images.offsets).all()
    chosen = first.picks.paths[:2]
    export = ACCEPT[tool]("rounds/1/tasks", chosen, "export")
    second = annot.round("photos", *([] if tool == "labelme" else [export]), epochs=1)

    new = second.labels.where(lambda sample: sample.path in first.picks.paths)
    assert boxes(new, 1) == boxes(first.picks.images[:2], 1)
    assert not second.labels.has("score").any()
    assert all(Path(each.file).parent.name == "photos" for each in second.labels)
    assert not set(first.picks.paths) & set(second.picks.paths)


def test_without_new_answers_nothing_is_made(embedder):
    truth = scenes("photos", sea=6)
    document = cli_json("round", "photos", "--count", 2, "--embedder", embedder)
    assert (document["number"], len(document["picks"])) == (1, 2)
    assert "no new answers since round 1" in cli("round", "photos", status=1).stderr
    assert not list(Path("rounds").glob("2/*"))

    assert annot.round("photos", truth[:2]).run is None
    with pytest.raises(annot.DataError, match="no new answers"):
        annot.round("photos", truth[:2])
    moved = truth[:1].with_boxes([[1, 1, 20, 20]], "xyxy")
    assert annot.round("photos", moved).labels[0].annotations[0].box.xyxy == (1, 1, 20, 20)


def test_an_interrupted_round_is_done_again(embedder, monkeypatch):
    truth = scenes("photos", sea=8)

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(rounds, "save_round", interrupt)
        annot.round("photos", truth[:5], epochs=1, embedder=embedder)
    result = annot.round("photos", truth[:6], epochs=1, embedder=embedder)
    assert (result.path.name, load("rounds/1/round.json")["images"]) == ("1", 6)


def test_a_project_can_be_moved_and_its_pool_can_grow(embedder, monkeypatch):
    truth = scenes("project/photos", sea=8, grass=2)
    annot.write(truth[5:7], "later", "coco", images="none")
    for name in ("grass0.png", "grass1.png"):
        shutil.move(f"project/photos/{name}", name)
    first = annot.round(
        "project/photos", truth[:5], out="project/rounds", epochs=1, embedder=embedder
    )
    shutil.move("project", "moved")
    for name in ("grass0.png", "grass1.png"):
        shutil.move(name, f"moved/photos/{name}")
    monkeypatch.chdir("moved")
    second = annot.round("photos", "../later", epochs=1)
    assert (len(second.labels), val_of(second)) == (7, val_of(first))
    assert sorted(second.picks.paths) == ["grass0.png", "grass1.png"]


def test_labels_from_a_zip_keep_their_images_in_later_rounds(embedder):
    truth = scenes("photos", sea=4)
    annot.write(scenes("old", grass=5), "earlier", "voc")
    shutil.make_archive("earlier", "zip", "earlier")
    flags = "--epochs", 1, "--batch-size", 2, "--count", 1
    assert process("round", "photos", "earlier.zip", "--embedder", embedder, *flags).returncode == 0
    second = annot.round("photos", truth[:2], epochs=1, batch_size=2)
    assert second.run.images == {"train": 6, "val": 1}


def test_rounds_inside_the_pool_or_with_a_gap_are_refused(embedder):
    truth = scenes("photos", sea=6)
    with pytest.raises(annot.UsageError, match="lies in the pool"):
        annot.round("photos", out="photos/rounds")
    annot.round("photos", count=1, embedder=embedder)
    annot.round("photos", truth[:1])
    shutil.rmtree("rounds/1")
    with pytest.raises(annot.DataError, match="lacks round 1"):
        annot.round("photos")
