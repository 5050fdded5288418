"""Reading what a command was given: a run, a dataset, or a dataset and its predictions."""

from dataclasses import replace
from pathlib import Path

from annot.analysis.runs import Run, is_run, open_run, run_datasets
from annot.converters.options import Data, ReadOptions
from annot.converters.reading import read_whole, read_with
from annot.schema.dataset import Dataset


def load_sides(
    data: Data | Run, predictions: Data | None, options: ReadOptions
) -> tuple[Dataset, Dataset | None]:
    """The data and its predictions, if it has any. `options.format` is that of the data."""
    data = data.path if isinstance(data, Run) else data
    if isinstance(data, str | Path) and is_run(data):
        if predictions is None:
            return run_datasets(open_run(data), options.split)
        data = Path(data, "data")
    if predictions is None:
        return read_with(data, options), None
    truth = read_with(data, replace(options, split=None))
    if isinstance(predictions, str | Path) and is_run(predictions):
        return truth, run_datasets(open_run(predictions), options.split)[1]
    theirs = replace(options, format=None, reference=truth, annotator=None)
    return truth, predictions if isinstance(predictions, Dataset) else read_whole(
        predictions, theirs
    )
