"""Reading and writing in one step."""

import os
from pathlib import Path
from typing import Any

from annot.converters.options import ReadOptions, WriteOptions
from annot.converters.reading.api import read_with
from annot.converters.registry import get_format
from annot.converters.writing.api import Report, write_with
from annot.output.staging import claimed
from annot.settings import check_keywords


def convert(
    source: str | os.PathLike[str], out: str | os.PathLike[str], to: str, **options: Any
) -> Report:
    """Convert `source` into the folder `out`, with any `ReadOptions` and `WriteOptions`."""
    check_keywords(options, ReadOptions, WriteOptions)
    reading, writing = ReadOptions.pick(options), WriteOptions.pick(options)
    get_format(to)
    with claimed(Path(out), writing.force, [os.fspath(source), *reading.paths()]):
        return write_with(read_with(os.fspath(source), reading), Path(out), to, writing)
