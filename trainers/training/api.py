"""Fine-tuning a detector on a dataset, from start to finished run."""

import importlib.util
import os
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

from annot.converters.native.images import SINCE_STORING
from annot.converters.options import Data, ReadOptions
from annot.converters.reading.api import read_with
from annot.converters.reading.inputs import inputs_of
from annot.errors import DataError, SetupError, UsageError
from annot.evaluation.result import Evaluation
from annot.logs import logger
from annot.runs import MODEL, Run, RunData, is_run, open_run, run_data
from annot.schema.dataset import Dataset
from annot.trainers.data.lineage import Met, lineage_of, save_lineage
from annot.trainers.data.preflight import check_box_format, preflight
from annot.trainers.data.selection import with_training_splits
from annot.trainers.devices import best_precision, chosen_device, memory_explained, processes
from annot.trainers.models import loading
from annot.trainers.prediction.detections import scored
from annot.trainers.prediction.inference import detect_all, readied
from annot.trainers.settings import PredictSettings, TrainSettings
from annot.trainers.training.engine import Engine
from annot.trainers.training.loop import Loop
from annot.trainers.training.resuming import files_in
from annot.trainers.training.run_folder import RunFolder, claimed_for_run, held_for_resuming
from annot.trainers.training.settings_file import settings_file
from annot.trainers.training.setup import fit_passes, new_detector, start_engine

# What may differ when a run is resumed, as it may be on another machine.
_OF_THE_MACHINE = ("device", "precision", "compile")


@memory_explained("Lower --image-size, or choose a smaller --model.")
def train(
    data: Data | None = None,
    out: str | os.PathLike[str] = "run",
    *,
    config: str | os.PathLike[str] | None = None,
    resume: bool = False,
    force: bool = False,
    settings: TrainSettings = TrainSettings(),
    reading: ReadOptions = ReadOptions(),
) -> Run:
    """Fine-tune a detector into the run folder `out`.

    Keywords overrule the file `config`.
    With `resume`, the run goes on with the data and settings that it saved. If `data` is
    given then, it must be the same data.
    """
    given = settings.given
    settings = TrainSettings(**{**settings_file(config), **given})
    if resume:
        run = open_run(Path(out))
        _check_same_settings(run, given)
        files = None
        if data is not None and data != "":
            files = files_in(read_with(data, replace(reading, split=None)), run)
        if run.finished:
            return run
        with held_for_resuming(run.path):
            return _resume(run, given, reading.image_dir, files)
    if data is None:
        raise UsageError("Give the data to train on.")
    if settings.tensorboard and not importlib.util.find_spec("tensorboard"):
        raise SetupError("--tensorboard needs the package: pip install tensorboard")
    whole = read_with(data, replace(reading, split=None))
    check_box_format(whole, settings.trust_boxes)
    lineage = lineage_of(settings.model)
    chosen = with_training_splits(whole, settings.seed, reading.split, lineage)
    with claimed_for_run(Path(out), force, _inputs(whole, settings.model)):
        return _start(chosen, lineage, settings, out, reading.image_dir)


def _inputs(dataset: Dataset, model: str | None) -> Iterator[str]:
    yield from inputs_of(dataset)
    if model:
        yield loading.resolved(model)
        if is_run(model):
            yield from inputs_of(run_data(open_run(model)).whole)


def _start(
    chosen: RunData,
    lineage: list[Met],
    settings: TrainSettings,
    out: str | os.PathLike[str],
    image_dir: Path | None,
) -> Run:
    ranks = processes()
    chosen = preflight(chosen)
    dataset = chosen.used_part()
    ranks.wait_for_everyone()
    engine, name, wanted = start_engine(settings, dataset)
    started = time.monotonic()
    run = Run(
        run=os.fspath(out),
        model=name,
        requested_model=wanted,
        device=engine.description,
        image_size_wh=engine.detector.input_size((1, 1)),
        settings=asdict(engine.settings),
        images={str(split): int(dataset.in_split(split).sum()) for split in dataset.splits},
        unused_images=dict(Counter(each.reason for each in chosen.unused)),
    )
    folder = RunFolder(run, ranks.is_main_process)
    folder.create(chosen)
    if lineage and folder.writes:
        save_lineage(lineage, run.path)
    ranks.wait_for_everyone()
    return _fit(engine, folder, _stored_data(run, image_dir), started)


