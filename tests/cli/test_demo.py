import subprocess
from pathlib import Path

import pytest

import annot
from tests.support import cli, cli_json, load, process, put


def test_the_demo_takes_real_weights_down_the_whole_path(dinov2):
    result = process("demo", "--minutes", 0.2, stdin=subprocess.DEVNULL)
    assert result.returncode == 0, result.stderr
    printed = [line.split()[2] for line in result.stderr.splitlines() if line.startswith("$ annot")]
    assert printed == ["convert", "inspect", "train", "eval", "inspect"]
    assert "swapped corners put in order" in result.stderr
    assert "The results are in annot-demo" in result.stdout
    assert Path("annot-demo/predictions.png").is_file()
    assert load("annot-demo/run/run.json")["model"] == "dinov2"
    assert annot.evaluate("annot-demo/run").splits == ["test"]


@pytest.mark.parametrize(
    "file", ["voc/JPEGImages/own.jpg", "voc/Annotations/val_000.xml", "run/notes.txt", "grid.png"]
)
def test_a_second_demo_spares_the_users_files(file):
    cli("demo", "--minutes", 0)
    own = put(f"annot-demo/{file}", "own")
    assert file in cli("demo", "--minutes", 0, "-o", "annot-demo", status=1).stderr
    assert Path(cli_json("demo", "--minutes", 0)["voc"]) == Path("annot-demo-2/voc")
    assert own.read_bytes() == b"own"


def test_a_second_demo_replaces_its_drawings_but_no_output_of_another_command():
    for _ in range(2):
        assert Path(cli_json("demo", "--minutes", 0)["voc"]) == Path("annot-demo/voc")
    annot.convert("annot-demo/voc", "annot-demo/coco", "coco")
    for out in ("annot-demo", "annot-demo/coco"):
        assert "--force" not in cli("demo", "--minutes", 0, "-o", out, status=1).stderr
    assert len(annot.read("annot-demo/coco")) == 136
