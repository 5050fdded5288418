import os
import re
import signal
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import annot
from annot import Annotation, Box, Dataset
from annot.viewer import database
from tests.support import PROGRAM, cli_json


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
    assert first.keypoints.keypoints[0].points == [[0.55, 0.2]]
    assert Path(first.filepath).is_relative_to(database.home())


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_the_app_shows_the_samples_in_a_browser(fiftyone, page, small, predictions, tmp_path):
    import psutil

    annot.write(small, "truth", "voc")
    annot.write(predictions, "predictions", "coco")
    env = {k: v for k, v in os.environ.items() if not k.startswith("FIFTYONE_")}
    env |= {"ANNOT_HOME": str(tmp_path / "home"), "HOME": str(tmp_path)}
    command = [*PROGRAM, "view", "truth", "predictions"]
    with subprocess.Popen(
        command,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        encoding="utf-8",
        # A shell starts its background jobs, and so their children, with Ctrl-C ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as app:
        try:
            url = next(match[0] for line in app.stdout if (match := re.search(r"http://\S+", line)))
            sockets = [
                c
                for child in psutil.Process(app.pid).children(True)
                for c in child.net_connections()
            ]
            listening = [each.laddr for each in sockets if each.status == "LISTEN"]
            assert {address.ip for address in listening} == {"127.0.0.1"}
            hosts = set()
            page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
            page.goto(url)
            page.get_by_text("3 samples").first.wait_for(timeout=90_000)
            page.locator("[data-cy=fo-grid] canvas").nth(2).wait_for()
            assert not any("segment" in host or "analytics" in host for host in filter(None, hosts))
            page.get_by_text("Dismiss").click()  # an advertisement that covers the page at first
            page.get_by_text("Unsaved view").first.click()
            page.get_by_text("background", exact=True).click()
            page.get_by_text(re.compile(r"^1 (sample|of 3)")).first.wait_for()
        finally:
            app.send_signal(signal.SIGINT)
            try:
                app.wait(60)
            finally:
                app.kill()  # leaving the block would wait for it without a limit
    assert app.returncode == 0
    assert not any(listens(address.port) for address in listening)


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


def test_findings_have_saved_views(fiftyone, small):
    dataset = annot.view(small.with_annotations(x2=[80, 150, 100]), app=False).dataset
    assert dataset.load_saved_view("check: zero-area").values("image") == ["c.jpg"]


@pytest.mark.skipif(database.fiftyone_has_mongod(), reason="FiftyOne has a database of its own")
def test_the_database_lasts_as_long_as_its_last_user(fiftyone, tmp_path):
    script = (
        "from annot.viewer import database; print(database._own_database(), flush=True); input()"
    )
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    users = []
    for _ in range(2):  # at the same moment
        env = {**os.environ, "ANNOT_HOME": str(tmp_path)}
        users.append(subprocess.Popen([sys.executable, "-c", script], env=env, **options))
    (address,), alive = {user.stdout.readline().strip() for user in users}, []
    for user in users:
        user.communicate("\n", timeout=90)
        alive.append(listens(urlsplit(address).port))
    assert alive == [True, False]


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
