"""Every other feature, through the command line and the Python API, and how its cost grows."""

import json
import shutil
from pathlib import Path

import annot
from annot.logs import findings_not_logged
from tests.benchmarks.commands import native, photographs
from tests.benchmarks.inputs import Labels
from tests.benchmarks.processes import ANNOT, measured, python, race

_IMAGES = 20_000
_READ = "import annot; data = annot.read('native')\n"
_WRITE = "; print(annot.write(result, 'out', 'annot', images='none').boxes_in)"
_ALONE = " -o out --images none"
_GUESSES = "guesses/results.json"
# The command, the same through the API, and how many times its output must count all the boxes.
_OPERATIONS = {
    "inspect": ("inspect native", "print(annot.summarize(data)['boxes'])", 1),
    "check": (
        "check native --ignore missing-image",
        "print(annot.check(data).to_dict()['boxes'])",
        1,
    ),
    "check --fix": (
        "check native --ignore missing-image --fix" + _ALONE,
        "result = annot.fix(data)" + _WRITE,
        1,
    ),
    "split": ("split native" + _ALONE, "result = annot.split(data)" + _WRITE, 1),
    "merge": ("merge native native" + _ALONE, "result = annot.merge(data, data)" + _WRITE, 2),
    "filter": (
        "filter native --min-size 20 --largest" + _ALONE,
        "result = annot.filter(data, min_size=20, largest=True)" + _WRITE,
        1,
    ),
    "remap": (
        "remap native --rename class1=class2" + _ALONE,
        "result = annot.remap(data, rename={'class1': 'class2'})" + _WRITE,
        1,
    ),
    "diff": ("diff native native", "print(annot.diff(data, data).unchanged)", 1),
    "eval": (f"eval native {_GUESSES}", f"print(annot.evaluate(data, '{_GUESSES}').to_dict())", 0),
    "audit": (f"audit native {_GUESSES}", f"print(annot.audit(data, '{_GUESSES}').to_dict())", 0),
    "dataset report": (
        "inspect native --html out/a.html",
        "annot.dataset_report(annot.check(data)).save('out/a.html'); print(len(data.annotations))",
        1,
    ),
    "evaluation report": (
        f"eval native {_GUESSES} --html out/a.html",
        f"e = annot.evaluate(data, '{_GUESSES}'); annot.report(e).save('out/a.html'); print(e)",
        0,
    ),
    "rows": (None, "print(sum(len(sample.annotations) for sample in data))", 1),
    "to_pandas": (None, "print(len(data.to_pandas()))", 1),
    "from_pandas": (None, "print(len(annot.from_pandas(data.to_pandas(), data).annotations))", 1),
    "from_pandas, another layout": (
        None,
        "table = data.to_pandas()[['path', 'width', 'height', 'label', 'x1', 'y1', 'x2', 'y2']]\n"
        "print(len(annot.from_pandas(table, image_dir='native').annotations))",
        1,
    ),
    "from_predictions": (
        None,
        "import numpy as np; rows = np.c_[data.boxes('xyxy'), np.ones(len(data.labels)), data.category_ids]\n"
        "outputs = np.split(rows, data.offsets[1:-1])\n"
        "print(annot.from_predictions(data, outputs, class_names=data.class_names))",
        1,
    ),
    "map": (None, "print(data.map(lambda sample: sample))", 1),
    "to_hf": (
        None,
        "print(sum(len(o['bbox']) for o in annot.to_hf(data)['train']['objects'][:]))",
        1,
    ),
}
_CONVERSIONS = [
    f"convert {source} {target}{_ALONE}"
    for source, target in (("voc", "coco"), ("yolo", "coco"), ("coco", "yolo"), ("coco", "voc"))
]


def _counts(labels, times):
    """With `times` 0, the output must count the images."""
    wanted = str(times * labels.checksum[0] or labels.images)
    return lambda _, printed: wanted in printed.replace(",", "")


def formats(bench):
    """Each format written from the native one, and read back."""
    labels = native(bench.enter(Labels, _IMAGES)).prepare("yolo")
    for format in annot.formats():
        name, folder = format.name, f"as-{format.name}"
        shutil.rmtree(folder, ignore_errors=True)
        # Formats that state no sizes are read with the images at hand.
        images = "yolo/images" if name in ("yolo", "darknet", "gemini", "openimages") else None
        found = ["--image-dir", images] if images else []

        def verify(_, __, folder=folder, images=images):
            shutil.rmtree(folder, ignore_errors=True)
            Path("out").rename(folder)
            with findings_not_logged():
                return len(annot.read(folder, image_dir=images).annotations) == labels.checksum[0]

        writing = {
            "annot": [*ANNOT, "convert", "annot", name, "native", *_ALONE.split()],
            "API": python(f"{_READ}annot.write(data, 'out', '{name}', images='none')"),
        }
        race(f"write {name}, {_IMAGES:,} images", writing, verify, bench.rounds)
        reading = {
            "annot": [*ANNOT, "inspect", folder, *found],
            "API": python(f"import annot; print(annot.read('{folder}', image_dir={images!r}))"),
        }
        race(f"read {name}, {_IMAGES:,} images", reading, _counts(labels, 1), bench.rounds, folder)


def operations(bench):
    """Operations, reports and the ways out to other libraries; tiles and grids of photographs."""
    labels = native(bench.enter(Labels, _IMAGES)).prepare("guesses")
    for name, (arguments, code, times) in _OPERATIONS.items():
        commands = {"annot": [*ANNOT, *arguments.split(), "--json"]} if arguments else {}
        commands["API"] = python(_READ + code)
        race(f"{name}, {_IMAGES:,} images", commands, _counts(labels, times), bench.rounds)
    bench.enter(photographs, 2000, 100)
    tiling = {
        "annot": [*ANNOT, "tile", "photos", "-o", "out", "--size", "1100"],
        "API": python(
            "import annot; annot.write(annot.tile(annot.read('photos'), size=1100), 'out', 'yolo')"
        ),
    }
    race(
        "tile, 100 JPEGs",
        tiling,
        lambda *_: len(list(Path("out").rglob("*.jpg"))) == 600,
        bench.rounds,
    )
    drawing = {
        "annot": [*ANNOT, "inspect", "photos", "-o", "out/grid.png"],
        "API": python("import annot; annot.grid(annot.read('photos')).save('out/grid.png')"),
    }
    race("grid", drawing, lambda *_: Path("out/grid.png").exists(), bench.rounds)


def growth(bench):
    """Time and memory at ten times the largest size, against that size. One run each."""
    lines = [*_CONVERSIONS, *filter(None, (each[0] for each in _OPERATIONS.values()))]
    for line in lines:
        figures = []
        for size in (max(bench.sizes), 10 * max(bench.sizes)):
            labels = native(bench.enter(Labels, size))
            source = line.split()[1]
            labels.prepare(*[source] * (source != "native"), *["guesses"] * (_GUESSES in line))
            figure, printed = measured([*ANNOT, *line.split(), "--json"], source)
            document = json.loads(printed)
            if document.get("images", size) % size or document.get("unchanged") == 0:
                raise SystemExit(f"{line}: the output is wrong")
            figures.append(figure)
        small, large = figures
        print(
            f"{line.removesuffix(_ALONE)} | {small.seconds:.2f} s, {small.megabytes:.0f} MB",
            f"{large.seconds:.2f} s, {large.megabytes:.0f} MB",
            f"{large.seconds / small.seconds:.1f}x the time, {large.megabytes / small.megabytes:.1f}x the memory",
            sep=" | ",
            flush=True,
        )
