"""Building and installing the package."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import venv
import zipfile
from pathlib import Path

import pytest

import annot
from tests.support import REPOSITORY, put

PIP = [sys.executable, "-m", "pip", "--quiet"]
PACKAGES = ("annot", "converters", "trainers")
LINKS = ("annot/converters", "annot/trainers")


def checkout(folder, links=True):
    """A copy of the sources. Without `links`, they are the plain files that git makes of them."""
    for name in PACKAGES:
        ignore = shutil.ignore_patterns("__pycache__", *PACKAGES)
        shutil.copytree(REPOSITORY / name, folder / name, ignore=ignore)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(REPOSITORY / name, folder)
    for link in LINKS:
        target = link.replace("annot", "..")
        if links:
            (folder / link).symlink_to(target, target_is_directory=True)
        else:
            put(folder / link, target)
    return folder


@pytest.mark.parametrize("links", [True, False], ids=["links", "plain files"])
@pytest.mark.parametrize("route", ["git", "sdist"])
def test_every_source_file_is_in_the_wheel_once(route, links, tmp_path):
    source = checkout(tmp_path / "source", links)
    put(source / "my-data/a.txt", "not for the package")
    if route == "git":
        git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@localhost"]
        for arguments in (["init"], ["add", "."], ["commit", "-m", "Start"]):
            subprocess.run([*git, *arguments], check=True, capture_output=True)
        origin = f"git+{source.as_uri()}"
    else:
        subprocess.run(
            [sys.executable, "-m", "hatchling", "build", "-t", "sdist"], cwd=source, check=True
        )
        (origin,) = source.glob("dist/*.tar.gz")
        with tarfile.open(origin) as sdist:
            assert all(each.isfile() and "my-data" not in each.name for each in sdist)
    subprocess.run(
        [*PIP, "wheel", "--no-deps", "--no-build-isolation", "--no-cache-dir", origin], check=True
    )
    with zipfile.ZipFile(*tmp_path.glob("*.whl")) as wheel:
        packed = [name for name in wheel.namelist() if name.startswith("annot/")]
    files = (file for name in PACKAGES for file in (source / name).rglob("*") if file.is_file())
    names = {file.relative_to(source).as_posix() for file in files} - set(LINKS)
    assert sorted(packed) == sorted(f"annot/{name.removeprefix('annot/')}" for name in names)


@pytest.mark.parametrize("links", [True, False], ids=["links", "plain files"])
def test_a_second_checkout_runs_its_own_code(links, tmp_path):
    script = "import annot.converters.spec as a, annot.trainers.settings as b; print(a.__file__, b.__file__)"
    printed = subprocess.check_output(
        [sys.executable, "-c", script], cwd=checkout(tmp_path, links), text=True
    )
    assert [Path(file).resolve().parents[1] for file in printed.split()] == [tmp_path] * 2


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(
        [*PIP, "wheel", "--no-deps", "-w", folder, checkout(folder / "source")], check=True
    )
    return next(folder.glob("*.whl"))


class Environment:
    """It has one requirement and nothing else. Call it to run one of its programs."""

    def __init__(self, folder, requirement):
        venv.create(folder)
        self.programs = folder / ("Scripts" if sys.platform == "win32" else "bin")
        self.variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        python = self.which("python")
        subprocess.run(
            [*PIP, "--python", python, "install", "--no-compile", requirement], check=True
        )

    def which(self, program):
        return shutil.which(program, path=self.programs)

    def __call__(self, program, *arguments, status=0):
        command = [self.which(program), *arguments]
        result = subprocess.run(command, capture_output=True, encoding="utf-8", env=self.variables)
        assert result.returncode == status, result.stderr
        return result


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    return Environment(tmp_path_factory.mktemp("core"), wheel)


def test_an_export_works_with_the_onnx_extra_alone(wheel, exported, run, blocks, page, tmp_path):
    from tests.videos import video

    deployed, file = Environment(tmp_path / "env", f"{wheel}[onnx]"), blocks[2].file
    script = (
        "import annot, importlib.util as u, sys; assert not u.find_spec('torch');"
        "found = annot.load(sys.argv[1])(sys.argv[2]); found.draw(); print(*found.labels)"
    )
    assert deployed("python", "-c", script, exported, file).stdout == "blue\n"
    printed = deployed("annot", "predict", exported, file, "-o", "out", "--draw", "--tile", "150")
    assert "Wrote coco to out" in printed.stdout
    clip = video("clip.mp4", [blocks[2].image] * 3)
    printed = deployed(
        "annot", "predict", exported, clip, "-o", "seen", "--draw", "--threshold", "0.5"
    )
    assert "Kept 3 boxes" in printed.stdout
    assert "[train]" in deployed("annot", "serve", run, status=1).stderr

    command = [deployed.which("annot"), "serve", exported, "--json"]
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "env": deployed.variables}
    with subprocess.Popen(command, **options) as server:
        try:
            page.goto(json.loads(server.stdout.readline())["url"])
            page.locator("input[type=file]").first.set_input_files(file)
            page.get_by_text("blue", exact=True).last.wait_for()
        finally:
            server.kill()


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
    outputs = "[[[20, 30, 80, 70, 0.9, 0]], [], []]"
    script = f"import annot; print(annot.from_predictions('voc', {outputs}, class_names=['fox']))"
    assert "1 box" in installed("python", "-c", script).stdout
    assert (
        "annot-toolkit[torch]"
        in installed("python", "-c", "from annot import to_torch", status=1).stderr
    )
    assert installed("annot", "--version").stdout == f"annot {annot.__version__}\n"


@pytest.mark.parametrize(
    ("arguments", "extra"),
    [
        ("train voc", "train"),
        ("predict detr voc -o out", "train"),
        ("predict model.onnx voc -o out", "onnx"),
        ("segment voc -o out", "train"),
        ("export run -o out", "train,onnx"),
        ("frames clip.mp4 -o out", "video"),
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
    put("model.onnx", "")
    printed = installed("annot", *arguments.split(), status=1).stderr
    assert f'pip install "annot-toolkit[{extra}]"' in printed
    assert "Traceback" not in printed
