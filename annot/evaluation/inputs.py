"""Reading what a command was given: a run, a dataset, or a dataset and its predictions."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from annot.arrays import Mask
from annot.converters.joining.reference import adapt_and_log
from annot.converters.native.all_predictions import with_low_scores, with_stored_low_scores
from annot.converters.native.images import IMAGE_CHANGE_CODES
from annot.converters.options import Data, ReadOptions
from annot.converters.reading.api import ensure_dataset, read_all_splits
from annot.logs import log_findings
from annot.runs import Run, is_run, load_run_data, load_run_predictions, open_run
from annot.schema.dataset import Dataset


def load_data_and_predictions(
    data: Data | Run, predictions: Data | Run | None, options: ReadOptions
) -> tuple[Dataset, Dataset | None]:
    """All splits of the data, and its predictions if it has any. `options.format` is the data's.

    Of a run's data, this is the part that it used.
    """
    whole, used = load_truth(data, options)
    truth = whole.select_images(used)
    return truth, load_predictions(data, predictions, truth, options)


def load_truth(data: Data | Run, options: ReadOptions) -> tuple[Dataset, Mask]:
    """The whole dataset, and the images that count: for a run, those that it used."""
    source = _open_if_run(data)
    if not isinstance(source, Run):
        dataset = ensure_dataset(source, replace(options, split=None))
        return dataset, np.ones(len(dataset), bool)
    stored = load_run_data(source, options.image_dir)
    # Training has reported the data's findings, but not what has happened to the images since.
    log_findings(each for each in stored.whole.findings if each.code in IMAGE_CHANGE_CODES)
    return stored.whole, stored.used


def load_predictions(
    data: Data | Run, predictions: Data | Run | None, truth: Dataset, options: ReadOptions
) -> Dataset | None:
    """The predictions that were given, else the run's own if `data` is a run."""
    source = _open_if_run(data if predictions is None else predictions)
    if isinstance(source, Run):
        return load_run_predictions(source, options.split, options.image_dir)
    if predictions is None:
        return None
    if isinstance(source, Dataset):
        return adapt_and_log(with_low_scores(source), truth, options)
    above_threshold = read_all_splits(
        source, replace(options, format=None, reference=truth, annotator=None)
    )
    return with_stored_low_scores(above_threshold, Path(source))


def _open_if_run(data: Data | Run) -> Data | Run:
    return open_run(str(data)) if is_run(data) else data
