"""Random chains of commands. After each, the labels add up and the user's files are as they were."""

import json
import os
import re
import tempfile
from collections import Counter
from itertools import count
from pathlib import Path

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from PIL import Image
from typer.testing import CliRunner

import annot
from annot import Annotation, Box, Dataset, Sample
from annot.cli.main import app
from tests.support import FORMATS, put, text

CLASSES = ["fox", "owl", "elk"]
# Whatever a format's rounding does to a box, it stays in its own cell of this grid.
CELL = 20
TARGETS = st.sampled_from([name for name in FORMATS if name != "coco-results"]) | st.just("annot")
PLACES = st.sampled_from(["new", "new", "an earlier output", "the input"])
NOTHING_TO_DO = re.compile("There is no (class|box)|No image (passes|is left)|Too few images")


def drawn(prefix, images, rng):
    """Distinct images, some of them empty or unlabelled, with boxes and crowds in distinct cells."""
    samples = []
    for index in range(images):
        file = Path(f"photos/{prefix}{index}.png")
        file.parent.mkdir(exist_ok=True)
        noise = rng.integers(256, size=(6, 6, 3), dtype=np.uint8)
        Image.fromarray(noise).resize((100, 100)).save(file)
        cells = rng.permutation(25)[: 0 if index < 2 else rng.integers(1, 4)]
        objects = []
        for cell in cells.tolist():
            x, y, side = CELL * (cell % 5) + 2, CELL * (cell // 5) + 2, int(rng.integers(8, 16))
            box = Box(x, y, x + side, y + side)
            objects.append(Annotation(str(rng.choice(CLASSES)), box, crowd=rng.random() < 0.1))
        samples.append(Sample(file.name, 100, 100, objects, labelled=index != 0, file=file))
    return Dataset.from_samples(samples, CLASSES)


def contents(dataset):
    """Its images, and its boxes as image, cell and class."""
    boxes = Counter(
        (Path(sample.path).stem, each.box.x1 // CELL, each.box.y1 // CELL, each.label)
        for sample in dataset
        for each in sample.annotations
    )
    return Counter(Path(sample.path).stem for sample in dataset), boxes


class Chain(RuleBasedStateMachine):
    """`images` and `boxes` are what `current` should hold, and `told` what it must say it lacks."""

    model, done = None, Counter()

    def __init__(self):
        super().__init__()
        self.home = tempfile.TemporaryDirectory()
        self.before = Path.cwd()
        os.chdir(self.home.name)
        self.names, self.outputs = count(), []

    def teardown(self):
        os.chdir(self.before)
        self.home.cleanup()

    @initialize(seed=st.integers(0, 99), format=st.sampled_from(["annot", "voc", "yolo", "coco"]))
    def start(self, seed, format):
        rng = np.random.default_rng(seed)
        self.other = drawn("other", 4, rng)
        annot.write(self.other, "other", "annot", images="none")
        annot.write(drawn("photo", 14, rng), "source", format)
        self.current, self.told = "source", Counter()
        self.images, self.boxes = contents(annot.read("source"))
        if format == "voc":  # one more box, which cannot be read
            file = Path("source/Annotations/photo5.xml")
            broken = "<object><name>fox</name><bndbox><xmin>?</xmin></bndbox></object>"
            put(file, text(file).replace("</annotation>", f"{broken}</annotation>"))
            self.boxes["photo5", None, None, "fox"] = 1
        self.users_files = {file: file.read_bytes() for file in Path().rglob("*") if file.is_file()}

    def command(self, *arguments):
        result = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
        document = json.loads(result.stdout)
        assert bool(result.exit_code) == ("error" in document)
        return document

    def write(self, name, *arguments, place, images, boxes):
        """Run a command that writes labels. They are `images` and `boxes`, less what it counts."""
        earlier = [each for each in self.outputs if each != self.current]
        choices = {"an earlier output": earlier[:1], "the input": [self.current]}.get(place)
        out = choices[0] if choices else f"out{next(self.names)}"
        linked = ["--images", "link"] if len(self.outputs) % 3 == 1 else []
        report = self.command(name, *arguments, "-o", out, "--force", "--skip-invalid", *linked)
        if choices and "error" in report and report["findings"][0]["code"] == "unsafe-output":
            self.done["refused"] += 1
            return self.write(name, *arguments, place="new", images=images, boxes=boxes)
        if "error" in report:
            assert NOTHING_TO_DO.search(report["error"]), report
            return
        self.done[name] += 1
        found_images, found_boxes = contents(annot.read(out))
        assert not found_images - images and not found_boxes - boxes
        missing = Counter(
            images=(images - found_images).total(), boxes=(boxes - found_boxes).total()
        )
        counted = Counter(
            {
                kind: sum(each[f"{kind}_dropped"] for each in report["findings"])
                for kind in ("images", "boxes")
            }
        )
        assert counted == missing + self.told
        assert (report["images"], report["boxes_out"]) == (
            found_images.total(),
            found_boxes.total(),
        )
        assert report["boxes_in"] - report["boxes_out"] == counted["boxes"]
        assert annot.read(out).has_pixels.all()
        self.current, self.images, self.boxes = out, found_images, found_boxes
        self.told = counted if report["format"] == "annot" else Counter()
        self.outputs = [*(each for each in self.outputs if each != out), out]

    def operate(self, name, *arguments, to, place, **changes):
        expected = {"images": self.images, "boxes": self.boxes} | changes
        self.write(name, self.current, *arguments, "--to", to, place=place, **expected)

    @rule(to=TARGETS, place=PLACES)
    def convert(self, to, place):
        held = {"images": self.images, "boxes": self.boxes}
        self.write("convert", "auto", to, self.current, place=place, **held)

    @rule(to=TARGETS, place=PLACES)
    def split(self, to, place):
        self.operate("split", "--replace", to=to, place=place)

    @rule(to=TARGETS, place=PLACES)
    def merge(self, to, place):
        images, boxes = contents(self.other)
        both = {"images": self.images + images, "boxes": self.boxes + boxes}
        self.operate("merge", "other", to=to, place=place, **both)

    @rule(to=TARGETS, place=PLACES, limit=st.sampled_from(["--min-size=9.5", "--min-boxes=1"]))
    def filter(self, to, place, limit):
        self.operate("filter", limit, to=to, place=place)

    @rule(to=TARGETS, place=PLACES, drop=st.booleans())
    def remap(self, to, place, drop):
        if drop:
            return self.operate("remap", "--drop", "elk", to=to, place=place)
        boxes = Counter()
        for (*where, label), number in self.boxes.items():
            boxes[*where, "fox" if label == "owl" else label] += number
        self.operate("remap", "--rename", "owl=fox", to=to, place=place, boxes=boxes)

    @rule(train=st.booleans(), remove=st.booleans(), to=TARGETS, place=PLACES)
    def review(self, train, remove, to, place):
        """View the data, or a run that is trained on it, and pull it back."""
        viewed, name = self.current, f"{Path.cwd().name}-{next(self.names)}"
        if train:
            viewed, quickly = f"run{next(self.names)}", ("--model", self.model, "--epochs", 1)
            run = self.command("train", self.current, "-o", viewed, *quickly, "--skip-invalid")
            if "error" in run:
                assert NOTHING_TO_DO.search(run["error"]), run
                return
            self.done["train"] += 1
            self.keep(Path(viewed, "model/model.safetensors"))
            self.outputs.insert(0, viewed)
        assert self.command("view", viewed, "--no-app", "--name", name)["name"] == name
        if remove:
            import fiftyone

            fiftyone.load_dataset(name).limit(1).tag_labels("remove", label_fields="ground_truth")
        self.write("pull", name, "--to", to, place=place, images=self.images, boxes=self.boxes)

    @precondition(lambda self: len(self.outputs) > 1)
    @rule(new=st.booleans())
    def work_by_hand_in_an_output(self, new):
        folder = Path(self.outputs[0])
        written = sorted(each for each in folder.rglob("[!.]*") if each.suffix in (".txt", ".json"))
        file = folder / "notes.md" if new or not written else written[0]
        self.keep(put(file, (file.read_bytes() if file.exists() else b"mine") + b"\n"))

    def keep(self, file):
        self.users_files[file] = file.read_bytes()

    @invariant()
    def the_users_files_are_untouched(self):
        assert all(file.read_bytes() == content for file, content in self.users_files.items())


def test_labels_are_conserved_along_any_chain_of_commands(fiftyone, tiny_detr):
    Chain.model = tiny_detr
    chains = settings.default.max_examples * 2 // 3
    run_state_machine_as_test(Chain, settings=settings(max_examples=chains, stateful_step_count=10))
    commands = {"convert", "split", "merge", "filter", "remap", "train", "pull", "refused"}
    assert set(Chain.done) == commands, Chain.done
