"""Faults that can occur in any format, tested in all of them."""

import codecs
import os
import re
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

import annot
from annot import Annotation, Box, Dataset, Sample
from tests.support import FORMATS, boxes, codes, one_image, picture, process, put

every_format = pytest.mark.parametrize("format", FORMATS)
EMBEDDING = ("hf", "hf-disk")
with_image_files = pytest.mark.parametrize(
    "format", [f for f in FORMATS if f not in (*EMBEDDING, "annot")]
)
FOX = Annotation("fox", Box(20, 30, 80, 70))


def written(dataset, format):
    """As another tool would have written it: without annot's marker."""
    report = annot.write(dataset, "data", format)
    Path("data/.annot").unlink()
    return report


def label_files():
    kinds = (".xml", ".json", ".jsonl", ".txt", ".yaml", ".csv", ".names", ".data")
    return [file for file in Path("data").rglob("*") if file.suffix in kinds]


@every_format
def test_the_format_is_found_without_a_marker(small, format):
    written(small, format)
    again = annot.read("data")
    assert boxes(again) == boxes(small)
    assert (again.format, again.splits) == (
        {"darknet": "yolo"}.get(format, format),
        ["train", "val"],
    )
    assert all(finding.severity == "info" for finding in again.findings)


@every_format
def test_empty_images_stay_or_are_reported(small, format):
    report = written(small, format)
    kept = format not in ("csv", "openimages")
    assert [s.path for s in annot.read("data") if s.labelled and not s.annotations] == [
        "b.jpg"
    ] * kept
    assert ("empty-left-out" in codes(report)) != kept


@every_format
def test_one_name_in_two_folders_or_splits_is_two_images(format):
    places = [
        ("cam1/f.jpg", "train"),
        ("cam2/f.jpg", "train"),
        ("f.jpg", "train"),
        ("f.jpg", "val"),
    ]
    samples = [
        Sample(
            path,
            200,
            100,
            [replace(FOX, label=f"c{i}")],
            split=split,
            file=picture(f"{i}.jpg", color=(60 * i, 0, 0)),
        )
        for i, (path, split) in enumerate(places)
    ]
    written(Dataset.from_samples(samples), format)
    again = {s.annotations[0].label: (s.split, s.file.read_bytes()) for s in annot.read("data")}
    assert again == {s.annotations[0].label: (s.split, s.file.read_bytes()) for s in samples}


@every_format
def test_splits_that_each_lack_a_class_share_one_numbering(format):
    samples = [
        Sample(
            f"{name}.jpg",
            200,
            100,
            [replace(FOX, label=name)],
            split=split,
            file=picture(f"{name}.jpg"),
        )
        for name, split in (("owl", "train"), ("elk", "val"))
    ]
    written(Dataset.from_samples(samples), format)
    annot.convert("data", "yolo", "yolo")
    assert [Path(f"yolo/labels/{n}.txt").read_bytes()[:1] for n in ("val/elk", "train/owl")] == [
        b"0",
        b"1",
    ]


@every_format
def test_dots_letter_case_and_a_jpeg_named_png(format):
    names = ["clip.v1.001.jpg", "clip.v1.002.JPG", "really a jpeg.png", "ÅÉ 猫.jpeg"]
    dataset = Dataset.from_samples(
        Sample(name, 200, 100, [FOX], file=picture(f"in/{name}", format="JPEG")) for name in names
    )
    written(dataset, format)
    assert boxes(annot.read("data")) == boxes(dataset)


@every_format
def test_litter_is_passed_over(small, format):
    written(small, format)
    for file in label_files():
        put(file.with_name(f"._{file.name}"), b"\x00\x05\x16\x07junk")
        put(file.with_name(".DS_Store"), b"\x00\x00\x00\x01Bud1")
        put(file.with_name("README.txt"), "Labelled in 2020.\n1 2 3\n")
        put(Path("data/__MACOSX", file.relative_to("data")), b"\x00\x05\x16\x07junk")
    assert boxes(annot.read("data")) == boxes(small)


@every_format
@pytest.mark.parametrize(
    "resave",
    [
        lambda content: codecs.BOM_UTF8 + content,
        lambda content: content.replace(b"\n", b"\r\n"),
        lambda content: b"\n" + content.replace(b"\n", b"\n\n") + b"\n \n",
        lambda content: content.rstrip(),
    ],
    ids=["bom", "crlf", "blank rows", "no last newline"],
)
def test_files_as_editors_save_them(small, format, resave):
    written(small, format)
    for file in label_files() if format != "annot" else ():
        file.write_bytes(resave(file.read_bytes()))
    again = annot.read("data")
    assert (boxes(again), again.splits) == (boxes(small), ["train", "val"])


