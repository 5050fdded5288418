import ast
import subprocess
import sys

import pytest

import annot
from tests.support import REPOSITORY, text

ORDER = """
    findings errors notebook logs settings keywords arrays runtime images schema notes files output
    feature_cache converters runs matching duplicates evaluation summary differences interop
    prepare checks render video
    trainers auditing labelling viewer sharing cli
"""
LAYERS = {name: rank for rank, name in enumerate(ORDER.split())}
HEAVY = {"torch", "transformers", "matplotlib", "fiftyone", "datasets"}


def sources():
    for top in ("annot", "converters", "trainers"):
        for file in (REPOSITORY / top).rglob("*.py"):
            yield file, file.relative_to(REPOSITORY).with_suffix("").parts[top == "annot" :]


def test_imports_run_one_way():
    for file, (package, *_) in sources():
        for node in ast.walk(ast.parse(text(file))) if package in LAYERS else ():
            if isinstance(node, ast.ImportFrom) and node.module.startswith("annot."):
                imported = node.module.split(".")[1]
                assert LAYERS[imported] <= LAYERS[package], f"{file} imports {node.module}"


@pytest.mark.parametrize("target", ["coco", "hf"])
def test_convert_loads_nothing_heavy(small, target):
    annot.write(small, "voc", "voc")
    script = (
        "import sys, annot; assert 'numpy' not in sys.modules\n"
        "from annot.cli.main import app; assert 'numpy' not in sys.modules\n"
        f"app(['convert', 'auto', '{target}', 'voc'], standalone_mode=False)\n"
        "print(*sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], encoding="utf-8")
    assert "3 boxes in, 3 out" in printed
    assert HEAVY.isdisjoint(printed.split())
