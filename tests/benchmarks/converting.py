"""Conversion beside the peers."""

import os

from tests.benchmarks import peers
from tests.benchmarks.inputs import KINDS, Labels
from tests.benchmarks.outputs import holds
from tests.benchmarks.processes import ANNOT, python, race

JOBS = (("voc", "coco"), ("yolo", "coco"), ("coco", "yolo"), ("coco", "voc"))
_CREATING = """
import os
os.mkdir("out")
for number in range({}):
    file = os.open(f"out/{{number:012d}}.txt", os.O_WRONLY | os.O_CREAT)
    os.write(file, b"x" * {})
    os.close(file)
"""


def _race(bench, labels, source, target, rivals):
    commands = {
        "annot": [*ANNOT, "convert", source, target, "-o", "out", "--images", "none"],
        "API": python(
            f"import annot; annot.convert('{source}', 'out', '{target}', format='{source}', images='none')"
        ),
    }
    commands |= {name: peers.converting(bench.peers, name, source, target) for name in rivals}
    if target != "coco" and labels.kind == "plain":
        size = {"voc": 1900, "yolo": 290}[target]
        commands["creating the files"] = python(_CREATING.format(labels.images, size))

    def verify(name, _):
        if name == "creating the files":
            return len(os.listdir("out")) == labels.images
        # The peers differ by a pixel in what they take VOC's numbers to mean.
        return holds(labels, target, 2.1 if name in rivals else 0.002)

    title = f"{source} to {target}, {labels.images:,} {labels.kind} images"
    race(title, commands, verify, bench.rounds, source)


def convert(bench):
    """VOC, YOLO and COCO at each size. supervision decodes every image, so it stops at 20,000."""
    for size in bench.sizes:
        labels = bench.enter(Labels, size).prepare("voc", "coco", "yolo", "flat")
        slowest = ("supervision",) if size > 20_000 else ()
        rivals = [name for name in (*peers.IN_PYTHON, "hotcoco") if name not in slowest]
        for job in JOBS:
            _race(bench, labels, *job, bench.among(rivals))


def variety(bench):
    """The same with polygons, dense images, and long names in nested folders."""
    for kind, size in zip(KINDS[1:], (20_000, 2000, 20_000)):
        labels = bench.enter(Labels, size, kind).prepare("voc", "coco", "yolo")
        for source, target in JOBS:
            # labelformat reads no YOLO polygon and no sub-folder, and writes no VOC sub-folder.
            able = {"polygons": source != "yolo", "nested": target == "yolo"}.get(kind, True)
            _race(bench, labels, source, target, bench.among(["labelformat"] * able))
