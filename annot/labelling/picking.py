"""Choosing which images of a pool to label next."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from annot.arrays import Mask
from annot.converters.options import Data, ReadOptions, WriteOptions
from annot.converters.reading.api import paths_of, read_images
from annot.converters.registry import writable_format
from annot.converters.spec import Feature
from annot.errors import DataError, UsageError
from annot.files.scratch import scratch_path
from annot.labelling.choosing import Chooser, Reasons
from annot.labelling.coverage import directions
from annot.labelling.options import DEFAULT_COUNT, DEFAULT_TOOL, PickOptions
from annot.labelling.pool import folders_of, read_labels, with_labels
from annot.labelling.quick_training import can_train_on, train_quickly, with_val
from annot.labelling.result import Picks
from annot.labelling.suggestions import Suggester
from annot.labelling.tasks import write_tasks
from annot.logs import findings_not_logged, log_findings, logger
from annot.notes import Note, Notes
from annot.output.destination import reserve_output
from annot.runs import Run, is_run
from annot.schema.concatenation import concatenate
from annot.schema.dataset import Dataset
from annot.settings import Names, name_list
from annot.trainers.embeddings.embedder import Embedder
from annot.trainers.prediction.found import UNUSED_CLASS
from annot.trainers.prediction.model import Model, ModelName
from annot.trainers.settings import PredictSettings, TrainSettings

File = str | os.PathLike[str]

_UNREADABLE = Note("unreadable-image", "image", "without a readable file not considered")
_COPIES = Note(
    "copies-skipped", "image", "passed over as a copy of a picked or labelled one", "info"
)


class NothingToPickError(DataError):
    """No unlabelled image is left that can be read and is no copy."""


def pick(
    pool: Data,
    out: File | None = None,
    *,
    to: str = DEFAULT_TOOL,
    labels: Data | Sequence[Data] = (),
    model: ModelName | Model | None = None,
    like: File | Sequence[File] = (),
    classes: Names = (),
    options: PickOptions = PickOptions(),
    predicting: PredictSettings = PredictSettings(),
    reading: ReadOptions = ReadOptions(),
    writing: WriteOptions = WriteOptions(),
) -> Picks:
    """Choose the images to label next, and write them into `out` as tasks in the format `to`.

    What is labelled in the pool, in `labels` or in the run `model` is left out. The model fills
    in its boxes. Given labels but no model, one is trained for a minute. `like` is an image, or
    several, to find more of. `classes` are names to offer beside those of the labels.
    """
    check_task_format(to)
    sources: list[Data | Run] = _listed(labels)
    name = model.name if isinstance(model, Model) else model and os.fspath(model)
    if name and is_run(name):
        sources.insert(0, name)
    examples = [os.path.expanduser(each) for each in _listed(like)]
    inputs = [*paths_of(pool, *sources, name), *examples, *reading.paths()]
    with nullcontext() if out is None else reserve_output(Path(out), writing.force, inputs):
        images = read_images(pool, reading)
        folders = folders_of(pool, reading)
        whole = with_labels(images, [read_labels(each, folders, reading) for each in sources])
        candidates = ~whole.labelled
        if model is None and whole.labelled.any() and candidates.any():
            model = _model_for(whole.select_images(whole.labelled), options, predicting)
        picks = pick_from(whole, candidates, model, examples, classes, options, predicting)
        if out is not None:
            picks.report = write_tasks(picks, Path(out), to, writing, inputs)
    return picks


def check_task_format(name: str) -> None:
    """Elsewhere an image to be labelled, or a model's box, would pass for a person's label."""
    format = writable_format(name)
    if format.name != "cvat" and not {Feature.UNLABELLED, Feature.SCORES} <= format.holds:
        raise UsageError(
            f"{name} cannot tell tasks from labels. Pass --to labelme, labelstudio, prodigy or cvat."
        )


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def _model_for(labels: Dataset, options: PickOptions, predicting: PredictSettings) -> Run | None:
    if not can_train_on(labels):
        logger.warning("There are too few labels to train on, so no boxes are filled in")
        return None
    settings = TrainSettings(seed=options.seed, device=predicting.device)
    with findings_not_logged():
        return train_quickly(with_val(labels, options.seed), scratch_path(), settings, options)


def pick_from(
    whole: Dataset,
    candidates: Mask,
    model: ModelName | Model | None,
    like: Sequence[str],
    classes: Names,
    options: PickOptions,
    predicting: PredictSettings,
) -> Picks:
    """`whole` has the candidates, and the images that are labelled."""
    if not candidates.any():
        raise NothingToPickError("Every image is labelled already, so there is none to pick.")
    suggester = None if model is None else Suggester(model, predicting)
    names = [*name_list(classes), *(suggester.classes if suggester else ())]
    names = [name for name in dict.fromkeys(names) if name != UNUSED_CLASS]
    whole = concatenate([whole, Dataset.from_samples([], names)]).with_findings(())

    embedder = Embedder(options.embedder, predicting.device)
    readable, vectors = embedder.images([*like, *whole.images["file"].to_pylist()])
    if not readable[: len(like)].all():
        raise DataError(f"{like[int(readable.argmin())]} is not an image that can be read.")
    readable = readable[len(like) :] & whole.has_pixels
    notes = Notes()
    notes.add_images(_UNREADABLE, whole, candidates & ~readable)
    rows = np.flatnonzero(candidates & readable)
    if not len(rows):
        raise NothingToPickError("None of the unlabelled images can be read.", notes.findings())
    every = directions(vectors, len(like) + np.flatnonzero(readable))
    done = np.flatnonzero(whole.labelled & readable)
    chooser = Chooser(whole, every[len(like) :], rows, done, options.seed)

    count = options.count or DEFAULT_COUNT
    reasons: Reasons
    if like:
        reasons = chooser.like(every[: len(like)], like, count)
    elif options.strategy == "random":
        reasons = chooser.at_random(count)
    elif options.strategy == "useful" and suggester:
        reasons = chooser.useful(suggester, count)
    else:
        reasons = chooser.varied(count)
    notes.add_images(_COPIES, whole, np.isin(np.arange(len(whole)), chooser.copies))
    if not reasons:
        raise NothingToPickError(
            "Every unlabelled image is a copy of a labelled one.", notes.findings()
        )
    log_findings(notes.findings())
    picked = whole.select_images(list(reasons)).with_images(extras=None, label_file=None)
    if suggester:
        picked = suggester.suggest(picked)
    return Picks(picked.with_findings(notes.findings()), list(reasons.values()), len(rows))
