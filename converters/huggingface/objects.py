"""To and from the objects of the `datasets` library."""

from typing import TYPE_CHECKING

import pyarrow as pa

from annot.converters.huggingface import storage
from annot.converters.huggingface.formats import PARQUET
from annot.converters.huggingface.reader import RowReader
from annot.converters.huggingface.table import with_images
from annot.converters.huggingface.writer import groups, split_tables
from annot.converters.options import Data, ReadOptions, WriteOptions
from annot.converters.reading.api import read_with, refuse_errors
from annot.converters.reading.assemble import assemble
from annot.converters.reading.draft import Draft
from annot.converters.reading.source import Source
from annot.converters.writing.api import fitted
from annot.converters.writing.job import Job
from annot.errors import require_extra
from annot.files.scratch import scratch_path
from annot.files.tree import Tree
from annot.logs import log_findings
from annot.schema.dataset import Dataset
from annot.schema.splits import split_name

if TYPE_CHECKING:
    import datasets


def to_hf(dataset: Data, *, writing: WriteOptions = WriteOptions()) -> "datasets.DatasetDict":
    """A `DatasetDict` with embedded images, `ClassLabel` names and xywh pixel boxes.

    Losses are logged.
    """
    require_extra("hf")
    dataset = read_with(dataset, ReadOptions(skip_invalid=writing.skip_invalid))
    job = fitted(dataset, PARQUET, writing, scratch_path())
    tables = dataset_dict(job)
    log_findings(job.notes.findings())
    return tables


def dataset_dict(job: Job) -> "datasets.DatasetDict":
    """The tables are mapped from scratch files, so that the images need not fit in memory."""
    import datasets

    parts = {}
    for split, labels, files in split_tables(job.dataset, job.options.images != "none"):
        path, schema = (
            str(scratch_path(".arrow")),
            with_images(labels[:0], [], job.dataset.class_names).schema,
        )
        with pa.ipc.new_stream(path, schema) as out:
            for group in groups(job, labels, files):
                out.write_table(group)
        parts[split] = datasets.Dataset.from_file(path)
    return datasets.DatasetDict(parts)


def from_hf(
    data: "datasets.Dataset | datasets.DatasetDict", *, reading: ReadOptions = ReadOptions()
) -> Dataset:
    """Read a `datasets.Dataset` or `DatasetDict`."""
    nowhere = scratch_path()
    nowhere.mkdir()
    draft = Draft(Source(Tree(nowhere, "datasets"), reading), PARQUET)
    reader = RowReader(draft)
    for name, part in (data if isinstance(data, dict) else {str(data.split or ""): data}).items():
        rows = storage.numbered_rows(part.with_format("arrow").iter(64))
        reader.add(
            rows,
            part.features.to_dict(),
            str(name) or "rows",
            split_name(str(name).partition("[")[0]),
        )
    reader.finish()
    dataset = assemble(draft)
    refuse_errors(dataset, draft.options)
    log_findings(dataset.findings)
    return dataset