@pytest.mark.parametrize(
    "format", ["coco", "prodigy", "labelstudio", "labelme", "createml", "gemini", "imagefolder"]
)
def test_numbers_as_strings(small, format):
    written(small, format)
    for file in label_files():
        if ".json" in file.suffix:
            quote = rb'("(?:[^"\\]|\\.)*")|(-?\d+\.\d+)'
            file.write_bytes(re.sub(quote, lambda m: m[1] or b'"%s"' % m[2], file.read_bytes()))
    assert boxes(annot.read("data")) == boxes(small)


@with_image_files
def test_upper_case_suffixes(small, format):
    written(small, format)
    for file in [*label_files(), *Path("data").rglob("*.jpg")]:
        if format != "darknet" or file.suffix == ".jpg":
            file.rename(file.with_suffix(file.suffix.upper()))
    assert [box[1:] for box in boxes(annot.read("data"))] == [box[1:] for box in boxes(small)]


@every_format
def test_a_zip_reads_like_its_folder(small, format):
    written(small, format)
    archive = shutil.make_archive("export", "zip", ".", "data")
    shutil.rmtree("data")
    report = annot.convert(archive, "out", "coco", images="link")
    assert (report.boxes_out, boxes(annot.read("out"))) == (3, boxes(small))
    assert not any(file.is_symlink() for file in Path("out").rglob("*"))


@every_format
def test_labels_are_in_the_upright_frame(format):
    file = picture("in/a.jpg", (100, 200), orientation=6)
    dataset = Dataset.from_samples([Sample("a.jpg", 200, 100, [FOX], file=file)])
    written(dataset, format)
    again = annot.read("data")
    assert (again[0].width, again[0].height, boxes(again)) == (200, 100, boxes(dataset))


@pytest.mark.parametrize(
    "format", ["voc", "coco", "cvat", "labelme", "csv", "prodigy", "imagefolder"]
)
def test_the_image_file_beats_the_declared_size(format):
    written(one_image(FOX).with_images(width=[640], height=[480]), format)
    report = annot.convert("data", "out", "coco", images="none")
    assert (annot.read("out")[0].width, codes(report)["size-changed"]) == (200, 1)


@every_format
def test_awkward_class_names_read_back_unchanged(format):
    names = [
        "=1+1",
        "<b>",
        "[red]",
        "café",
        "猫",
        "no",
        "01",
        "'=x",
        "a:b",
        "-",
        "null",
        "&amp;",
        '"q",',
    ]
    dataset = one_image(*(replace(FOX, label=name) for name in names))
    written(dataset, format)
    Path("data/classes.txt").unlink(missing_ok=True)
    assert boxes(annot.read("data")) == boxes(dataset)


def test_other_scripts_survive_an_ascii_locale():
    annot.write(one_image(replace(FOX, label="猫 café")), "0", "coco")
    ascii_only = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    for step, format in enumerate(["voc", "yolo", "csv", "cvat", "prodigy"]):
        assert (
            process("convert", "auto", format, step, "-o", step + 1, env=ascii_only).returncode == 0
        )
    assert process("inspect", "5", env=ascii_only).returncode == 0
    assert annot.read("5").class_names == ("猫 café",)


@pytest.mark.parametrize("format", ["coco", "cvat", "csv", "createml", "prodigy", "imagefolder"])
@pytest.mark.parametrize("prefix", ["../../", "/tmp/", "C:/photos/", "..\\\\..\\\\"])
def test_names_in_the_data_stay_inside_the_output(format, prefix):
    written(one_image(FOX), format)
    for file in label_files():
        file.write_bytes(
            re.sub(
                rb"(images/default/)?a\.jpg", lambda _: f"{prefix}a.jpg".encode(), file.read_bytes()
            )
        )
    before = set(Path().rglob("*"))
    annot.convert("data", "deep/down/out", "voc")
    made = [file.as_posix() for file in set(Path().rglob("*")) - before if file.is_file()]
    assert "deep/down/out/JPEGImages/a.jpg" in made
    assert all(file.startswith("deep/down/out/") for file in made)


def test_names_in_an_archive_stay_inside_it(tmp_path):
    secret = picture(tmp_path / "private/holiday.jpg")
    with zipfile.ZipFile("export.zip", "w") as archive:
        archive.writestr(
            "../../labels.csv",
            f"filename,width,height,class,xmin,ymin,xmax,ymax\n{secret},200,100,fox,1,2,3,4\n",
        )
        archive.writestr(f"{tmp_path}/escaped.txt", "x")
    report = annot.convert("export.zip", "out", "coco")
    assert (report.boxes_out, codes(report)["missing-image"]) == (1, 1)
    assert not Path("escaped.txt").exists()
    assert not list(Path("out").rglob("*.jpg"))


@every_format
def test_nothing_found_says_where_it_looked(format):
    picture("photos/a.jpg")
    with pytest.raises(annot.DataError, match=r"in photos .*1 \.jpg"):
        annot.read("photos", format)
