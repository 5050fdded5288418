"""annot's own format: three Parquet tables and a versioned manifest. It holds everything."""

import os
import posixpath
from pathlib import Path
from typing import Any

import msgspec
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
                    if table["id"].to_pylist() != list(range(len(table))):
                        raise RecordError("the id column must number the rows from 0")
                    _check_contents(table)
                    stored.append(table)
            if not draft.errors:
                images = _located(draft, tables.build_table(tables.IMAGES, stored[0]), folder)
                draft.loaded = Dataset(images, stored[1], stored[2], manifest, format=ANNOT.name)


def _check_contents(table: pa.Table) -> None:
    """What a column's type does not vouch for, in a table that another program may have edited."""
    for text in table["extras"].unique().to_pylist():
        extras.unpack(text)
    for mask in table["rle"].drop_null().to_pylist() if "rle" in table.column_names else ():
        runs_of(**mask)


def _located(draft: Draft, images: pa.Table, folder: str) -> pa.Table:
    source, files = draft.source, []
    for stored, path, split in zip(*(images[n].to_pylist() for n in ("file", "path", "split"))):
        file = stored and os.path.normpath(os.path.join(source.tree.path(folder), stored))
        if file and source.confined and not file.startswith(source.tree.root + os.sep):
            file = None
        elif file and not file.startswith(source.tree.root + os.sep) and not split_suffix(file)[1]:
            file = None  # only an image may be named outside the folder
        if not file or not os.path.isfile(file):
            match = source.options.image_dir and source.finder.find(path, "", split)
            file = match.file.path if match else None
        files.append(file)
    label_file = source.tree.shown(f"{folder}annotations.parquet")
    return tables.with_columns(
        images,
        file=files,
        label_file=[label_file] * len(files),
    )


def _write(job: Job) -> None:
    import pyarrow.parquet as pq

    dataset, files = job.dataset, list[str | None]()
    for name, part in job.splits():
        job.place_images(part, f"images/{name}")
    columns = (dataset.images[name].to_pylist() for name in ("file", "path", "split"))
    home = job.destination.resolve()
    for file, path, split in zip(*columns):
        if file and job.options.images != "none":
            files.append(f"images/{split_folder(split)}/{path}")
        else:
            files.append(_relative(file, home) if file and not is_scratch(file) else None)
    dataset = dataset.with_images(file=files)
    for name, dropped in _NOT_STORED.items():
        table = getattr(dataset, name).drop_columns(dropped)
        pq.write_table(
            table, job.path(f"{name}.parquet"), compression="zstd", write_page_checksum=True
        )
    document = {"format": "annot", "version": VERSION, **msgspec.to_builtins(dataset.manifest)}
    job.write(MANIFEST, dumps(document, indent=2))


def _relative(file: str, folder: Path) -> str:
    try:
        return os.path.relpath(os.path.realpath(file), folder).replace(os.sep, "/")
    except ValueError:  # another drive
        return file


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
