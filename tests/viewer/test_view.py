import os
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image

import annot
from annot import Annotation, Box, Category, Dataset, Rle, Sample
from annot.schema.rle import rle_from_patch
from annot.viewer import database
from tests.support import cli, cli_json, listens, one_image, picture, wait_until


@pytest.fixture
def predictions(small):
    """Right on a.jpg, two boxes on nothing in b.jpg, and only an unsure one for c.jpg."""
    a, b, c = small
    stray = [Annotation("fox", Box(x, 5, x + 30, 40), score=0.95) for x in (10, 90)]
    sure = [replace(each, score=0.9) for each in a.annotations]
    unsure = [Annotation("fox", Box(1, 1, 9, 9), score=0.1)]
    return Dataset.from_samples(
        replace(s, annotations=o) for s, o in ((a, sure), (b, stray), (c, unsure))
    )


def test_mistakes_come_first_with_a_verdict_on_every_box(fiftyone, small, predictions):
    dataset = annot.view(small, predictions, app=False).dataset
    assert dataset.values(["image", "mistakes"]) == (["b.jpg", "c.jpg", "a.jpg"], [2, 1, 0])
    assert dataset.load_saved_view("missed").values("image") == ["c.jpg"]
    assert dataset.count("below_threshold.detections") == 1
    true, predicted = (
        dataset.last()[field].detections[0] for field in ("ground_truth", "predictions")
    )
    assert (true.verdict, true.iou, true.partner) == ("correct", 1, predicted.id)
    assert true.bounding_box == pytest.approx([0.1, 0.3, 0.3, 0.4])


def test_the_same_data_keeps_its_tags_and_nothing_is_overwritten(fiftyone, small, predictions):
    annot.view(small, name="reviewed", app=False).dataset.tag_samples("seen")
    assert annot.view(small, name="reviewed", app=False).dataset.count_sample_tags()["seen"] == 3
    with pytest.raises(annot.OutputError, match="your edits"):
        annot.view(small, predictions, name="reviewed", app=False)
    fiftyone.Dataset("foreign")
    with pytest.raises(annot.OutputError, match="not made by annot"):
        annot.view(small, name="foreign", app=False)


def test_shapes_show_and_embedded_images_outlive_the_process(fiftyone, small):
    shaped = small.with_annotations(
        polygons=[[[20, 30, 80, 30, 50, 70]], None, None],
        keypoints=[None, [110, 20, 2, 0, 0, 0], None],
    )
    annot.write(shaped, "packed", "hf")
    first = annot.view("packed", app=False).dataset.first()
    assert first.outlines.polylines[0].points == [[[0.1, 0.3], [0.4, 0.3], [0.25, 0.7]]]
    np.testing.assert_equal(first.keypoints.keypoints[0].points, [[0.55, 0.2], [np.nan, np.nan]])
    assert Path(first.filepath).is_relative_to(database.home())


@pytest.mark.skipif(database.fiftyone_has_mongod(), reason="FiftyOne has a database of its own")
def test_without_a_database_the_message_says_how_to_get_one(monkeypatch, tmp_path):
    monkeypatch.delenv(database.URI, raising=False)
    monkeypatch.setenv("FIFTYONE_CONFIG_PATH", "none.json")
    monkeypatch.setenv("ANNOT_HOME", str(tmp_path))
    monkeypatch.setattr(database, "find_mongod", lambda: None)
    with pytest.raises(annot.SetupError, match="conda-forge mongodb"):
        database.connect.__wrapped__()
    monkeypatch.setattr(database, "find_mongod", lambda: sys.executable)
    with pytest.raises(annot.SetupError, match=r"(?s)did not start.*--dbpath"):
        database.connect.__wrapped__()


def test_a_check_view_marks_its_faulty_box(fiftyone, small):
    dataset = annot.view(small.with_annotations(x2=[80, 150, 100]), app=False).dataset
    (sample,) = view = dataset.load_saved_view("check: zero-area")
    (mark,) = sample.faults.detections
    assert (sample.image, mark.label) == ("c.jpg", "box without area: owl")
    assert mark.bounding_box == pytest.approx([0.485, 0.1, 0.03, 0.8])
    view.tag_labels("remove", label_fields="faults")
    assert [each["action"] for each in annot.pull(dataset.name).changes] == ["removed"]


