"""Fine-tuning a detector on a dataset, from start to finished run."""

import importlib.util
import os
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from annot.converters.native.images import IMAGE_CHANGE_CODES
from annot.converters.options import Data, ReadOptions
from annot.converters.reading.api import ensure_dataset, inputs_of
from annot.errors import DataError, SetupError, UsageError
from annot.evaluation.result import Evaluation
from annot.logs import logger
from annot.runs import MODEL_DIR, Run, RunData, is_run, load_run_data, open_run
from annot.schema.dataset import Dataset
from annot.trainers.data.lineage import UsedImage, lineage_of, save_lineage
from annot.trainers.data.preflight import check_box_format, preflight
from annot.trainers.data.selection import with_training_splits
from annot.trainers.devices import chosen_device, explain_out_of_memory, processes
from annot.trainers.models import loading
from annot.trainers.models.base import Detector
from annot.trainers.prediction.runner import ModelRunner
from annot.trainers.prediction.torch_backend import TorchBackend
from annot.trainers.settings import PredictSettings, TrainSettings
from annot.trainers.training.defaults import gpus_to_use
from annot.trainers.training.launching import run_on_gpus
from annot.trainers.training.loop import TrainingLoop
from annot.trainers.training.resuming import check_same_settings, matching_files, resumed_settings
from annot.trainers.training.run_folder import RunFolder, claim_for_run, hold_for_resuming
from annot.trainers.training.scoring import score_detections
from annot.trainers.training.settings_file import with_settings_file
from annot.trainers.training.setup import (
    TRAINING_MEMORY_ADVICE,
    configured_model,
    feed_for,
    load_starting_model,
)
from annot.trainers.training.step import Engine

# The features of more val and test images would push those of train out of the cache.
_MAX_SCORED_IN_CACHE = 600


class _Job(NamedTuple):
    """A run whose folder exists, and how to train it on this machine."""

    run: Run
    settings: TrainSettings
    image_dir: Path | None
    spare_files: list[str | None] | None = None
    pass_size: int | None = None