def _resume(
    run: Run, options: Mapping[str, Any], image_dir: Path | None, files: list[str | None] | None
) -> Run:
    changes = {name: options[name] for name in _OF_THE_MACHINE if name in options}
    saved = {f.name: run.settings[f.name] for f in fields(TrainSettings) if f.name in run.settings}
    settings = TrainSettings(**{**saved, "model": run.model, **changes})
    if "precision" not in changes and settings.precision != "fp32":
        device = chosen_device(settings.device)
        if not run.device.endswith(device.type) or best_precision(device) == "fp16":
            settings = replace(settings, precision=best_precision(device))
    dataset = _stored_data(run, image_dir, files)
    detector = new_detector(settings, dataset)[0]
    detector.card.size_wh = run.image_size_wh
    engine = Engine(detector, settings)
    run.device = engine.description
    engine.pass_size = options.get("batch_size") or engine.pass_size
    return _fit(engine, RunFolder(run, engine.ranks.is_main_process), dataset, time.monotonic())


def _check_same_settings(run: Run, options: Mapping[str, Any]) -> None:
    for name, value in options.items():
        saved = run.settings.get(name, value)
        if name in (*_OF_THE_MACHINE, "trust_boxes") or (
            name == "batch_size" and (value or 0) < saved
        ):
            continue  # a smaller batch adds up to the run's own over several passes
        if value != saved and (name != "model" or loading.resolved(value) != run.requested_model):
            raise UsageError(
                f"The run has {name} {saved}, and resuming cannot change it to {value}."
            )


def _stored_data(
    run: Run, image_dir: Path | None, files: list[str | None] | None = None
) -> Dataset:
    """`files` stand in for the images that are no longer where the run had them."""
    data = run_data(run, image_dir)
    if files:
        found = [own or other for own, other in zip(data.whole.images["file"].to_pylist(), files)]
        data = data._replace(whole=data.whole.with_images(file=found))
    dataset = data.used_part()
    changes = [each for each in dataset.findings if each.code in SINCE_STORING]
    if not dataset.has_pixels.all():
        raise DataError("The run cannot go on without all the images that it uses.", changes)
    return dataset.with_findings(())  # the losses of the labels are not those of the predictions


def _fit(engine: Engine, folder: RunFolder, dataset: Dataset, started: float) -> Run:
    run = folder.run
    loop = Loop(engine, dataset.select_split("train"), dataset.select_split("val"), folder, started)
    if engine.ranks.num_processes > 1 and engine.device.type == "cuda":
        fit_passes(engine, dataset.select_split("train"))
    if checkpoint := folder.load_checkpoint():
        loop.resume(checkpoint)
    loop.run()
    engine.ranks.wait_for_everyone()

    # The saved model makes the final predictions, so they are what any later use of it gives.
    detector = loading.load(run.path / MODEL)
    detector.card.precision = engine.settings.precision
    predicting = readied(detector, PredictSettings(device=engine.settings.device))
    results: dict[str, Evaluation] = {}
    for split in ("val", "test"):
        if split in dataset.splits:
            part = dataset.select_split(split)
            found = list(detect_all(detector, part, predicting).values())
            results[split], run.split_metrics[split] = scored(part, found, detector)
            run.metrics = run.split_metrics[split]
    run.threshold = detector.card.threshold = results["val"].threshold
    run.epochs, run.best_epoch = loop.epoch, loop.position.best_epoch
    run.minutes, run.images_per_second = loop.position.seconds / 60, loop.images_per_second
    run.finished = True
    if not run.learned:
        logger.warning(
            "The model has learned nothing: its AP50 on val is %.3f",
            run.split_metrics["val"]["AP50"],
        )
    if folder.writes:
        detector.card.save(run.path / MODEL)
    folder.finish(loop.position.history, results)
    engine.ranks.wait_for_everyone()
    return run
