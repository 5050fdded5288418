"""The built wheel, in an environment that has nothing else."""

import json
import shutil
import subprocess
import sys
import venv

import pytest

import annot
from tests.support import REPOSITORY

SOURCES = ("annot", "converters", "trainers", "pyproject.toml", "README.md", "LICENSE")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Runs a program of that environment."""
    folder = tmp_path_factory.mktemp("install")
    (folder / "source").mkdir()
    for name in SOURCES:
        copy = shutil.copytree if (REPOSITORY / name).is_dir() else shutil.copy
        copy(REPOSITORY / name, folder / "source" / name)
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "-w", folder, folder / "source"], check=True)
    venv.create(folder / "env")
    programs = folder / "env" / ("Scripts" if sys.platform == "win32" else "bin")
    python = shutil.which("python", path=programs)
    subprocess.run(
        [*pip, "--python", python, "install", "--no-compile", *folder.glob("*.whl")], check=True
    )

    def run(program, *arguments, status=0):
        command = [shutil.which(program, path=programs), *arguments]
        result = subprocess.run(command, capture_output=True, encoding="utf-8")
        assert result.returncode == status, result.stderr
        return result

    return run


def test_the_core_works_without_the_extras(installed, small):
    annot.write(small, "voc", "voc")
    absent = "import importlib.util as u; print([u.find_spec(n) for n in ('torch', 'fiftyone', 'trainers')])"
    assert installed("python", "-c", absent).stdout == "[None, None, None]\n"
    for target in ("coco", "hf", "annot"):
        assert "3 boxes in, 3 out" in installed("annot", "convert", "voc", target).stdout
    assert (
        "3 boxes"
        in installed("annot", "inspect", "hf", "-o", "grid.png", "--html", "a.html").stdout
    )
    assert "3 images checked: 0 errors" in installed("annot", "check", "annot").stdout
    scored = installed("annot", "eval", "voc", "coco", "--html", "b.html", "--json")
    assert json.loads(scored.stdout)["metrics"]["AP"] == pytest.approx(1)
    # The folder called annot that was just written must not stand in for the package.
    rows = installed("python", "-c", "import annot; print(len(annot.read('annot').to_pandas()))")
    assert rows.stdout == "3\n"
    assert installed("annot", "--version").stdout == f"annot {annot.__version__}\n"


@pytest.mark.parametrize(
    ("arguments", "extra"),
    [
        ("train voc", "train"),
        ("predict detr voc -o out", "train"),
        ("inspect voc --augmented", "train"),
        ("audit voc --folds 2", "train"),
        ("demo", "train"),
        ("view voc", "view"),
        ("pull name -o out", "view"),
        ("serve run", "serve"),
        ("publish voc owner/name", "hf"),
    ],
)
def test_a_missing_extra_prints_its_install_line(installed, small, arguments, extra):
    annot.write(small, "voc", "voc")
    printed = installed("annot", *arguments.split(), status=1).stderr
    assert f'pip install "annot-toolkit[{extra}]"' in printed
    assert "Traceback" not in printed
