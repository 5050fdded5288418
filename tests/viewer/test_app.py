"""The real App, in a browser, from `annot view` to `annot pull`."""

import os
import re
import signal
import subprocess
from urllib.parse import urlsplit

import psutil
import pytest

import annot
from annot.runtime.ports import free_port
from tests.support import PROGRAM, boxes, listens, process, wait_until

# A point of each faulty image, in its pixels, where a person would click to accept its fix. For the
# box that is to be moved, that is where it is now.
CLICKS = {"0.jpg": (125, 50), "1.jpg": (125, 50), "2.jpg": (165, 50), "3.jpg": (175, 50)}


class App:
    def __init__(self, page):
        self.page = page
        self.modal = self.part("modal")

    def part(self, name, within=None):
        return (within or self.page).locator(f"[data-cy={name}]")

    def choose_view(self, name, count):
        self.part("saved-views-selection").click()
        self.page.get_by_text(name, exact=True).last.click()
        self.part("entry-counts").get_by_text(count).first.wait_for()

    def open_image(self, index):
        self.part("looker").nth(index).click()
        return self.shown_image()

    def shown_image(self):
        self.modal.locator("canvas[canvas-loaded=true]").wait_for()
        return re.search(r"(\d+\.jpg)\s+image\b", self.modal.inner_text())[1]

    def close_image(self):
        self.page.mouse.click(10, 500)
        self.modal.wait_for(state="hidden")

    def on_screen(self, x, y):
        """The images are 200 by 100, and fill the canvas from side to side."""
        canvas = self.part("sample-canvas").bounding_box()
        scale = canvas["width"] / 200
        return canvas["x"] + x * scale, canvas["y"] + canvas["height"] / 2 + (y - 50) * scale

    def click(self, x, y):
        self.page.mouse.move(*self.on_screen(x, y), steps=3)
        self.page.mouse.down()
        self.page.mouse.up()

    def tag(self, name, within=None):
        """On the tab that the tag button opens with."""
        self.part("action-tag-sample-labels", within).click()
        self.page.get_by_placeholder(re.compile("tag selected")).fill(name)
        self.page.keyboard.press("Enter")
        with self.page.expect_response(re.compile("/tag$")):
            self.page.get_by_text("Apply").click()


@pytest.fixture
def env(fiftyone, tmp_path):
    own = {key: value for key, value in os.environ.items() if not key.startswith("FIFTYONE_")}
    return own | {"ANNOT_HOME": str(tmp_path / "home"), "HOME": str(tmp_path)}


def review_in_the_app(app):
    page = app.page
    page.get_by_text("30 samples").first.wait_for(timeout=90_000)
    page.get_by_text("Dismiss").click()  # an advertisement that covers the page at first

    app.choose_view("true objects", "60")
    app.part("looker").first.hover()
    app.part("looker").first.click(position={"x": 19, "y": 19})
    app.tag("doubtful")

    app.choose_view("suspects", "4")
    for index in range(4):
        app.click(*CLICKS[app.open_image(index)])
        app.tag("accept", app.modal)
        app.close_image()

    app.choose_view("missed", "1")
    assert app.open_image(0) == "3.jpg"
    app.part("annotate").click()
    app.modal.get_by_text("fox", exact=True).click()
    app.part("root_position_x_container").wait_for()
    with page.expect_response(lambda response: response.request.method == "PATCH"):
        page.mouse.move(*app.on_screen(50, 50), steps=3)
        page.mouse.down()
        page.mouse.move(*app.on_screen(40, 50), steps=5)
        page.mouse.up()
    page.locator("[data-cy=annotation-save-state][data-settled=true]").wait_for(state="attached")


def test_fixes_are_clicked_and_a_box_is_moved_and_the_terminal_is_closed(env, page, faulty_labels):
    right, faulty, predictions = faulty_labels
    annot.write(faulty, "truth", "voc")
    annot.write(predictions, "found", "coco")
    command = [*PROGRAM, "view", "truth", "found", "--name", "clicked", "--no-embeddings"]
    hosts = set()
    page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
    with subprocess.Popen(
        [*command, "--port", str(free_port())],
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        # Under `nohup`, the tests and so their children ignore this signal.
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    ) as viewing:
        try:
            url = next(
                found[0] for line in viewing.stdout if (found := re.search(r"http://\S+", line))
            )
            children = psutil.Process(viewing.pid).children(recursive=True)
            sockets = [each for child in children for each in child.net_connections()]
            listening = [each.laddr for each in sockets if each.status == "LISTEN"]
            assert {address.ip for address in listening} == {"127.0.0.1"}
            page.goto(url)
            review_in_the_app(App(page))
        finally:
            viewing.send_signal(signal.SIGHUP)
            try:
                noise = viewing.communicate(timeout=60)[1]
            finally:
                viewing.kill()  # leaving the block would wait for it without a limit
    assert (viewing.returncode, "option" in noise, "Traceback" in noise) == (0, False, False)
    wait_until(lambda: not any(listens(address.port) for address in listening))
    assert not any("segment" in host or "analytics" in host for host in filter(None, hosts))

    pulled = process("pull", "clicked", "-o", "fixed", env=env)
    assert ("1 not applied" in pulled.stdout, "tagged doubtful" in pulled.stdout) == (True, True)
    fixed, expected = set(boxes(annot.read("fixed"))), set(boxes(right))
    assert expected - fixed == {("3.jpg", "fox", 20, 30, 80, 70)}
    (moved,) = fixed - expected
    assert moved == pytest.approx(("3.jpg", "fox", 10, 30, 70, 70), abs=1)
