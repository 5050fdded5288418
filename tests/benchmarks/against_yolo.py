"""`annot train` beside YOLO11n on a CPU, each with its defaults, scored by pycocotools.

    python -m tests.benchmarks.against_yolo DATA [DATA ...] --weights yolo11n.pt --python PYTHON

PYTHON is an interpreter that has Ultralytics, which is under the AGPL and so is not among annot's
dependencies. annot starts from an empty feature cache. One line of JSON is printed for each run.
"""

import argparse
import contextlib
import io
import json
import os
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import annot
from tests.benchmarks.processes import ANNOT, measured

SPLITS = ("val", "test")

# Left alone, Ultralytics takes one of two cores.
_TRAIN_YOLO = """
import os, sys
import ultralytics.utils.torch_utils
from ultralytics import YOLO
ultralytics.utils.torch_utils.NUM_THREADS = os.cpu_count()
weights, data, minutes, folder = sys.argv[1:]
YOLO(weights).train(data=data, time=float(minutes) / 60, project=folder, name="run", plots=False)
"""
_PREDICT_YOLO = """
import json, sys
from ultralytics import YOLO
model = YOLO(sys.argv[1])
rows = [
    [result.path, result.names[int(label)], score, box]
    for result in model.predict(sys.argv[2], conf=0.001, stream=True, verbose=False)
    for *box, score, label in result.boxes.data.tolist()
]
json.dump(rows, open(sys.argv[3], "w"))
"""


def keep_ultralytics_offline(folder):
    """Without these it asks outside hosts for updates, packages and a font."""
    import matplotlib

    font = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
    (folder / "Ultralytics").mkdir()
    shutil.copy(font, folder / "Ultralytics" / "Arial.ttf")
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=str(folder))


def with_yolo(data, minutes, folder, arguments):
    keep_ultralytics_offline(folder)
    copy = folder / "data"
    annot.convert(data, copy, to="yolo")
    script = [arguments.python, "-c", _TRAIN_YOLO, arguments.weights]
    figure, _ = measured([*script, copy / "data.yaml", str(minutes), folder])
    found = {}
    for split in SPLITS:
        best, images = folder / "run" / "weights" / "best.pt", copy / "images" / split
        measured([arguments.python, "-c", _PREDICT_YOLO, best, images, folder / "found.json"])
        found[split] = json.loads((folder / "found.json").read_text(encoding="utf-8"))
    return figure, found


def with_annot(data, minutes, folder, arguments, model=()):
    os.environ["ANNOT_CACHE"] = str(folder / "cache")
    run = folder / "run"
    figure, _ = measured([*ANNOT, "train", data, "-o", run, "--max-minutes", str(minutes), *model])
    found = {
        split: [
            [sample.path, each.label, each.score, each.box.to_format("xyxy")]
            for sample in annot.predict(run, data, split=split, threshold=0)
            for each in sample.annotations
        ]
        for split in SPLITS
    }
    return figure, found


def scored(truth, rows):
    """AP and AP50 of rows of file, label, score and xyxy."""
    image_ids = {Path(sample.path).stem: number for number, sample in enumerate(truth, 1)}
    class_ids = {name: number for number, name in enumerate(truth.class_names, 1)}

    def record(file, label, xyxy, **more):
        left, top, right, bottom = xyxy
        return {
            "image_id": image_ids[Path(file).stem],
            "category_id": class_ids[label],
            "bbox": [left, top, right - left, bottom - top],
            "area": (right - left) * (bottom - top),
            "iscrowd": 0,
            **more,
        }

    boxes = [(sample.path, each) for sample in truth for each in sample.annotations]
    labels = COCO()
    labels.dataset = {
        "info": {},
        "images": [{"id": number} for number in image_ids.values()],
        "categories": [{"id": number} for number in class_ids.values()],
        "annotations": [
            record(file, each.label, each.box.to_format("xyxy"), id=number)
            for number, (file, each) in enumerate(boxes, 1)
        ],
    }
    with contextlib.redirect_stdout(io.StringIO()):
        labels.createIndex()
        found = [record(file, label, xyxy, score=score) for file, label, score, xyxy in rows]
        judge = COCOeval(labels, labels.loadRes(found), "bbox")
        judge.evaluate(), judge.accumulate(), judge.summarize()
    return {"AP": round(float(judge.stats[0]), 3), "AP50": round(float(judge.stats[1]), 3)}


TOOLS = {
    "annot": with_annot,
    "fast": partial(with_annot, model=["--model", "fast"]),
    "yolo": with_yolo,
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", nargs="+", type=Path, help="With train, val and test splits.")
    parser.add_argument("--minutes", type=float, nargs="+", default=[5])
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=list(TOOLS))
    parser.add_argument("--weights", help="The published yolo11n.pt.")
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument(
        "--keep", type=lambda name: Path(name).absolute(), help="A folder for the runs."
    )
    arguments = parser.parse_args()
    if "yolo" in arguments.tools and not Path(arguments.weights or "").is_file():
        parser.error("--weights must name the file yolo11n.pt")
    os.environ["OMP_NUM_THREADS"] = str(os.cpu_count())
    for minutes in arguments.minutes:
        for data in arguments.data:
            data = data.absolute()
            truth = annot.read(data)
            for tool in arguments.tools:
                with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
                    folder = Path(scratch)
                    if arguments.keep:
                        folder = arguments.keep / f"{data.name}-{tool}-{minutes:g}"
                        folder.mkdir(parents=True)
                    figure, found = TOOLS[tool](data, minutes, folder, arguments)
                scores = {each: scored(truth.select_split(each), found[each]) for each in SPLITS}
                line = {"data": data.name, "tool": tool, "minutes": minutes, **scores}
                spent = {"seconds": round(figure.seconds), "megabytes": round(figure.megabytes)}
                print(json.dumps(line | spent), flush=True)


if __name__ == "__main__":
    main()