@pytest.mark.skipif(database.fiftyone_has_mongod(), reason="FiftyOne has a database of its own")
def test_the_database_lasts_as_long_as_its_last_user_even_if_that_is_killed(fiftyone, tmp_path):
    script = (
        "from annot.viewer import database; print(database._own_database(), flush=True); input()"
    )
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    users = []
    for _ in range(2):  # at the same moment
        env = {**os.environ, "ANNOT_HOME": str(tmp_path)}
        users.append(subprocess.Popen([sys.executable, "-c", script], env=env, **options))
    (address,) = {user.stdout.readline().strip() for user in users}
    users[0].communicate("\n", timeout=90)
    assert listens(urlsplit(address).port)
    users[1].kill()
    users[1].communicate()
    wait_until(lambda: not listens(urlsplit(address).port))


def test_the_threshold_is_chosen_as_in_eval(fiftyone, small, predictions):
    c = predictions[2]
    faint = replace(c, annotations=[replace(small[2].annotations[0], score=0.1)])
    noise = [Annotation("fox", Box(x, 0, x + 9, 9), score=0.5) for x in range(0, 100, 10)]
    noisy = replace(predictions[1], annotations=noise)
    annot.write(small.with_images(split=None), "truth", "coco")
    model = Dataset.from_samples([predictions[0], noisy, faint]).with_images(split=None)
    annot.write(model, "model", "coco")
    default = annot.view("truth", "model", app=False).dataset
    viewer = annot.view("truth", "model", min_recall=1, app=False)
    assert cli_json("view", "truth", "model", "--min-recall", 1, "--no-app") == viewer.to_dict()
    assert default.name != viewer.dataset.name
    assert [each.count("predictions.detections") for each in (default, viewer.dataset)] == [2, 13]


def test_a_run_serves_as_the_predictions(fiftyone, blocks, run):
    expected = annot.evaluate(blocks, run).counted.sum()
    for given in (run, run.path):
        dataset = annot.view(blocks, given, app=False).dataset
        assert (len(dataset), dataset.count("predictions.detections")) == (4, expected)


def test_each_mistake_has_a_mark_that_says_what_it_is(fiftyone, faulty_labels):
    _, faulty, predictions = faulty_labels
    dataset = annot.view(faulty, predictions, app=False).dataset

    def captions(view, field):
        images, labels = dataset.load_saved_view(view).values(
            ["image", f"{field}.detections.label"]
        )
        return {image: each for image, each in zip(images, labels) if each}

    assert captions("mistakes", "errors") == {
        "0.jpg": ["false alarm: owl 0.95"],
        "1.jpg": ["fox taken for owl 0.95"],
        "2.jpg": ["badly placed: owl 0.95"],
        "3.jpg": ["missed: owl"],
    }
    assert captions("suspects", "fixes") == {
        "0.jpg": ["add owl"],
        "1.jpg": ["relabel fox as owl"],
        "2.jpg": ["move owl to here"],
        "3.jpg": ["remove owl"],
    }
    assert captions("mistakes", "fixes") == captions("suspects", "errors") == {}
    assert (
        "confidence" not in dataset._sample_collection.find_one()["ground_truth"]["detections"][0]
    )
    # In a view that hid some true boxes, the App would save an edit to another box.
    for name in dataset.list_saved_views():
        view = dataset.load_saved_view(name)
        if view.has_field("ground_truth.detections"):
            whole = dataset.select(view.values("id"))
            assert view.count("ground_truth.detections") == whole.count("ground_truth.detections")


def test_false_alarms_come_by_confidence_and_misses_by_size(fiftyone):
    truth = one_image(
        *(Annotation("fox", Box(x, 0, x + w, 20)) for x, w in ((0, 9), (20, 30), (60, 20)))
    )
    found = one_image(
        *(Annotation("fox", Box(50 * s, 50, 50 * s + 5, 90), score=s) for s in (0.6, 0.9, 0.7))
    )
    dataset = annot.view(truth, found, threshold=0.5, app=False).dataset
    alarms, misses = map(dataset.load_saved_view, ("false alarms by confidence", "misses by size"))
    assert alarms.values("errors.confidence") == [0.9, 0.7, 0.6]
    assert misses.values("errors.area") == [600, 400, 180]


