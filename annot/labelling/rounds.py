"""A round of labelling: take in the answers, train again, and pick the next images."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from annot.arrays import Mask
from annot.converters.options import Data, ReadOptions, WriteOptions
from annot.converters.reading.api import paths_of, read, read_images
from annot.converters.writing.api import write_dataset
from annot.differences.api import compare_labels
from annot.errors import DataError, UsageError
from annot.evaluation.api import evaluate
from annot.files.fingerprints import fingerprint
from annot.files.scratch import any_scratch
from annot.labelling.history import (
    LABELS_DIR,
    RUN_DIR,
    TASKS_DIR,
    Gain,
    RoundRecord,
    earlier_rounds,
    save_round,
)
from annot.labelling.options import DEFAULT_TOOL, PickOptions
from annot.labelling.picking import NothingToPickError, check_task_format, pick_from
from annot.labelling.pool import folders_of, read_labels, with_labels
from annot.labelling.quick_training import can_train_on, train_quickly, with_val
from annot.labelling.result import Picks
from annot.labelling.tasks import write_tasks
from annot.logs import findings_not_logged, logger
from annot.output.destination import reserve_output
from annot.runs import Run, load_run_data, open_run
from annot.schema.box_formats import PIXEL_ROUNDING
from annot.schema.dataset import Dataset
from annot.settings import Names, name_list
from annot.trainers.prediction.api import predict
from annot.trainers.prediction.model import load
from annot.trainers.settings import PredictSettings, TrainSettings


@dataclass(repr=False)
class Round:
    """`history` ends with this round. `run` and `picks` are None with too few labels or no image left."""

    path: Path
    history: list[RoundRecord]
    labels: Dataset
    run: Run | None
    picks: Picks | None

    @property
    def gain(self) -> Gain | None:
        return self.history[-1].gain

    def to_dict(self) -> dict[str, Any]:
        """What `annot round --json` prints."""
        record = msgspec.to_builtins(self.history[-1])
        document = {name: record[name] for name in record if name not in ("version", "offered")}
        picked = self.picks.to_dict() if self.picks else {"picks": [], "tasks": None}
        return {"path": str(self.path), **document, "run": self.run and self.run.run, **picked}

    def __repr__(self) -> str:
        picked = len(self.picks or ())
        return f"<Round {len(self.history)}: {len(self.labels):,} labelled, {picked:,} picked>"


def round(
    pool: Data,
    *answers: Data,
    out: str | os.PathLike[str] = "rounds",
    to: str | None = None,
    classes: Names = (),
    options: PickOptions = PickOptions(),
    training: TrainSettings = TrainSettings(),
    reading: ReadOptions = ReadOptions(),
) -> Round:
    """Add the answers to the labels so far, train for a minute, and pick the next tasks.

    Each call makes a numbered folder in `out`. Without `answers`, the last tasks are read, as
    LabelMe saves into them. The format, the classes and the picking options carry over.
    """
    root = Path(out).expanduser()
    history = earlier_rounds(root)
    if history:
        to = to or history[-1].format
        options = PickOptions(**history[-1].options | dict(options.given))  # type: ignore[arg-type]
    to = to or DEFAULT_TOOL
    names = list(dict.fromkeys([*(history[-1].classes if history else ()), *name_list(classes)]))
    check_task_format(to)
    if any(root.resolve().is_relative_to(each.resolve()) for each in _given_folder(pool)):
        raise UsageError(
            f"{out} lies in the pool, which would take in its tasks. Choose another -o."
        )
    folder = root / str(len(history) + 1)
    inputs = [*paths_of(pool, *answers), *reading.paths()]
    # What an interrupted round left is replaced.
    with reserve_output(folder / TASKS_DIR, True, inputs):
        earlier = _earlier_labels(root, history)
        whole = _with_answers(pool, earlier, answers, root, history, reading)
        labels = whole.select_images(whole.labelled).with_findings(())
        is_new = ~_same_files(labels, earlier)
        if history and not _has_news(labels, earlier):
            raise DataError(
                f"There are no new answers since round {len(history)}. Label the images in "
                f"{root / str(len(history)) / TASKS_DIR}, and name the export after the pool."
            )
        last_run = _last_run(root, history)
        trains = can_train_on(labels)
        if trains:
            labels = (
                _with_same_val(labels, last_run) if last_run else with_val(labels, options.seed)
            )
        if len(labels):
            _save_labels(labels, folder / LABELS_DIR, inputs)
        run = gain = None
        if trains:
            settings = _going_on_from(last_run, replace(training, seed=options.seed))
            run = train_quickly(labels, folder / RUN_DIR, settings, options)
            if last_run:
                gain = _gain(run, last_run, labels.select_images(is_new), training)
        elif len(labels):
            logger.warning("There are too few labels to train on, so no boxes are filled in")

        candidates = ~whole.labelled & ~_offered(whole, history)
        picks = None
        try:
            predicting = PredictSettings(device=training.device)
            picks = pick_from(whole, candidates, run, (), names, options, predicting)
            picks.report = write_tasks(picks, folder / TASKS_DIR, to, WriteOptions(), inputs)
        except NothingToPickError:
            if not len(labels):
                raise
        record = RoundRecord(
            number=len(history) + 1,
            format=to,
            classes=names,
            options=asdict(options),
            images=len(labels),
            new_images=int(is_new.sum()),
            boxes=len(labels.annotations),
            val_images=run.images["val"] if run else 0,
            ap=run.split_metrics["val"]["AP"] if run else None,
            gain=gain,
            offered=[(each.path, fingerprint(str(each.file))) for each in picks.images]
            if picks
            else [],
        )
        save_round(record, folder)
    return Round(folder, [*history, record], labels, run, picks)


def _given_folder(pool: Data) -> list[Path]:
    return [] if isinstance(pool, Dataset) else folders_of(pool)


def _earlier_labels(root: Path, history: list[RoundRecord]) -> Dataset:
    if not (history and history[-1].images):
        return Dataset.from_samples([])
    return read(root / str(len(history)) / LABELS_DIR, "annot")


def _save_labels(labels: Dataset, folder: Path, inputs: Sequence[str]) -> None:
    """Images from a zip, or from inside an export, are gone when the process ends, so they are copied."""
    temporary = any_scratch(labels.images["file"].to_pylist())
    writing = WriteOptions(images="copy" if temporary else "none", force=True)
    write_dataset(labels, folder, "annot", writing, inputs)


def _with_answers(
    pool: Data,
    earlier: Dataset,
    answers: Sequence[Data],
    root: Path,
    history: list[RoundRecord],
    reading: ReadOptions,
) -> Dataset:
    images = read_images(pool, reading)
    if not answers and history and history[-1].offered:
        answers = [root / str(len(history)) / TASKS_DIR]
    folders = [*([root] if history else []), *folders_of(pool, reading)]
    given = [read_labels(each, folders, reading) for each in answers]
    return with_labels(images, [earlier, *given] if len(earlier) else given)


def _same_files(dataset: Dataset, others: Dataset) -> Mask:
    """The images that are among the others."""

    def identities(each: Dataset) -> list[tuple[str, object]]:
        columns = each.images.select(["path", "file"]).to_pydict().values()
        return [
            (os.path.basename(path), file and fingerprint(file)) for path, file in zip(*columns)
        ]

    known = set(identities(others))
    return np.array([each in known for each in identities(dataset)], bool)


def _has_news(labels: Dataset, earlier: Dataset) -> bool:
    if len(labels) != len(earlier) or not len(labels):
        return len(labels) != len(earlier)
    return bool(compare_labels(earlier, labels, PIXEL_ROUNDING).changes)


def _last_run(root: Path, history: list[RoundRecord]) -> Run | None:
    trained = [each.number for each in history if each.ap is not None]
    return open_run(root / str(trained[-1]) / RUN_DIR) if trained else None


def _val_of(run: Run) -> Dataset:
    return load_run_data(run).used_part().select_split("val")


def _with_same_val(labels: Dataset, run: Run) -> Dataset:
    val = _same_files(labels, _val_of(run))
    splits = np.select([val, labels.in_split("test")], ["val", "test"], "train")
    return labels.with_images(split=splits.tolist())


def _going_on_from(run: Run | None, settings: TrainSettings) -> TrainSettings:
    """At the same size, for which the features are in the cache."""
    if run is None or settings.model or settings.backbone:
        return settings
    return replace(
        settings, model=run.run, image_size=settings.image_size or run.settings["image_size"]
    )


def _gain(run: Run, last_run: Run, new: Dataset, training: TrainSettings) -> Gain:
    recall = precision = None
    with findings_not_logged():
        model = load(last_run, settings=PredictSettings(device=training.device))
        before = predict(model, _val_of(run))
        comparison = evaluate(run, against=before, reading=ReadOptions(split="val")).comparison
        new = new.select_images(new.has_pixels).with_images(split=None)
        if len(new.annotations):
            matrix = evaluate(new, predict(model, new)).confusion_matrix
            right = float(matrix[:-1, :-1].trace())
            recall = right / max(int(matrix[:-1].sum()), 1)
            precision = right / max(int(matrix[:, :-1].sum()), 1)
    assert comparison is not None
    ap = comparison.metrics["AP"]
    return Gain(ap.other, ap.change, ap.low, ap.high, recall, precision)


def _offered(whole: Dataset, history: list[RoundRecord]) -> Mask:
    """The images of earlier tasks. Those that were skipped would otherwise come back each time."""
    offered = {image for record in history for image in record.offered}
    paths = {path for path, _ in offered}
    columns = whole.images.select(["path", "file"]).to_pydict().values()
    return np.array(
        [
            path in paths and file is not None and (path, fingerprint(file)) in offered
            for path, file in zip(*columns)
        ]
    )
