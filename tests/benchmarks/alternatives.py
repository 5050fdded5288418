"""annot's hand-made pieces beside the library, or the plain code, that could replace each."""

import os
import subprocess
import sys

import annot
from tests.benchmarks.commands import native
from tests.benchmarks.inputs import Labels, put
from tests.benchmarks.outputs import holds
from tests.benchmarks.processes import python, race

# Each is run before the program, and swaps one piece.
_LOKY = """
import annot.runtime.parallel as parallel
def in_processes(function, batches):
    if len(batches) < 6:
        yield from map(function, batches)
    else:
        import loky
        yield from loky.get_reusable_executor(parallel.cores()).map(function, batches)
parallel.in_processes = in_processes
"""
_WITH_PANDAS = """
import annot.cli.command
annot.cli.command.keep_pandas_out_of_arrow = lambda: None
"""
# It writes no flag, mask or extra field, which is in its favour.
_DICTS = """
import annot.cli.startup
annot.cli.startup.tune_process()
import msgspec
from annot.converters.coco import record_texts
def lines(self, ids, keypoints=True):
    for start in range(0, len(ids), 20_000):
        part, xyxy = self._table[start : start + 20_000], self._xyxy[start : start + 20_000]
        xywh = record_texts.convert_boxes(xyxy, "xyxy", "xywh")
        columns = (
            ids[start : start + 20_000],
            self._image_ids.take(part["image_id"]).cast("int64").to_numpy(),
            self._category_ids.take(part["category_id"]).cast("int64").to_numpy(),
            xywh,
            record_texts.box_areas(xyxy),
        )
        rows = zip(*(column.tolist() for column in columns), part["polygons"].to_pylist())
        yield b",\\n".join(
            msgspec.json.encode({"id": key, "image_id": image, "category_id": category, "bbox": box,
                                 "area": area, "iscrowd": 0, "segmentation": rings or []})
            for key, image, category, box, area, rings in rows
        )
record_texts.RecordTexts.lines = lines
"""


def _swap(bench, labels, source, name, patch):
    folder = "native" if source == "annot" else source
    arguments = ["annot", "convert", source, "coco", folder, "-o", "out", "--images", "none"]
    start = f"import sys; sys.argv = {arguments}\n"
    program = "\nfrom annot.cli.main import main; main()"
    commands = {"annot": python(start + program), name: python(start + patch + program)}
    title = f"{source} to coco, {labels.images:,} {labels.kind} images"
    race(title, commands, lambda *_: holds(labels, "coco", 0.002), bench.rounds, folder)


def alternatives(bench):
    """The worker pool, the hook that hides pandas, the spliced JSON and the lazy names."""
    libraries = bench.work / "libraries"
    if not libraries.exists():
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--target", libraries]
        subprocess.run([*install, "loky", "lazy_loader"], check=True)
    os.environ["PYTHONPATH"] = str(libraries)
    for size in bench.sizes:
        labels = native(bench.enter(Labels, size)).prepare("voc", "yolo")
        _swap(bench, labels, "voc", "loky", _LOKY)
        _swap(bench, labels, "yolo", "loky", _LOKY)
        _swap(bench, labels, "voc", "with pandas", _WITH_PANDAS)
        _swap(bench, labels, "annot", "dicts", _DICTS)
    _swap(bench, native(bench.enter(Labels, 20_000, "polygons")), "annot", "dicts", _DICTS)

    imports = (f"from .module import {name} as {name}\n" for name in dir(annot))
    put("lazy/__init__.pyi", "".join(imports))
    put(
        "lazy/__init__.py",
        "import lazy_loader; names = lazy_loader.attach_stub(__name__, __file__)",
    )
    commands = {"annot": python("import annot"), "lazy_loader": python("import lazy")}
    race("import", commands, lambda _, printed: not printed, 5 * bench.rounds)
    del os.environ["PYTHONPATH"]
