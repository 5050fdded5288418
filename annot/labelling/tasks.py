"""Writing picked images as the tasks of a labelling tool."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from annot.converters.options import WriteOptions
from annot.converters.parsing.json_files import dumps
from annot.converters.registry import get_format
from annot.converters.tasks import as_unchecked, with_notes
from annot.converters.writing.api import Report, write_dataset
from annot.labelling.result import Picks
from annot.output.staging import staged_additions
from annot.schema.dataset import Dataset

GRID_FILE = "picks.png"
REASONS_FILE = "picks.json"


def write_tasks(
    picks: Picks, out: Path, format: str, writing: WriteOptions, sources: Sequence[str]
) -> Report:
    family = get_format(format).family
    tasks: Dataset = picks.images.with_images(
        split=None, source_id=None, labelled=np.diff(picks.images.offsets) > 0
    )
    tasks = with_notes(as_unchecked(tasks, family), family, "why", picks.reasons)
    grid = picks.grid()
    report = write_dataset(tasks, out, format, writing, sources)
    with staged_additions(out) as folder:
        grid.save(folder / GRID_FILE)
        (folder / REASONS_FILE).write_bytes(dumps({"picks": picks.rows()}, indent=2))
    return report
