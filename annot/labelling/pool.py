"""A pool of images, joined to the labels that people have given them so far."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from annot.converters.options import Data, ReadOptions
from annot.converters.reading.api import ensure_dataset
from annot.errors import DataError
from annot.evaluation.inputs import load_truth
from annot.logs import findings_not_logged, log_findings
from annot.notes import Note, Notes
from annot.prepare.merging import merge
from annot.runs import Run, is_run
from annot.schema.authors import as_labels, predicted_images, without_labels
from annot.schema.dataset import Dataset

UNCHECKED = Note(
    "predictions-left-out", "image", "whose boxes no person has checked left unlabelled"
)


def folders_of(pool: Data, reading: ReadOptions = ReadOptions()) -> list[Path]:
    """The one that has the pool's images, if there is one."""
    if reading.image_dir:
        return [reading.image_dir]
    if isinstance(pool, Dataset):
        folders = set(map(os.path.dirname, pool.images["file"].drop_null().to_pylist()))
        return [Path(os.path.commonpath(list(folders)))] if folders else []
    folder = Path(pool).expanduser()
    return [folder] if folder.is_dir() else []


def read_labels(source: Data | Run, image_dirs: Sequence[Path], reading: ReadOptions) -> Dataset:
    """An export often comes without its images, which are then sought in each of `image_dirs`.

    `reading` is the pool's, so its format and its split do not apply.
    """
    if isinstance(source, Run) or is_run(source):
        return load_truth(source, ReadOptions())[0]
    if isinstance(source, Dataset):
        return source
    reading = replace(reading, format=None, split=None)
    readings, refusals = [], []
    with findings_not_logged():
        for folder in (None, *image_dirs):
            try:
                readings.append(ensure_dataset(source, replace(reading, image_dir=folder)))
            except DataError as error:
                refusals.append(error)
            if readings and readings[-1].has_pixels.all():
                break
    if not readings:
        raise refusals[0]
    best = max(readings, key=lambda each: each.has_pixels.sum())
    log_findings(best.findings)
    return best


def with_labels(pool: Dataset, labels: Sequence[Dataset]) -> Dataset:
    """The pool's images in their order, and then any others that have labels.

    An image gets the last labels that a person gave it. With a model's alone, it is unlabelled.
    """
    notes = Notes()
    accepted = []
    for dataset in (pool, *labels):
        predicted = predicted_images(dataset)
        notes.add_images(UNCHECKED, dataset, predicted)
        accepted.append(as_labels(without_labels(dataset, predicted)).with_findings(()))
    log_findings(notes.findings())
    if not labels:
        return accepted[0]
    return merge(
        accepted[0], *(each.select_images(each.labelled) for each in accepted[1:]), update=True
    )
