"""`--force` removes only what annot wrote, that is unchanged, and that no input leads to."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import annot
from annot.converters.writing.job import Job
from tests.output.test_output import snapshot
from tests.support import FORMATS, PROGRAM, REPOSITORY, boxes, cli, load, process, put

COMMANDS = [
    "convert auto voc",
    "split --replace",
    "merge",
    "filter --min-size 5000",
    "remap --rename fox=dog",
    "tile --size 64",
    "check --fix",
]


def refused(*arguments):
    """The message of a command that must fail, change nothing, and not point to --force."""
    before = snapshot(".")
    message = " ".join(cli(*arguments, status=1).stderr.split())
    assert snapshot(".") == before
    assert "--force" not in message
    return message


@pytest.fixture
def out(small):
    return annot.write(small, "out", "yolo").path


@pytest.fixture(params=["links", "links to links", "image-dir", "native", "classes", "reference"])
def leading_to_out(request, small):
    """A source and reading options, of which something lies in `out`."""
    annot.write(small, "out", "voc")
    match request.param:
        case "links":
            annot.convert("out", "source", "coco", images="link")
        case "links to links":
            annot.write(small, "out", "voc", images="link", force=True)
            annot.write(small, "source", "coco", images="none")
            for file in Path("out").rglob("*.jpg"):
                Path("source", file.name).symlink_to(".." / file)
        case "native":
            annot.convert("out", "source", "annot", images="none")
        case "image-dir":
            annot.write(small, "source", "coco", images="none")
            return {"image_dir": Path("out")}
        case "classes":
            annot.write(small, "source", "coco")
            annot.write(small, "out", "darknet", force=True)
            return {"classes": Path("out/obj.names")}
        case "reference":
            annot.write(small, "source", "coco")
            return {"reference": "out"}
    return {}


@pytest.mark.parametrize("command", COMMANDS)
def test_no_command_replaces_what_its_input_leads_to(leading_to_out, command):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in leading_to_out.items()]
    assert "holds the source" in refused(*command.split(), "source", *flags, "-o", "out", "--force")


def test_python_does_not_replace_what_a_tiled_dataset_came_from(leading_to_out):
    tiles = annot.merge(*[annot.tile(annot.read("source", **leading_to_out), size=64)] * 2)
    before = snapshot(".")
    with pytest.raises(annot.OutputError, match="holds the source"):
        annot.write(tiles, "out", "coco", force=True)
    assert snapshot(".") == before


def test_images_that_were_filtered_away_are_inputs_too(small, out):
    files = [str(Path("out/images/train/a.jpg").resolve()), *(str(s.file) for s in list(small)[1:])]
    annot.write(small.with_images(file=files), "source", "annot", images="none")
    assert "holds the source" in refused("filter", "source", "--split=val", "-o", out, "--force")


def test_a_dataset_may_go_back_to_where_its_copy_once_came_from(small, out):
    annot.convert(out, "native", "annot")
    annot.convert("native", out, "coco", force=True)
    assert boxes(annot.read(out)) == boxes(small)
    assert "inputs" not in load("native/annot.json")


@pytest.mark.parametrize("format", FORMATS)
def test_a_change_to_any_file_is_named_and_kept(small, format):
    annot.write(small, "out", format)
    for file, content in snapshot("out").items():
        if file.name != ".annot":
            times = file.stat()
            file.write_bytes(content[:-1] + (b"0" if content.endswith(b"1") else b"1"))
            os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))
            with pytest.raises(annot.OutputError, match=f"changed since.*{file.name}"):
                annot.write(small, "out", format, force=True)
            file.write_bytes(content)
    annot.write(small, "out", format, force=True)


@pytest.mark.parametrize("flags", [[], ["--force"]])
def test_corrected_labels_are_named_also_in_a_copy(small, out, flags):
    annot.write(small, "source", "voc")
    put("out/labels/val/c.txt", "0 0.5 0.5 0.2 0.2\n")
    shutil.copytree(out, "copy", copy_function=shutil.copyfile)
    for folder in ("out", "copy"):
        assert "labels/val/c.txt" in refused(
            "convert", "voc", "yolo", "source", "-o", folder, *flags
        )


@pytest.mark.parametrize("images", ["copy", "link"])
def test_a_copied_output_is_not_an_edited_one(small, images):
    annot.write(small, "out", "yolo", images=images)
    shutil.copytree("out", "copy", symlinks=True, copy_function=shutil.copyfile)
    assert annot.write(small, "copy", "coco", force=True).boxes_out == 3


def test_a_picture_put_in_place_of_a_link_is_kept(small):
    annot.write(small, "out", "yolo", images="link")
    Path("out/images/val/c.jpg").unlink()
    put("out/images/val/c.jpg", "retouched")
    with pytest.raises(annot.OutputError, match=r"c\.jpg"):
        annot.write(small, "out", "yolo", force=True)


def test_a_file_that_only_looks_like_a_leftover_is_kept(small, out):
    put("out/.old-labels/a.txt", "mine")
    with pytest.raises(annot.OutputError, match="old-labels"):
        annot.write(small, out, "yolo", force=True)


def test_output_without_checksums_opens_and_is_not_replaced(small):
    shutil.copytree(REPOSITORY / "tests/fixtures/dataset-1", "earlier")
    annot.write(small, "source", "voc")
    assert len(annot.read("earlier")) == 4
    assert "no checksums" in refused("convert", "voc", "coco", "source", "-o", "earlier", "--force")


def during_the_write(monkeypatch, action):
    place = Job.place_images

    def interrupted(*arguments):
        monkeypatch.setattr(Job, "place_images", place)
        action()
        place(*arguments)

    monkeypatch.setattr(Job, "place_images", interrupted)


@pytest.mark.parametrize("file", ["out/labels/val/c.txt", "out/notes.txt", "new/notes.txt"])
def test_a_file_saved_during_the_write_is_kept(small, out, monkeypatch, file):
    during_the_write(monkeypatch, lambda: put(file, "mine"))
    with pytest.raises(annot.OutputError, match=Path(file).name):
        annot.write(small, Path(file).parts[0], "coco", force=True)
    assert Path(file).read_bytes() == b"mine"
    assert not list(Path().glob(".*"))


def test_of_two_writers_the_second_is_refused(small, monkeypatch):
    annot.write(small, "source", "voc")
    second = []
    arguments = ["convert", "voc", "yolo", "source", "-o", "new", "--force"]
    during_the_write(monkeypatch, lambda: second.append(process(*arguments)))
    annot.write(small, "new", "coco")
    assert second[0].returncode == 1
    assert "Another annot command is writing new" in second[0].stderr
    assert (annot.read("new").format, sorted(os.listdir())) == ("coco", ["new", "source"])


def test_a_failed_command_leaves_no_folders():
    cli("convert", "voc", "coco", "absent", "-o", "a/b/c", status=1)
    assert os.listdir() == []


def with_mounts(script):
    """Run a shell script in a mount namespace of its own, where "$@" is annot."""
    command = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
    if not shutil.which("unshare") or subprocess.run([*command, "mount --bind . ."]).returncode:
        pytest.skip("needs mount namespaces")
    return subprocess.run(
        [*command, script, "sh", *PROGRAM], capture_output=True, encoding="utf-8", timeout=120
    )


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
class TestMounts:
    @pytest.fixture(autouse=True)
    def folders(self, small):
        annot.write(small, "voc", "voc")
        os.makedirs("volume/lost+found")
        os.mkdir("out")

    def test_a_volume_is_filled_and_then_replaced(self, small):
        result = with_mounts(
            'mount --bind volume out; "$@" convert voc coco -o out\n'
            '"$@" convert voc yolo -o out --force'
        )
        assert result.returncode == 0, result.stderr
        listing = [".annot", "data.yaml", "images", "labels", "lost+found"]
        assert sorted(os.listdir("volume")) == listing
        assert boxes(annot.read("volume")) == boxes(small)

    def test_a_read_only_volume_is_refused_before_reading(self):
        result = with_mounts('mount -t tmpfs -o ro none out; "$@" convert voc coco absent -o out')
        assert "out cannot be written" in result.stderr

    def test_the_source_is_known_under_another_mount(self):
        before = snapshot("voc")
        result = with_mounts('mount --bind voc out; "$@" convert auto coco out -o voc --force')
        assert "holds the source" in result.stderr
        assert snapshot("voc") == before


@pytest.mark.parametrize("flags", ["-o grid.png", "-o grid.jpg", "--html report.html"])
def test_a_single_file_is_replaced_only_while_it_is_as_annot_wrote_it(out, flags):
    arguments = ["inspect", out, *flags.split()]
    file = Path(arguments[-1])
    for _ in range(2):
        cli(*arguments)
    if file.suffix == ".html":
        file.write_bytes(file.read_bytes().replace(b"fox", b"elk"))
    else:
        Image.open(file).verify()
        assert np.asarray(Image.open(file)).any()
        file.write_bytes(file.read_bytes() + b"a caption")
    assert file.name in refused(*arguments)
    file.write_bytes(b"mine")
    assert file.name in refused(*arguments)
