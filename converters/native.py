"""annot's own format: three Parquet tables and a versioned manifest. It holds everything."""

import os
import posixpath
from functools import cache, partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from annot.converters.common.draft import Draft
from annot.converters.common.job import Job
from annot.converters.common.json_files import dumps, loads
from annot.converters.common.source import Source
from annot.converters.common.text_files import read_bytes
from annot.converters.common.values import RecordError
from annot.converters.spec import Feature, Format
from annot.media.names import split_folder, split_suffix
from annot.media.scratch import is_scratch
from annot.schema import extras, tables
from annot.schema.box_formats import BoxFormat
from annot.schema.dataset import Dataset
from annot.schema.errors import AmbiguityError
from annot.schema.manifest import Manifest
from annot.schema.rle import runs_of

VERSION = 1
MANIFEST = "annot.json"
# Where a row stood in the file it was read from is true only of that reading.
_NOT_STORED = {"images": ["label_file"], "annotations": ["line"], "categories": []}


def _manifests(source: Source) -> list[str]:
    return [f for f in source.tree.with_suffix(".json") if posixpath.basename(f) == MANIFEST]


def _detect(source: Source) -> str | None:
    return next(iter(_manifests(source)), None)


def _read(draft: Draft) -> None:
    import pyarrow.parquet as pq

    tree, manifests = draft.source.tree, _manifests(draft.source)
    if len(manifests) > 1:
        raise AmbiguityError(f"{tree.name} holds several annot datasets. Give the folder of one.")
    for file in manifests:
        folder = file.removesuffix(MANIFEST)
        with draft.record(file):
            document = loads(read_bytes(tree.path(file)), dict[str, Any])
            if document["version"] != VERSION:
                raise RecordError(
                    f"this is version {document['version']} of the format, and this annot reads "
                    f"version {VERSION}; upgrade annot"
                )
            manifest = msgspec.convert(document, Manifest)
            stored = []
            for name in _NOT_STORED:
                with draft.record(f"{folder}{name}.parquet"):
                    path = tree.path(f"{folder}{name}.parquet")
                    table = pq.ParquetFile(path, page_checksum_verification=True).read()
                    table.validate(full=True)
                    if not np.array_equal(table["id"], np.arange(len(table))):
                        raise RecordError("the id column must number the rows from 0")
                    _check_contents(table)
                    stored.append(table)
            if not draft.errors:
                images = _located(draft, tables.build_table(tables.IMAGES, stored[0]), folder)
                draft.loaded = Dataset(images, stored[1], stored[2], manifest, format=ANNOT.name)


def _check_contents(table: pa.Table) -> None:
    """What a column's type does not vouch for, in a table that another program may have edited."""
    for text in table["extras"].drop_null().unique().to_pylist():
        extras.unpack(text)
    for mask in table["rle"].drop_null().to_pylist() if "rle" in table.column_names else ():
        runs_of(**mask)


def _located(draft: Draft, images: pa.Table, folder: str) -> pa.Table:
    source, tree = draft.source, draft.source.tree
    listed = set(tree.files) - tree.dead_links
    files = [
        stored
        and (
            tree.path(folder + stored)
            if folder + stored in listed
            else _elsewhere(source, folder, stored)
        )
        for stored in images["file"].to_pylist()
    ]
    if source.options.image_dir:
        for row, (path, split) in enumerate(
            zip(images["path"].to_pylist(), images["split"].to_pylist())
        ):
            if not files[row] and (match := source.finder.find(path, "", split)):
                files[row] = match.file.path
    label_file = pa.repeat(tree.shown(f"{folder}annotations.parquet"), len(files))
    return tables.with_columns(images, file=files, label_file=label_file)


def _elsewhere(source: Source, folder: str, stored: str) -> str | None:
    """Only an image may be named outside the folder, and nothing outside an archive."""
    file = os.path.normpath(os.path.join(source.tree.path(folder), stored))
    inside = file.startswith(source.tree.root + os.sep)
    allowed = inside or (not source.confined and split_suffix(file)[1])
    return file if allowed and os.path.isfile(file) else None


def _write(job: Job) -> None:
    import pyarrow.parquet as pq

    dataset, files = job.dataset, list[str | None]()
    for name, part in job.splits():
        job.place_images(part, f"images/{name}")
    columns = (dataset.images[name].to_pylist() for name in ("file", "path", "split"))
    relative = cache(partial(_relative, job.destination.resolve()))
    for file, path, split in zip(*columns):
        if file and job.options.images != "none":
            files.append(f"images/{split_folder(split)}/{path}")
        elif file and not is_scratch(file):
            folder, name = os.path.split(os.path.realpath(file) if os.path.islink(file) else file)
            files.append(f"{relative(folder)}/{name}")
        else:
            files.append(None)
    dataset = dataset.with_images(file=files)
    for name, dropped in _NOT_STORED.items():
        table = getattr(dataset, name).drop_columns(dropped)
        pq.write_table(
            table, job.path(f"{name}.parquet"), compression="zstd", write_page_checksum=True
        )
    document = {"format": "annot", "version": VERSION, **msgspec.to_builtins(dataset.manifest)}
    job.write(MANIFEST, dumps(document, indent=2))


def _relative(home: Path, folder: str) -> str:
    try:
        return os.path.relpath(os.path.realpath(folder), home).replace(os.sep, "/")
    except ValueError:  # another drive
        return folder


ANNOT = Format(
    name="annot",
    summary="annot's own: Parquet tables and a manifest",
    family="annot",
    box_format=BoxFormat.XYXY,
    holds=frozenset(Feature),
    detect=_detect,
    read=_read,
    write=_write,
    outlines="beside",
    metadata=frozenset({"ids", "areas", "supercategories"}),
    class_name=str,
)
