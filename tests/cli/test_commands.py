from pathlib import Path

import pytest

import annot
from annot import Annotation, Box
from annot.cli.main import app
from tests.support import FORMATS, cli, cli_json, one_image, put, voc_object, voc_xml


def test_source_and_output_default_by_the_format_names(small, monkeypatch):
    annot.write(small, "voc", "voc")
    assert "3 boxes in, 3 out, nothing lost" in cli("convert", "voc", "coco").stdout
    monkeypatch.chdir("voc")
    cli("convert", "voc", "yolo")
    assert Path("../coco/annotations/instances_val.json").is_file()
    assert Path("yolo/data.yaml").is_file()


def test_json_has_the_fixed_keys_also_on_failure():
    put("voc/a.xml", voc_xml(voc_object(), voc_object(box=(1, 2, 3, "x"))))
    failure = cli_json("convert", "voc", "coco", status=1)
    assert (
        failure["findings"][0].items()
        >= {"code": "invalid-record", "severity": "error", "file": "voc/a.xml", "line": 4}.items()
    )
    assert not Path("coco").exists()
    report = cli_json("convert", "voc", "coco", "--skip-invalid")
    assert (report["images"], report["boxes_in"], report["boxes_out"]) == (1, 2, 1)


def test_looking_goes_on_and_reports():
    put("voc/a.xml", voc_xml(voc_object(), voc_object(box=(1, 2, 3, "x"))))
    assert "voc/a.xml:4" in cli("inspect", "voc").stdout


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("convert voc nonsense", 2),
        ("convert nonsense coco voc", 2),
        ("convert voc coco --images some", 2),
        ("convert voc coco --box-format wxyz", 2),
        ("convert voc coco absent", 1),
        ("convert voc coco --classes absent.txt", 1),
        ("convert voc coco --image-dir absent", 1),
        ("inspect voc --class elk", 2),
        ("inspect voc --split test", 2),
        ("inspect voc --palette nocolour", 2),
        ("inspect voc -o grid.pdf", 2),
        ("eval voc", 2),
        ("train", 2),
    ],
)
def test_exit_status(small, arguments, status):
    annot.write(small, "voc", "voc")
    assert cli(*arguments.split(), status=status).stdout == ""


def test_names_stay_text_in_the_terminal():
    names = ["[red]", "[/bold]", "<b>", "=1+1", ":smile:"]
    annot.write(
        one_image(*(Annotation(n, Box(1, 2, 3, 4)) for n in [*names, "\x1b[2Jx"])), "coco", "coco"
    )
    for printed in (cli("inspect", "coco").stdout, cli("eval", "coco", "coco").stdout):
        assert all(name in printed for name in [*names, "\\x1b[2Jx"])
        assert "\x1b" not in printed


def test_the_summary(small):
    annot.write(small, "yolo", "yolo")
    summary = cli_json("inspect", "yolo")
    assert summary["splits"]["train"] == {"images": 2, "boxes": 2, "empty": 1, "unlabelled": 0}
    assert summary["classes"][1] == {
        "name": "owl",
        "boxes": 2,
        "images": 2,
        "splits": {"train": 1, "val": 1},
        "median_size_wh": [50, 80],
    }
    assert summary["sources"][0]["box_format"] == "cxcywh_normalized"


def test_help_version_and_formats():
    for command in app.registered_commands:
        assert f"Example: annot {command.name}" in cli(command.name, "--help").stdout
    assert cli("--version").stdout == f"annot {annot.__version__}\n"
    listed = cli_json("formats")["formats"]
    assert [each["name"] for each in listed if each["written"]] == FORMATS
    assert "visdrone" in [each["name"] for each in listed if not each["written"]]
