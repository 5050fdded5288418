"""To and from the objects of the `datasets` library."""

from typing import TYPE_CHECKING

from annot.converters.huggingface import PARQUET, storage
from annot.converters.huggingface.reader import RowReader
from annot.converters.huggingface.writer import dataset_dict
from annot.converters.options import Data, ReadOptions, WriteOptions
from annot.converters.reading.api import ensure_dataset, refuse_errors
from annot.converters.reading.assemble import assemble
from annot.converters.reading.draft import Draft
from annot.converters.reading.source import Source
from annot.converters.writing.api import prepare_job
from annot.errors import require_extra
from annot.files.scratch import scratch_path
from annot.files.tree import FileTree
from annot.logs import log_findings
from annot.schema.dataset import Dataset
from annot.schema.splits import split_name

if TYPE_CHECKING:
    import datasets


def to_hf(dataset: Data, *, writing: WriteOptions = WriteOptions()) -> datasets.DatasetDict:
    """A `DatasetDict` with embedded images, `ClassLabel` names and xywh pixel boxes.

    Losses are logged.
    """
    require_extra("hf")
    dataset = ensure_dataset(dataset, ReadOptions(skip_invalid=writing.skip_invalid))
    job = prepare_job(dataset, PARQUET, writing, scratch_path())
    tables = dataset_dict(job)
    log_findings(job.notes.findings())
    return tables


def from_hf(
    data: datasets.Dataset | datasets.DatasetDict, *, reading: ReadOptions = ReadOptions()
) -> Dataset:
    """Read a `datasets.Dataset` or `DatasetDict`."""
    empty_folder = scratch_path()
    empty_folder.mkdir()
    parts = data if isinstance(data, dict) else {str(data.split or ""): data}
    with Draft(Source(FileTree(empty_folder, "datasets"), reading), PARQUET) as draft:
        reader = RowReader(draft)
        for name, part in parts.items():
            rows = storage.numbered_rows(part.with_format("arrow").iter(storage.ROWS_AT_A_TIME))
            split = split_name(str(name).partition("[")[0])  # of a slice such as train[:10]
            reader.add(rows, part.features.to_dict(), str(name) or "rows", split)
        reader.finish()
        dataset = assemble(draft.finish())
    refuse_errors(dataset, reading)
    log_findings(dataset.findings)
    return dataset
