"""Reading what a command was given: a run, a dataset, or a dataset and its predictions."""

from dataclasses import replace

from annot.analysis.runs import Run, is_run, open_run, run_predictions, run_truth
from annot.converters.options import Data, ReadOptions
from annot.converters.reading import read_whole, read_with
from annot.schema.dataset import Dataset


def load_sides(
    data: Data | Run,
    predictions: Data | Run | None,
    options: ReadOptions,
    *,
    every_split: bool = False,
) -> tuple[Dataset, Dataset | None]:
    """All splits of the data, and its predictions if it has any. `options.format` is the data's."""
    run = _as_run(data)
    truth = run_truth(run) if isinstance(run, Run) else read_with(run, replace(options, split=None))
    source = (
        _as_run(predictions) if predictions is not None else run if isinstance(run, Run) else None
    )
    if isinstance(source, Run):
        return truth, run_predictions(source, options.split, every_split=every_split)
    if source is None or isinstance(source, Dataset):
        return truth, source
    return truth, read_whole(source, replace(options, format=None, reference=truth, annotator=None))


def _as_run(data: Data | Run) -> Data | Run:
    return open_run(str(data)) if is_run(data) else data
