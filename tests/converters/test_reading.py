"""Detection, stated limits and the native format."""

import logging
import shutil
import struct
import zipfile
import zlib
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import annot
from annot.converters.parsing import json_files
from tests.support import boxes, codes, errors_of, load, picture, put, voc_object, voc_xml


def test_formats_in_one_folder_must_agree():
    picture("data/a.jpg")
    put("data/a.xml", voc_xml(voc_object()))
    put("data/classes.txt", "fox")
    put("data/a.txt", "0 0.25 0.5 0.3 0.4")
    assert codes(annot.read("data")) == {"formats-agree": 1}
    put("data/a.txt", "0 0.5 0.5 0.3 0.4")
    with pytest.raises(annot.AmbiguityError, match=r"voc .* yolo .*--format"):
        annot.read("data")
    assert annot.read("data", "YOLO")[0].annotations[0].box.x1 == 70


def test_the_wrong_format_names_the_right_one():
    put("data/a.xml", voc_xml(voc_object()))
    with pytest.raises(annot.DataError, match="It holds voc"):
        annot.read("data", "coco")


def test_the_python_api_logs_repairs_and_losses(caplog):
    put("data/a.xml", voc_xml(voc_object(box=(80, 30, 20, 70), more="<difficult>1</difficult>")))
    with caplog.at_level(logging.WARNING, "annot"):
        annot.convert("data", "out", "createml")
    assert "1 box with swapped corners" in caplog.text
    assert "1 difficult flag dropped" in caplog.text


def test_too_many_pixels():
    header = b"IHDR" + struct.pack(">IIBBBBB", 100_000, 100_000, 8, 2, 0, 0, 0)
    put(
        "data/a.png",
        b"\x89PNG\r\n\x1a\n\0\0\0\r"
        + header
        + struct.pack(">I", zlib.crc32(header))
        + b"\0\0\0\0IDAT",
    )
    put("data/a.xml", voc_xml(voc_object()))
    assert "limit of 1,000,000,000 pixels" in errors_of("data")[0][2]


@pytest.mark.parametrize(
    ("file", "content", "format", "named"),
    [
        (
            "a.json",
            '{"images": [], "annotations": ' + "[" * 5_000_000,
            "coco",
            "nested past the limit",
        ),
        ("a.xml", "<annotation>" + "<a>" * 100_000, "voc", "depth"),
        ("data.yaml", "names: " + "[" * 5000, "yolo", "limit of 50 levels"),
        ("data.yaml", "a: &a [x]\nnames: [" + "*a," * 99 + "]", "yolo", "20 aliases"),
        ("a.txt", "0 0.5 0.5 0.1 0.1" + " 0.1" * 300_000, "yolo", "limit of 1,000,000 characters"),
        (
            "a.csv",
            "file,class,x1,y1,x2,y2\n" + "x" * 2_000_000,
            "csv",
            "limit of 1,000,000 characters",
        ),
    ],
    ids=["json", "xml", "yaml", "aliases", "yolo line", "csv line"],
)
def test_nesting_and_line_length(file, content, format, named):
    picture("data/a.jpg")
    put(f"data/{file}", content)
    ((reported, _, message),) = errors_of("data", format)
    assert (reported, named in message) == (file, True), message


def test_a_jsonl_line_past_the_limit(monkeypatch):
    monkeypatch.setattr(json_files, "MAX_JSON_LINE", 100)
    put("a.jsonl", '{"image": "a.jpg", "spans": []}\n{"image": "' + "x" * 200 + '"}')
    assert errors_of("a.jsonl") == [("a.jsonl", 2, "the line is over the limit of 100 bytes")]


def test_an_archive_that_unpacks_past_the_limit():
    with zipfile.ZipFile("bomb.zip", "w") as archive:
        archive.writestr("a.txt", "0")
        archive.filelist[0].file_size = 2 * 1024**3 - 2
    with pytest.raises(annot.DataError, match="over the limit of 200 times its size"):
        annot.read("bomb.zip")


def test_deep_folders_are_refused_and_a_loop_of_links_is_not_followed():
    put("data/a.xml", voc_xml(voc_object()))
    Path("data/loop").symlink_to(".")
    assert len(annot.read("data")) == 1
    Path("data", *"d" * 70).mkdir(parents=True)
    with pytest.raises(annot.DataError, match="limit of 64"):
        annot.read("data")


def test_the_native_format_is_plain_parquet_with_provenance(small):
    annot.write(small, "voc", "voc")
    annot.write(annot.split(annot.read("voc"), replace=True), "native", "annot", images="none")
    assert pq.read_table("native/annotations.parquet")["x1"].to_pylist() == [20, 100, 100]
    assert pq.read_table("native/images.parquet")["file"][0].as_py() == "../voc/JPEGImages/a.jpg"
    again = annot.read("native")
    assert (again.manifest.sources[0].format, again.manifest.operations[0].name) == ("voc", "split")
    assert (boxes(again), again[0].file.is_file()) == (boxes(small), True)
    put("native/annot.json", load("native/annot.json") | {"version": 99})
    assert "upgrade annot" in errors_of("native")[0][2]


def test_a_zip_of_annots_own_output(small):
    annot.write(small, "work/coco", "coco")
    assert boxes(annot.read(shutil.make_archive("sent", "zip", "work", "coco"))) == boxes(small)
    with pytest.raises(annot.DataError, match="only when named: coco"):
        annot.read("work")


def test_one_name_under_two_layouts_keeps_the_folder_that_tells_them_apart():
    for batch in ("day", "night"):
        picture(f"data/{batch}/images/a.jpg")
        put(f"data/{batch}/annotations/a.xml", voc_xml(voc_object(batch)))
    dataset = annot.read("data")
    assert [box[:2] for box in boxes(dataset)] == [("day/a.jpg", "day"), ("night/a.jpg", "night")]
    assert annot.evaluate(dataset, dataset).metrics["AP"] == pytest.approx(1)


def test_the_same_frame_names_in_many_folders_keep_their_own_labels():
    for video in range(12):
        picture(f"data/video{video}/images/0001.jpg", (100 + video, 100))
        put(f"data/video{video}/labels/0001.txt", "0 0.5 0.5 1 1")
    widths = {sample.path: sample.annotations[0].box.x2 for sample in annot.read("data")}
    assert widths == {f"video{video}/0001.jpg": 100 + video for video in range(12)}
