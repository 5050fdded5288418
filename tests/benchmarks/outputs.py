"""The number of boxes in an output and the sum of their sides, read without annot."""

import json
from pathlib import Path
from xml.etree import ElementTree

from tests.benchmarks.inputs import HEIGHT, WIDTH


def _coco(folder):
    for file in folder.rglob("*.json"):
        for each in json.loads(file.read_bytes())["annotations"]:
            yield each["bbox"][2] + each["bbox"][3]


def _voc(folder):
    for file in folder.rglob("*.xml"):
        for box in ElementTree.parse(file).iter("bndbox"):
            x1, y1, x2, y2 = (float(box.findtext(t)) for t in ("xmin", "ymin", "xmax", "ymax"))
            yield x2 - x1 + y2 - y1


def _yolo(folder):
    for file in folder.rglob("*.txt"):
        for line in file.read_text(encoding="utf-8").splitlines():
            if len(numbers := list(map(float, line.split()[1:]))) == 4:
                yield numbers[2] * WIDTH + numbers[3] * HEIGHT
            elif numbers:
                xs, ys = numbers[0::2], numbers[1::2]
                yield (max(xs) - min(xs)) * WIDTH + (max(ys) - min(ys)) * HEIGHT


def holds(labels, format, tolerance, folder="out"):
    """`tolerance` is in pixels for each box."""
    sides = list({"coco": _coco, "voc": _voc, "yolo": _yolo}[format](Path(folder)))
    count, total = labels.checksum
    return len(sides) == count and abs(sum(sides) - total) <= tolerance * count
