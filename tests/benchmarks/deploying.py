"""Runs and their exports beside YOLO11n, from a file to its boxes, and the memory for a video.

    python -m tests.benchmarks.deploying RUN [RUN ...] --weights best.pt --python PYTHON

Each model is timed on its run's val images: called once for each file, and once with them all.
`--weights` is a YOLO11n, and PYTHON an interpreter that has Ultralytics. `--video` predicts with
the first export on one and on ten minutes of video. One line of JSON is printed for each figure.
"""

import argparse
import contextlib
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from PIL import Image

import annot
from annot import runs
from annot.video.writing import write_video
from tests.benchmarks.against_yolo import keep_ultralytics_offline
from tests.benchmarks.processes import ANNOT, measured

_TIMING = """
import json, statistics, sys, time
name, *files = sys.argv[1:]
{setup}
def milliseconds(job):
    seconds = []
    while len(seconds) < 3 and sum(seconds) < 10:
        began = time.perf_counter()
        job()
        seconds.append(time.perf_counter() - began)
    return round(1000 * statistics.median(seconds) / len(files), 1)
one(files[0]), many(files[:4])
each = milliseconds(lambda: [one(file) for file in files])
print(json.dumps({{"one by one": each, "as a list": milliseconds(lambda: many(files))}}))
"""
# With no cache, the features of a run's val images are computed as those of new ones would be.
_ANNOT = """
import os, annot
os.environ["ANNOT_CACHE"] = "no-cache"
one = many = annot.load(name)
"""
# Left alone, Ultralytics takes one of two cores. It gets a file of names, as it would make a single
# batch of a list, padded to a square.
_YOLO = """
import os, torch, ultralytics
model = ultralytics.YOLO(name)
if {onnx}:
    model = ultralytics.YOLO(model.export(format="onnx", dynamic=True, simplify=False))
one = lambda file: model.predict(file, verbose=False)
def many(files):
    open("files.txt", "w").write("\\n".join(files))
    return list(model.predict("files.txt", stream=True, verbose=False))
one(files[0])
torch.set_num_threads(os.cpu_count())
"""
_VIDEO_SIZE, _VIDEO_RATE = (640, 480), 25


def timed(setup, model, files, python=sys.executable):
    _, printed = measured([python, "-c", _TIMING.format(setup=setup), model, *files])
    return json.loads(printed.splitlines()[-1])


def say(**fields):
    print(json.dumps(fields), flush=True)


def measure_run(folder, name, arguments):
    run = runs.open_run(folder)
    data = runs.load_run_data(run).used_part()
    files = data.select_split("val").images["file"].to_pylist()[: arguments.images]
    recorded = {split: round(each["AP"], 4) for split, each in run.split_metrics.items()}
    say(run=name, form="run", AP=recorded, **timed(_ANNOT, folder, files))
    exports = [annot.export(run, f"{name}-fp32")]
    say(run=name, form="plain fp32 torch", **{"as a list": round(exports[0].torch.milliseconds, 1)})
    if arguments.int8:
        exports.append(annot.export(run, f"{name}-int8", int8=True))
    for export in exports:
        scores = {}
        for split in recorded:
            truth = data.select_split(split)
            scores[split] = round(
                annot.evaluate(truth, annot.predict(export, truth)).metrics["AP"], 4
            )
        figures = timed(_ANNOT, export.file, files)
        checked = round((export.int8 or export.onnx).milliseconds, 1)
        say(
            run=name,
            form=export.weights,
            AP=scores,
            refused=export.int8_refused,
            checked=checked,
            **figures,
        )
    if arguments.weights:
        for form in ("torch", "onnx"):
            setup = _YOLO.format(onnx=form == "onnx")
            say(
                run=name, form=f"YOLO11n {form}", **timed(setup, "yolo.pt", files, arguments.python)
            )
    return exports[0], files


def measure_video(export, files):
    """The longer video repeats the shorter, as a crowded frame takes more memory in either."""
    pictures = [Image.open(file).convert("RGB").resize(_VIDEO_SIZE) for file in files[:60]]
    for minutes in (1, 10):
        times = [frame / _VIDEO_RATE for frame in range(60 * minutes * _VIDEO_RATE)]
        write_video(Path("clip.mp4"), ((t, pictures[int(t) % len(pictures)]) for t in times))
        figure, _ = measured([*ANNOT, "predict", export, "clip.mp4", "-o", "out", "--draw"])
        rate = round(len(times) / figure.seconds, 1)
        say(video_minutes=minutes, frames_per_second=rate, megabytes=round(figure.megabytes))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("runs", nargs="+", type=lambda name: Path(name).absolute())
    parser.add_argument("--weights", type=lambda name: Path(name).absolute())
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--images", type=int, default=100, help="How many are timed.")
    parser.add_argument("--int8", action="store_true")
    parser.add_argument("--video", action="store_true")
    arguments = parser.parse_args()
    os.environ.update(OMP_NUM_THREADS=str(os.cpu_count()), ORT_DISABLE_TELEMETRY="1")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        if arguments.weights:
            keep_ultralytics_offline(Path(scratch))
            shutil.copy(arguments.weights, "yolo.pt")
        results = [
            measure_run(folder, "-".join(folder.parts[-2:]), arguments) for folder in arguments.runs
        ]
        if arguments.video:
            measure_video(*results[0])


if __name__ == "__main__":
    main()
