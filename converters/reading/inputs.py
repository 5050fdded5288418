"""What a dataset was read from, which no output of that dataset may replace."""

import os
from collections.abc import Iterator
from dataclasses import replace

import pyarrow.compute as pc

from annot.converters.reading.source import Source
from annot.schema.dataset import Dataset


def with_inputs(dataset: Dataset, path: str, source: Source) -> Dataset:
    """The dataset, with the places that reading `path` took it from in its manifest."""
    given = (path, *source.options.paths())
    inputs = [os.path.abspath(os.path.expanduser(each)) for each in given]
    folders = pc.replace_substring_regex(dataset.images["file"], r"[^/\\]*$", "")
    inputs += map(os.path.abspath, folders.drop_null().unique().to_pylist())
    if source.reference is not None:
        inputs += source.reference.manifest.inputs
    return dataset.with_manifest(replace(dataset.manifest, inputs=tuple(dict.fromkeys(inputs))))


def inputs_of(dataset: Dataset) -> Iterator[str]:
    """The files and folders that a dataset needs or was made from."""
    yield from dataset.manifest.inputs
    for column in ("file", "label_file"):
        yield from dataset.images[column].drop_null().unique().to_pylist()
