"""The evaluation page: how long it takes to write, its size, and how soon a browser shows it."""

import shutil
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import annot
from annot import Annotation, Box
from tests.benchmarks.commands import photographs
from tests.benchmarks.processes import ANNOT, measured, python

# The longer side of the images, their number, the objects in each, the share that is a mistake,
# and the number of classes.
_CASES = [
    (640, 100, 7, 0.3, 20),
    (640, 2000, 1, 1, 80),
    (2000, 400, 20, 0.25, 20),
    (640, 2000, 30, 0.5, 1200),
]


def _write_labels(objects, wrong_share, classes):
    """Random boxes, and predictions of which `wrong_share` have another class."""
    rng = np.random.default_rng(0)
    truth, found = [], []
    for sample in annot.read("photos"):
        corners = rng.random((objects, 2)) * [sample.width - 90, sample.height - 90]
        boxes = [Box(*corner, *(corner + rng.uniform(20, 90, 2))) for corner in corners]
        numbers = rng.integers(classes, size=objects)
        said = (numbers + (rng.random(objects) < wrong_share)) % classes
        labels = [Annotation(f"class {n}", box) for n, box in zip(numbers, boxes)]
        guesses = [
            Annotation(f"class {n}", box, score=rng.uniform(0.5, 1)) for n, box in zip(said, boxes)
        ]
        truth.append(replace(sample, annotations=labels))
        found.append(replace(sample, annotations=guesses))
    for name, samples in (("truth", truth), ("found", found)):
        annot.write(annot.Dataset.from_samples(samples), name, "annot", images="none", force=True)


def _seconds_to_show(file):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page()
        start = time.perf_counter()
        page.goto(file.resolve().as_uri())
        page.locator("#gallery figure").first.scroll_into_view_if_needed()
        page.locator("#gallery image").first.wait_for()
        return time.perf_counter() - start, page.inner_text("#shown")


def pages(bench):
    """The evaluation page: the time to write it, its size, and the time to open it in Chromium."""
    for side, count, *labels in _CASES:
        bench.enter(photographs, side, count)
        _write_labels(*labels)
        command = [*ANNOT, "eval", "truth", "found", "--threshold", "0.5", "--html", "page.html"]
        function = "annot.report(annot.evaluate('truth', 'found', threshold=0.5)).save('page.html')"
        written = [measured(each)[0] for each in (command, python(f"import annot; {function}"))]
        opened, shown = _seconds_to_show(Path("page.html"))
        print(
            f"{count:,} images of {side} px, {labels[-1]} classes: {shown}. "
            f"Written in {written[0].seconds:.1f} s ({written[1].seconds:.1f} s by the API), "
            f"{Path('page.html').stat().st_size / 1e6:.1f} MB, shown in {opened:.2f} s",
            flush=True,
        )
