"""The source is never touched, and output is whole or absent."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import annot
from tests.support import FORMATS, boxes, cli, picture, process, put, voc_object, voc_xml


def snapshot(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


@pytest.fixture
def voc():
    put("voc/a.xml", voc_xml(voc_object()))
    picture("voc/a.jpg")
    return Path("voc")


def test_earlier_output_is_replaced_only_with_force(voc):
    cli("convert", "voc", "coco")
    assert "--force" in cli("convert", "voc", "yolo", "-o", "coco", status=1).stderr
    cli("convert", "voc", "yolo", "-o", "coco", "--force")
    assert sorted(os.listdir("coco")) == [".annot", "data.yaml", "images", "labels"]


@pytest.mark.parametrize("out", ["voc", ".", "..", "voc/../voc", "link"])
def test_force_cannot_reach_the_source(voc, out):
    Path("link").symlink_to("voc")
    before = snapshot(voc)
    cli("convert", "voc", "coco", "voc", "-o", out, "--force", status=1)
    assert snapshot(voc) == before


def test_force_cannot_reach_a_source_that_annot_wrote(small):
    annot.write(small, "first", "coco")
    annot.convert("first", "second", "yolo", images="link")
    for source in ("first", "first/annotations/instances_val.json", "second"):
        assert (
            "holds the source"
            in cli("convert", "auto", "voc", source, "-o", "first", "--force", status=1).stderr
        )
    with pytest.raises(annot.OutputError, match="holds the source"):
        annot.write(annot.read("first"), "first", "voc", force=True)


@pytest.mark.parametrize(
    "file", ["coco/notes.txt", "coco/images/default/mine.jpg", "coco/.git/HEAD"]
)
def test_force_spares_files_that_annot_did_not_write(voc, file):
    cli("convert", "voc", "coco")
    put(file, "mine")
    assert Path(file).name in cli("convert", "voc", "coco", "--force", status=1).stderr
    assert Path(file).exists()


def test_output_inside_a_dataset_does_not_change_how_it_reads(voc, monkeypatch):
    before = list(annot.read(voc))
    monkeypatch.chdir(voc)
    cli("convert", "voc", "coco")
    cli("convert", "auto", "yolo")
    cli("inspect", ".", "-o", "grid.png")
    cli("inspect", ".", "-o", "grid.jpg")
    assert list(annot.read(".")) == before


@pytest.mark.parametrize("format", FORMATS)
def test_writing_is_repeatable_and_stands_alone(small, format):
    annot.write(small, "one", format)
    annot.write(small, "two", format)
    if format != "hf-disk":  # `datasets` stamps it with a fingerprint of its own
        one, two = snapshot("one"), snapshot("two")
        assert [one[file] for file in sorted(one)] == [two[file] for file in sorted(two)]
    moved = Path("one").rename("moved")
    assert not any(file.is_symlink() or file.stat().st_nlink > 1 for file in moved.rglob("*.jpg"))
    again = annot.read(moved)
    assert boxes(again) == boxes(small)
    assert all(sample.file.is_file() for sample in again)


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
@pytest.mark.parametrize("signal_name", ["SIGKILL", "SIGTERM"])
def test_a_kill_mid_write_leaves_the_old_output_and_no_lock(voc, signal_name):
    cli("convert", "voc", "coco")
    before = snapshot("coco")
    script = (
        "import os, signal, sys\n"
        "from annot.converters.writing.job import Job\n"
        f"Job.place_images = lambda *_: os.kill(os.getpid(), signal.{signal_name})\n"
        "from annot.cli.main import main; main()"
    )
    arguments = ["convert", "voc", "yolo", "-o", "coco", "--force"]
    status = subprocess.run([sys.executable, "-c", script, *arguments]).returncode
    assert status == (-signal.SIGKILL if signal_name == "SIGKILL" else 130)
    assert snapshot("coco") == before
    assert (sorted(os.listdir()) == ["coco", "voc"]) == (signal_name == "SIGTERM")
    cli(*arguments)


def test_a_disk_that_takes_no_more_leaves_no_output(voc):
    resource = pytest.importorskip("resource")
    result = process(
        "convert",
        "voc",
        "yolo",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300)),
    )
    assert (result.returncode, os.listdir()) == (1, ["voc"])
    assert "Nothing was written" in result.stderr
    assert "Traceback" not in result.stderr
