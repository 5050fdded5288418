"""Reading and writing in one step."""

import os
from pathlib import Path

from annot.converters.options import Data, ReadOptions, WriteOptions
from annot.converters.reading.api import read_with
from annot.converters.registry import get_format
from annot.converters.writing.api import Report, write_with
from annot.output.staging import claimed
from annot.schema.dataset import Dataset


def convert(
    source: Data,
    out: str | os.PathLike[str],
    to: str,
    *,
    reading: ReadOptions = ReadOptions(),
    writing: WriteOptions = WriteOptions(),
) -> Report:
    """Convert `source` into the folder `out`, in the format `to`."""
    get_format(to)  # an unknown name is refused before anything is read
    inputs = [] if isinstance(source, Dataset) else [os.fspath(source)]
    with claimed(Path(out), writing.force, [*inputs, *reading.paths()]):
        return write_with(read_with(source, reading), Path(out), to, writing)
