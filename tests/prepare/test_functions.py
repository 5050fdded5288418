"""The functions do what their commands do, for a path as for a dataset."""

import inspect
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import typer

import annot
from annot import Dataset
from annot.cli.main import app
from tests.support import REPOSITORY, boxes, cli, cli_json, picture, put, voc_object, voc_xml

OPERATIONS = {
    "fix": {},
    "split": {"replace": True},
    "merge": {},
    "filter": {"classes": "fox"},
    "remap": {"drop": "fox"},
    "tile": {"size": 64},
}
INSPECTIONS = {"summarize": {}, "check": {}, "grid": {}, "dataset_report": {}}
FUNCTIONS = OPERATIONS | INSPECTIONS


def call(name, data, **keywords):
    return getattr(annot, name)(data, **FUNCTIONS[name], **keywords)


def comparable(result):
    if isinstance(result, Dataset):
        # Tiles get new files each time.
        samples = [replace(sample, file=Path(sample.file).name[-4:]) for sample in result]
        return samples, result.classes, result.manifest, result.findings, result.format
    return result.to_dict() if hasattr(result, "to_dict") else result


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_path_gives_what_its_dataset_gives(small, name):
    annot.write(small, "data", "voc")
    expected = comparable(call(name, annot.read("data")))
    assert comparable(call(name, "data")) == expected
    assert comparable(call(name, Path("data"))) == expected


def test_a_report_of_a_dataset_is_that_of_its_check(small):
    assert annot.dataset_report(small) == annot.dataset_report(annot.check(small))
    with pytest.raises(annot.UsageError, match="Give the split to `check`"):
        annot.dataset_report(annot.check(small), split="val")


@pytest.fixture
def broken():
    """Line 4 of its label file cannot be read."""
    picture("data/a.jpg")
    put("data/a.xml", voc_xml(voc_object(), voc_object(box=(1, 2, 3, "x")), voc_object("owl")))
    return "data"


@pytest.mark.parametrize("name", OPERATIONS)
def test_an_operation_refuses_unreadable_records_or_carries_them_as_a_loss(broken, name, caplog):
    with pytest.raises(annot.DataError, match=r"data/a\.xml:4"):
        call(name, broken)
    result = call(name, broken, skip_invalid=True)
    assert caplog.text.count("data/a.xml:4") == 1
    with pytest.raises(annot.LossError, match=r"data/a\.xml:4"):
        annot.write(result, "out", "annot", strict=True)


@pytest.mark.parametrize("name", ["summarize", "grid", "dataset_report"])
def test_an_inspection_logs_the_records_that_it_skips(broken, name, caplog):
    call(name, broken)
    assert caplog.text.count("data/a.xml:4") == 1
    with pytest.raises(annot.DataError):
        call(name, broken, skip_invalid=False)


def test_results_list_the_records_that_were_skipped(broken):
    for summary in (annot.summarize(broken), cli_json("inspect", broken)):
        assert [(each["file"], each["line"]) for each in summary["findings"]] == [("data/a.xml", 4)]
    assert annot.check(broken).to_dict()["findings"][0]["code"] == "invalid-record"
    assert "record cannot be read" in annot.dataset_report(broken).html


@pytest.mark.parametrize("name", OPERATIONS)
def test_a_result_is_not_written_over_its_source(small, name):
    annot.write(small, "data", "voc")
    with pytest.raises(annot.OutputError, match="holds the source"):
        annot.write(call(name, "data"), "data", "voc", force=True)
    assert boxes(annot.read("data")) == boxes(small)


def test_a_run_stands_for_the_images_that_it_used():
    shutil.copytree(REPOSITORY / "tests/fixtures/run-2", "run")
    assert len(annot.read("run/data")) == 9
    assert annot.summarize("run")["splits"] == cli_json("inspect", "run")["splits"]
    assert (annot.summarize(Path("run"))["images"], len(annot.check("run").dataset)) == (8, 8)
    assert annot.summarize("run", split="val")["images"] == 4
    cli("inspect", "run", "--html", "command.html")
    annot.dataset_report("run").save("function.html")
    assert Path("function.html").read_bytes() == Path("command.html").read_bytes()


# The flags that say what to write or print, which in Python is a second call.
OUTPUT_FLAGS = {"out", "to", "images", "strict", "force", "fix", "html", "list_all", "as_json"}


@pytest.mark.parametrize(
    "command", ["check", "inspect", "split", "merge", "filter", "remap", "tile"]
)
def test_each_flag_is_a_keyword(command):
    flags = {each.name for each in typer.main.get_command(app).commands[command].params}
    function = annot.grid if command == "inspect" else getattr(annot, command)
    keywords = set(inspect.signature(function).parameters)
    if "class_names" in flags:  # --class is `classes`, and --classes is `class_list`
        flags = flags - {"class_names"} | {"class_list"}
    if command == "inspect":
        keywords |= {"unusual", "augmented", *inspect.signature(annot.augmented).parameters}
    assert flags - OUTPUT_FLAGS - {"data"} <= keywords
