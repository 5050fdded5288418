"""Reading and writing in one step."""

import os
from pathlib import Path

from annot.converters.options import Data, ReadOptions, WriteOptions
from annot.converters.reading.api import ensure_dataset
from annot.converters.registry import writable_format
from annot.converters.writing.api import Report, write_dataset
from annot.output.destination import reserve_output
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
    writable_format(to)  # an unknown name is refused before anything is read
    inputs = [] if isinstance(source, Dataset) else [os.fspath(source)]
    with reserve_output(Path(out), writing.force, [*inputs, *reading.paths()]):
        return write_dataset(ensure_dataset(source, reading), Path(out), to, writing)
