import subprocess
from pathlib import Path

import annot
from tests.support import load, process


def test_the_demo_takes_real_weights_down_the_whole_path(detr):
    result = process("demo", "--minutes", 0.2, stdin=subprocess.DEVNULL)
    assert result.returncode == 0, result.stderr
    printed = [line.split()[2] for line in result.stderr.splitlines() if line.startswith("$ annot")]
    assert printed == ["convert", "inspect", "train", "eval", "inspect"]
    assert "swapped corners put in order" in result.stderr
    assert "The results are in annot-demo" in result.stdout
    assert Path("annot-demo/predictions.png").is_file()
    assert load("annot-demo/run/run.json")["model"] == detr
    assert annot.evaluate("annot-demo/run").splits == ["test"]
