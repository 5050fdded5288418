"""Writing picked images as the tasks of a labelling tool."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from annot.converters.options import WriteOptions
from annot.converters.parsing.json_files import dumps
from annot.converters.reading.class_lists import CLASS_FILE
from annot.converters.registry import get_format
from annot.converters.tasks import CVAT_TAG, LABELME_FLAG, as_unchecked, with_notes
from annot.converters.writing.api import Report, write_dataset
from annot.files.names import folder_for_split
from annot.labelling.result import Picks
from annot.output.staging import staged_additions
from annot.schema.dataset import Dataset
from annot.schema.tables import with_columns

GRID_FILE = "picks.png"
REASONS_FILE = "picks.json"


def write_tasks(
    picks: Picks, out: Path, format: str, writing: WriteOptions, sources: Sequence[str]
) -> Report:
    family = get_format(format).family
    tasks: Dataset = picks.images.with_images(
        split=None, source_id=None, labelled=np.diff(picks.images.offsets) > 0
    )
    tasks = replace(tasks, categories=with_columns(tasks.categories, source_id=None))
    tasks = with_notes(as_unchecked(tasks, family), family, "why", picks.reasons)
    grid = picks.grid()
    report = write_dataset(tasks, out, format, writing, sources)
    with staged_additions(out) as folder:
        grid.save(folder / GRID_FILE)
        (folder / REASONS_FILE).write_bytes(dumps({"picks": picks.rows()}, indent=2))
    if family == "labelme":
        images, classes = (
            shlex.quote(str(out / name)) for name in (folder_for_split(None), CLASS_FILE)
        )
        advice = f"labelme {images} --labels {classes}  # tick `{LABELME_FLAG}` where all is right"
    elif family == "cvat":
        advice = (
            f"zip the files in {out / folder_for_split(None)} and import them into a project as "
            f"CVAT 1.1. Delete the tag `{CVAT_TAG}` where all is right"
        )
    else:
        return report
    return replace(report, next_step=advice)