@pytest.mark.parametrize("options", [{}, {"min_score": 0.01}, {"include_training": True}])
def test_the_fixes_are_those_of_audit(fiftyone, faulty_labels, options):
    splits = ["train", "val", "test", "val", *["train", "val", "test"] * 9][:30]
    _, faulty, predictions = (each.with_images(split=splits) for each in faulty_labels)
    # As in a run, the predictions say that test is the split to be scored.
    if "include_training" not in options:
        predictions = predictions.select_split("val,test")
        manifest = predictions.manifest.after("predict", scored_on="test", model_threshold=0.5)
        predictions = predictions.with_manifest(manifest)
    suspects = annot.audit(faulty, predictions, **options).to_dict()["suspects"]
    dataset = annot.view(faulty, predictions, app=False, **options).dataset
    shown = [
        (sample.image, fix.fault, round(fix.confidence, 4))
        for sample in dataset.load_saved_view("suspects")
        for fix in sample.fixes.detections
    ]
    assert shown == [(each["image"], each["fault"], each["score"]) for each in suspects]
    assert len(shown) >= 3
    if "include_training" not in options:
        on_test = annot.evaluate(faulty, predictions).errors
        assert dataset.match_tags("test").sum("mistakes") == sum(on_test.values()) == 1


def test_masks_skeletons_and_crowds_show_as_such(fiftyone):
    patch = np.tri(40, 60, dtype=bool)
    objects = [
        Annotation(
            "fox",
            Box(20, 30, 80, 70),
            rle=Rle(**rle_from_patch(patch, 20, 30, (200, 100))),
            crowd=True,
        ),
        Annotation("owl", Box(100, 10, 150, 90), keypoints=[110, 20, 2, 0, 0, 0, 120, 50, 1]),
    ]
    classes = [
        Category("fox", keypoint_names=["nose", "tail"], skeleton=[[1, 2]]),
        Category("owl", keypoint_names=["beak", "wing", "claw"], skeleton=[[1, 3]]),
    ]
    data = Dataset.from_samples(one_image(*objects), classes)
    dataset = annot.view(data, app=False).dataset
    sample, skeleton = dataset.first(), dataset.skeletons["keypoints"]
    assert np.array_equal(sample.ground_truth.detections[0].mask, patch)
    assert [each.label for each in sample.crowds.detections] == ["crowd: fox"]
    points = sample.keypoints.keypoints[0].points
    assert [[skeleton.labels[at], points[at]] for at in skeleton.edges[1]] == [
        ["beak", [0.55, 0.2]],
        ["claw", [0.6, 0.5]],
    ]
    assert list(annot.pull(dataset.name).dataset) == list(data)


def test_images_that_a_browser_cannot_show_get_upright_copies(fiftyone):
    files = [picture("a.tif"), picture("b.webp", (100, 200), orientation=6), picture("c.png")]
    Image.fromarray(np.tri(100, 200, dtype=np.uint16) * 4000).save("d.png")
    files.append(Path("d.png").resolve())
    data = Dataset.from_samples(Sample(file.name, 200, 100, file=file) for file in files)
    dataset = annot.view(data, app=False).dataset
    shown = [Image.open(file) for file in dataset.values("filepath")]
    assert [each.format for each in shown] == ["JPEG", "JPEG", "PNG", "JPEG"]
    assert {(each.size, each.getexif().get(274)) for each in shown} == {((200, 100), None)}
    assert shown[3].convert("L").getextrema()[1] > 200
    assert [each.file for each in annot.pull(dataset.name).dataset] == [each.file for each in data]


def test_a_port_that_cannot_be_had_is_refused_before_any_work():
    assert "65535" in cli("view", "absent", "--port", 70000, status=2).stderr
    with socket.create_server(("127.0.0.1", 0)) as busy:
        printed = cli("view", "absent", "--port", busy.getsockname()[1], status=1).stderr
    assert "cannot be used" in printed


def test_a_fix_says_that_it_would_add_a_box_over_a_label(fiftyone, faulty_labels):
    right, _, found = faulty_labels
    part = Annotation("owl", Box(110, 20, 125, 40), score=0.95)
    found = found.map(
        lambda s: replace(s, annotations=[*s.annotations, part]) if s.path == "5.jpg" else s
    )
    dataset = annot.view(right, found, app=False).dataset
    assert dataset.values("fixes.detections.label", unwind=True) == ["add owl, over a labelled owl"]