@explain_out_of_memory(TRAINING_MEMORY_ADVICE)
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

    `model` may be an earlier `Run`. Keywords overrule the file `config`.
    With `resume`, the run goes on with the data and settings that it saved. If `data` is
    given then, it must be the same data.
    """
    given = settings.given
    settings = with_settings_file(settings, config)
    if resume:
        return _resume(open_run(Path(out)), data, given, reading)
    if data is None:
        raise UsageError("Give the data to train on.")
    if settings.tensorboard and not importlib.util.find_spec("tensorboard"):
        raise SetupError("--tensorboard needs the package: pip install tensorboard")
    whole = ensure_dataset(data, replace(reading, split=None))
    check_box_format(whole, settings.trust_boxes)
    lineage = lineage_of(settings.model_name)
    selected = with_training_splits(whole, settings.seed, reading.split, lineage)
    with claim_for_run(Path(out), force, _inputs(whole, settings.model_name)):
        return _start(preflight(selected), lineage, settings, out, reading.image_dir)


def _inputs(dataset: Dataset, model: str | None) -> Iterator[str]:
    """The files and folders that the new run must not replace."""
    yield from inputs_of(dataset)
    if model:
        yield loading.resolve_name(model)
        if is_run(model):
            yield from inputs_of(load_run_data(open_run(model)).whole)


def _start(
    data: RunData,
    lineage: list[UsedImage],
    settings: TrainSettings,
    out: str | os.PathLike[str],
    image_dir: Path | None,
) -> Run:
    ranks = processes()
    dataset = data.used_part()
    ranks.wait_for_everyone()
    model, settings = configured_model(settings, dataset)
    gpus = gpus_to_use(settings, model.detector, dataset.select_split("train"))
    started = time.monotonic()
    run = Run(
        run=os.fspath(out),
        model=model.name,
        requested_model=model.name,
        device=f"{max(ranks.num_processes, gpus)} x {chosen_device(settings.device).type}",
        image_size_wh=model.detector.preprocessing().size_wh,
        settings=asdict(replace(settings, model=settings.model or model.name)),
        images={str(split): int(dataset.in_split(split).sum()) for split in dataset.splits},
        unused_images=dict(Counter(each.reason for each in data.unused)),
    )
    folder = RunFolder(run, ranks.is_main_process)
    folder.create(data)
    if lineage and folder.writes:
        save_lineage(lineage, run.path)
    ranks.wait_for_everyone()
    return _train(_Job(run, settings, image_dir), model.detector, started)


def _resume(run: Run, data: Data | None, given: Mapping[str, Any], reading: ReadOptions) -> Run:
    check_same_settings(run, given)
    files = None
    if data is not None:
        files = matching_files(ensure_dataset(data, replace(reading, split=None)), run)
    if run.finished:
        return run
    with hold_for_resuming(run.path):
        settings = resumed_settings(run, given)
        job = _Job(run, settings, reading.image_dir, files, given.get("batch_size"))
        return _train(job, None, time.monotonic())


def _train(job: _Job, detector: Detector | None, started: float) -> Run:
    """In this process, or in one for each GPU. `detector` is the starting model, if it is at hand."""
    dataset = _stored_data(job.run, job.image_dir, job.spare_files)
    if detector is None:
        detector = load_starting_model(job.settings, dataset).detector
        detector.info.size_wh = job.run.image_size_wh
    gpus = gpus_to_use(job.settings, detector, dataset.select_split("train"))
    # With more than it started with, a resumed run's steps so far would count as more epochs.
    gpus = min(gpus, int(job.run.device.partition(" x ")[0]))
    if gpus > 1:
        run_on_gpus(partial(_train_on_this_gpu, job, started), gpus)
        return open_run(job.run.run)
    engine = Engine(detector, job.settings)
    engine.pass_size = job.pass_size or engine.pass_size
    job.run.device = f"{engine.ranks.num_processes} x {engine.device.type}"
    return _train_to_the_end(
        engine, RunFolder(job.run, engine.ranks.is_main_process), dataset, started
    )


@explain_out_of_memory(TRAINING_MEMORY_ADVICE)
def _train_on_this_gpu(job: _Job, started: float) -> None:
    _train(job, None, started)


def _stored_data(
    run: Run, image_dir: Path | None, spare_files: list[str | None] | None = None
) -> Dataset:
    """`spare_files` stand in for the images that are no longer where the run had them."""
    data = load_run_data(run, image_dir)
    if spare_files:
        stored_files = data.whole.images["file"].to_pylist()
        files = [stored or spare for stored, spare in zip(stored_files, spare_files)]
        data = data._replace(whole=data.whole.with_images(file=files))
    dataset = data.used_part()
    if not dataset.has_pixels.all():
        changes = [each for each in dataset.findings if each.code in IMAGE_CHANGE_CODES]
        raise DataError("The run cannot go on without all the images that it uses.", changes)
    return dataset.with_findings(())  # the losses of the labels are not those of the predictions


def _train_to_the_end(engine: Engine, folder: RunFolder, dataset: Dataset, started: float) -> Run:
    loop = TrainingLoop(engine, feed_for(engine, dataset), folder, started)
    if checkpoint := folder.load_checkpoint():
        loop.resume(checkpoint)
    loop.run()
    engine.ranks.wait_for_everyone()

    run = folder.run
    run.epochs = loop.epoch
    run.best_epoch = loop.state.best_epoch
    run.minutes = loop.state.seconds / 60
    run.images_per_second = loop.images_per_second
    evaluations = _score_saved_model(folder, dataset, engine.settings)
    run.finished = True
    if not run.learned:
        logger.warning(
            "The model has learned nothing: its AP50 on val is %.3f",
            run.split_metrics["val"]["AP50"],
        )
    folder.finish(loop.state.history, evaluations)
    engine.ranks.wait_for_everyone()
    return run


def _score_saved_model(
    folder: RunFolder, dataset: Dataset, settings: TrainSettings
) -> dict[str, Evaluation]:
    """Give the run its metrics and its threshold, which are then what any later use of it gives."""
    run = folder.run
    detector = loading.load(run.path / MODEL_DIR)
    detector.info.precision = settings.precision
    scored = len(dataset) - dataset.in_split("train").sum()
    backend = TorchBackend.for_prediction(
        detector,
        PredictSettings(device=settings.device),
        keep_features=bool(scored <= _MAX_SCORED_IN_CACHE),
    )
    evaluations: dict[str, Evaluation] = {}
    for split in ("val", "test"):
        if split in dataset.splits:
            truth = dataset.select_split(split)
            detections = list(ModelRunner(backend).detect_dataset(truth).values())
            evaluations[split], run.metrics = score_detections(truth, detections, detector)
            run.split_metrics[split] = run.metrics
    run.threshold = detector.info.threshold = evaluations["val"].threshold
    folder.update_model_info(detector.info)
    return evaluations
