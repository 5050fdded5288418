"""Small inputs, and ways to look at results."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from PIL import Image
from typer.testing import CliRunner

import annot
from annot import Annotation, Box, Dataset, Sample
from annot.cli.main import app

REPOSITORY = Path(__file__).parent.parent
SHARED = (
    Path(os.environ["ANNOT_TEST_DATA"]).resolve() if os.environ.get("ANNOT_TEST_DATA") else None
)
FORMATS = [each.name for each in annot.formats()]


def unavailable(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not available")


def picture(path, size=(200, 100), color="gray", orientation=None, format=None):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    exif = Image.Exif()
    if orientation is not None:
        exif[274] = orientation
    Image.new("RGB", size, color).save(path, format, exif=exif if orientation is not None else b"")
    return path


def put(path, content):
    """Write text, bytes, or anything else as JSON."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(content, str | bytes):
        content = json.dumps(content, indent=1)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def load(path):
    return json.loads(Path(path).read_bytes())


def text(path):
    return Path(path).read_text(encoding="utf-8")


def small_dataset(folder):
    """Three images of 200x100 in two splits, one of them empty."""
    fox, owl = Annotation("fox", Box(20, 30, 80, 70)), Annotation("owl", Box(100, 10, 150, 90))
    rows = [("a.jpg", "train", [fox, owl]), ("b.jpg", "train", []), ("c.jpg", "val", [owl])]
    return Dataset.from_samples(
        Sample(
            name,
            200,
            100,
            objects,
            split=split,
            file=picture(folder / name, color=(60 * i, 90, 90)),
        )
        for i, (name, split, objects) in enumerate(rows)
    )


def one_image(*annotations, size=(200, 100), **fields):
    file = picture("pictures/a.jpg", size)
    return Dataset.from_samples([Sample("a.jpg", *size, annotations, file=file, **fields)])


def boxes(dataset, digits=2):
    """(path, label, x1, y1, x2, y2) of every box, sorted."""
    return sorted(
        (sample.path, each.label, *(round(value, digits) for value in each.box.xyxy))
        for sample in dataset
        for each in sample.annotations
    )


def codes(result):
    counts = {}
    for finding in result.findings:
        counts[finding.code] = counts.get(finding.code, 0) + finding.count
    return counts


def errors_of(*arguments, **options):
    """(file name, line, message) of each record that `read` refuses."""
    with pytest.raises(annot.DataError) as caught:
        annot.read(*arguments, **options)
    return [(Path(each.file).name, each.line, each.message) for each in caught.value.findings]


def voc_object(name="fox", box=(20, 30, 80, 70), more=""):
    sides = "".join(f"<{t}>{v}</{t}>" for t, v in zip(("xmin", "ymin", "xmax", "ymax"), box))
    return f"<object><name>{name}</name>{more}<bndbox>{sides}</bndbox></object>"


def voc_xml(*objects, name="a.jpg", size=(200, 100), header=""):
    sized = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    lines = [
        "<annotation>",
        f"<filename>{name}</filename>{header}{sized}",
        *objects,
        "</annotation>",
    ]
    return "\n".join(lines)


def coco_json(*annotations, images=None, categories=None):
    usual = {"image_id": 1, "category_id": 1, "bbox": [20, 30, 60, 40]}
    return {
        "images": images or [{"id": 1, "file_name": "a.jpg", "width": 200, "height": 100}],
        "categories": categories or [{"id": 1, "name": "fox"}],
        "annotations": [{"id": i, **usual, **each} for i, each in enumerate(annotations, 1)],
    }


def cli(*arguments, status=0):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def cli_json(*arguments, status=0):
    return json.loads(cli(*arguments, "--json", status=status).stdout)


PROGRAM = [sys.executable, "-m", "annot"]


def process(*arguments, **options):
    command = [*PROGRAM, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=600, **options)


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)
