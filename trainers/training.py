"""Fine-tuning a detector on a dataset, from start to finished run."""

import importlib.util
import os
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from annot.analysis.evaluation import Evaluation
from annot.analysis.runs import DATA, MODEL, Run, open_run
from annot.converters.options import Data, ReadOptions
from annot.converters.reading import read, read_with
from annot.converters.writing import files_of
from annot.logs import unlogged
from annot.media.marker import read_marker
from annot.media.output import check_destination
from annot.schema.errors import SetupError, UsageError
from annot.settings import check_keywords
from annot.trainers.detections import scored
from annot.trainers.devices import processes
from annot.trainers.engine import Engine
from annot.trainers.inference import detect_all, readied
from annot.trainers.loop import Loop
from annot.trainers.models import loading
from annot.trainers.preflight import preflight
from annot.trainers.range_test import RANGE_TEST
from annot.trainers.run_folder import RunFolder
from annot.trainers.selection import with_training_splits
from annot.trainers.settings import PredictSettings, TrainSettings
from annot.trainers.settings_file import settings_file
from annot.trainers.starting import new_detector, start_engine


def train(
    data: Data,
    out: str | os.PathLike[str] = "run",
    *,
    config: str | os.PathLike[str] | None = None,
    resume: bool = False,
    force: bool = False,
    **options: Any,
) -> Run:
    """Fine-tune a detector into the run folder `out`.

    `options` are the fields of `TrainSettings` and `ReadOptions`, and overrule the file `config`.
    With `resume`, the run goes on with the data and settings that it saved.
    """
    check_keywords(options, TrainSettings, ReadOptions)
    settings = TrainSettings.pick(settings_file(config) | options)
    ranks = processes()
    if resume:
        run = open_run(Path(out))
        _check_same_settings(run, options)
        if run.finished:
            return run
        settings = TrainSettings(**{**run.settings, "model": run.model})
        dataset = read(run.path / DATA, "annot")
        detector = new_detector(settings, dataset)[0]
        detector.card.size_wh = run.image_size_wh
        return _fit(
            Engine(detector, settings), RunFolder(run, ranks.is_main_process), time.monotonic()
        )

    if settings.tensorboard and not importlib.util.find_spec("tensorboard"):
        raise SetupError("--tensorboard needs the package: pip install tensorboard")
    dataset = with_training_splits(read_with(data, ReadOptions.pick(options)), settings.seed)
    sources = [*files_of(dataset), *([loading.resolved(settings.model)] if settings.model else [])]
    marker = read_marker(Path(out))
    check_destination(Path(out), force or bool(marker and marker.kind == RANGE_TEST), sources)
    dataset = preflight(dataset)
    ranks.wait_for_everyone()
    engine, name, wanted = start_engine(settings, dataset)
    started = time.monotonic()
    run = Run(
        run=os.fspath(out),
        model=name,
        requested_model=wanted,
        device=f"{ranks.num_processes} x {engine.device.type}",
        image_size_wh=engine.detector.input_size((1, 1)),
        settings=asdict(engine.settings),
    )
    folder = RunFolder(run, ranks.is_main_process)
    folder.create(dataset)
    ranks.wait_for_everyone()
    return _fit(engine, folder, started)


def _check_same_settings(run: Run, options: dict[str, Any]) -> None:
    for name, value in options.items():
        saved = run.settings.get(name, value)
        if value != saved and (name != "model" or loading.resolved(value) != run.requested_model):
            raise UsageError(
                f"The run has {name} {saved}, and resuming cannot change it to {value}."
            )


def _fit(engine: Engine, folder: RunFolder, started: float) -> Run:
    with unlogged():
        run, dataset = folder.run, read(folder.path / DATA, "annot")
    loop = Loop(engine, dataset.select_split("train"), dataset.select_split("val"), folder, started)
    if checkpoint := folder.load_checkpoint():
        loop.resume(checkpoint)
    loop.run()
    engine.accelerator.wait_for_everyone()

    # The saved model makes the final predictions, so they are what any later use of it gives.
    detector = loading.load(run.path / MODEL)
    detector.card.precision = engine.settings.precision
    predicting = readied(detector, PredictSettings())
    results: dict[str, Evaluation] = {}
    for split in ("val", "test"):
        if split in dataset.splits:
            part = dataset.select_split(split)
            found = detect_all(detector, part, predicting)
            results[split], run.split_metrics[split] = scored(part, found, detector)
            run.metrics = run.split_metrics[split]
    run.threshold = detector.card.threshold = results["val"].threshold
    run.epochs, run.best_epoch = loop.epoch, loop.position.best_epoch
    run.minutes, run.images_per_second = loop.position.seconds / 60, loop.images_per_second
    run.finished = True
    if folder.writes:
        detector.card.save(run.path / MODEL)
    folder.finish(loop.position.history, results)
    engine.accelerator.wait_for_everyone()
    return run
