"""Formats that other packages register by entry point."""

import json
import os
from pathlib import Path

import annot
from tests.support import boxes, load, picture, process, put, text

# A line for each box: the image, the class and four corners. It imports one module of annot.
ROWS = """
from annot.converters.plugin import BoxFormat, Draft, Format, Job, Note, RecordError, Source

COMMENT = Note("comment", "comment", "passed over", "info")


def detect(source: Source):
    return next(source.tree.sample(".rows"), None)


def read(draft: Draft):
    images = {}
    for file in draft.source.tree.with_suffix(".rows"):
        with open(draft.source.tree.path(file), encoding="utf-8") as lines:
            for line, row in enumerate(lines, 1):
                if row.startswith("#"):
                    draft.note(COMMENT, file, line)
                    continue
                name, label, *box = row.split()
                if name not in images:
                    images[name] = draft.images.add(name, file, line, split=file[: -len(".rows")])
                with draft.box_record(images[name], line):
                    if label == "?":
                        raise RecordError("the box has no class")
                    draft.add_box(images[name], label, box, BoxFormat.XYXY, line)


def write(job: Job):
    for split, part in job.splits():
        job.place_images(part, split)
        rows = [
            " ".join([sample.path, each.label, *(f"{edge:g}" for edge in each.box.xyxy)])
            for sample in part
            for each in sample.annotations
        ]
        job.write_lines(f"{split}.rows", rows)


ROWS = Format(
    name="rows",
    summary="A line for each box",
    family="rows",
    box_format=BoxFormat.XYXY,
    holds=frozenset(),
    detect=detect,
    read=read,
    write=write,
)
"""


def install(name, source):
    """Returns the environment in which annot finds the plugin."""
    put("site/extra-1.dist-info/METADATA", "Name: extra\nVersion: 1\n")
    entry = f"[annot.formats]\n{name} = extra:{name.upper()}\n"
    put("site/extra-1.dist-info/entry_points.txt", entry)
    put("site/extra.py", source)
    paths = [str(Path("site").absolute()), os.environ.get("PYTHONPATH")]
    return {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, paths))}


def test_another_package_adds_a_format(small):
    env = install(
        "counts",
        "from annot.converters.spec import Format\n"
        "COUNTS = Format(name='counts', summary='', family='counts', box_format='xyxy', holds=frozenset(),\n"
        "    detect=lambda source: None, read=lambda draft: None,\n"
        "    write=lambda job: job.write('n.txt', str(len(job.dataset))))\n",
    )
    annot.write(small, "voc", "voc")
    result = process("convert", "voc", "counts", env=env)
    assert "1 image without boxes left out" in result.stdout
    assert load("counts/n.txt") == 2


def test_a_plugin_is_detected_and_reads_and_writes():
    env = install("rows", ROWS)
    picture("data/a.jpg")
    put("data/train.rows", "# checked\na.jpg fox 80 30 20 70\n")
    report = json.loads(process("convert", "auto", "rows", "data", "--json", env=env).stdout)
    assert [each["code"] for each in report["findings"]] == ["comment", "swapped-corners"]
    assert text("rows/train.rows") == "a.jpg fox 20 30 80 70\n"
    assert Path("rows/train/a.jpg").is_file()


def test_a_plugins_bad_records_are_located_and_counted():
    env = install("rows", ROWS)
    for name in "ab":
        picture(f"data/{name}.jpg")
    put("data/train.rows", "a.jpg fox 20 30 80 70\na.jpg fox 1 2 3\nb.jpg ? 1 2 3 4\n")
    result = process("convert", "rows", "annot", "data", "--skip-invalid", "--json", env=env)
    report = json.loads(result.stdout)
    errors = [each for each in report["findings"] if each["severity"] == "error"]
    assert [(Path(each["file"]).name, each["line"]) for each in errors] == [
        ("train.rows", 2),
        ("train.rows", 3),
    ]
    assert (report["boxes_in"], report["boxes_out"]) == (3, 1)
    dataset = annot.read(report["path"])
    assert boxes(dataset) == [("a.jpg", "fox", 20, 30, 80, 70)]
    assert dataset.labelled.tolist() == [True, False]
