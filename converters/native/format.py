"""annot's own format: three Parquet tables and a versioned manifest. It holds everything."""

import os
import posixpath
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa

from annot.converters.native.images import relocate_images
from annot.converters.native.losses import losses_from_json, losses_to_json
from annot.converters.parsing.json_files import dumps, loads
from annot.converters.parsing.text_files import read_bytes
from annot.converters.parsing.values import RecordError, required
from annot.converters.reading.draft import Draft
from annot.converters.reading.source import Source
from annot.converters.spec import Feature, Format
from annot.converters.writing.job import Job
from annot.errors import AmbiguityError
from annot.files.fingerprints import Fingerprint, fingerprint
from annot.files.names import folder_for_split, stem_and_suffix
from annot.files.scratch import is_scratch
from annot.runtime.progress import track
from annot.schema import extras, tables
from annot.schema.box_formats import BoxFormat
from annot.schema.dataset import Dataset
from annot.schema.manifest import Manifest
from annot.schema.rle import runs_of

VERSION = 2
MANIFEST = "annot.json"
# Where a row stood in the file it was read from is true only of that reading.
_NOT_STORED = {"images": ["label_file"], "annotations": ["line"], "categories": []}
_FINGERPRINT = ["file_size", "file_checksum"]
_STORED = {
    "images": pa.schema([*tables.IMAGES, *(pa.field(name, pa.int64()) for name in _FINGERPRINT)]),
    "annotations": tables.ANNOTATIONS,
    "categories": tables.CATEGORIES,
}


def _manifests(source: Source) -> list[str]:
    return [f for f in source.tree.with_suffix(".json") if posixpath.basename(f) == MANIFEST]


def _detect(source: Source) -> str | None:
    return next(iter(_manifests(source)), None)


def _read(draft: Draft) -> None:
    manifests = _manifests(draft.source)
    if len(manifests) > 1:
        raise AmbiguityError(
            f"{draft.source.tree.name} holds several annot datasets. Give the folder of one."
        )
    for file in manifests:
        with draft.record(file):
            _read_dataset(draft, file)


def _read_dataset(draft: Draft, file: str) -> None:
    tree = draft.source.tree
    folder = file.removesuffix(MANIFEST)
    document = loads(read_bytes(tree.path(file)), dict[str, Any])
    if required(document, "version") not in range(1, VERSION + 1):
        raise RecordError(
            f"this is version {document['version']} of the format, and this annot reads up to "
            f"version {VERSION}; upgrade annot"
        )
    manifest = replace(msgspec.convert(document, Manifest), inputs=())
    losses = tuple(losses_from_json(document.get("losses", [])))
    stored = []
    for name, schema in _STORED.items():
        with draft.record(f"{folder}{name}.parquet"):
            stored.append(_read_table(tree.path(f"{folder}{name}.parquet"), schema))
    if not draft.has_errors:
        images, annotations, categories = stored
        pairs = zip(*images.select(_FINGERPRINT).to_pydict().values())
        fingerprints = [None if size is None else Fingerprint(size, crc) for size, crc in pairs]
        images = _with_stored_paths(draft.source, images.drop_columns(_FINGERPRINT), folder)
        dataset = Dataset(images, annotations, categories, manifest, losses, ANNOT.name)
        draft.use_stored(*relocate_images(draft, dataset, fingerprints, file))


def _read_table(path: str, schema: pa.Schema) -> pa.Table:
    """Columns that it lacks, as version 1 lacks the fingerprints, are filled with their default."""
    import pyarrow.parquet as pq

    table = pq.ParquetFile(path, page_checksum_verification=True).read()
    table.validate(full=True)
    numbered = tables.build_table(schema, table)
    if "id" not in table.column_names or not numbered["id"].equals(table["id"].cast(pa.int64())):
        raise RecordError("the id column must number the rows from 0")
    _check_contents(numbered)
    return numbered


def _check_contents(table: pa.Table) -> None:
    """What a column's type does not vouch for, in a table that another program may have edited."""
    for text in table["extras"].drop_null().unique().to_pylist():
        extras.unpack(text)
    if "rle" in table.column_names:
        for mask in table["rle"].drop_null().to_pylist():
            runs_of(**mask)


def _with_stored_paths(source: Source, images: pa.Table, folder: str) -> pa.Table:
    """With each file where it was when it was stored, whether or not it is there now."""
    listed = set(source.tree.files)
    real_folder = os.path.realpath(source.tree.path(folder))

    def resolve(stored: str | None) -> str | None:
        if not stored:
            return stored
        if folder + stored in listed:
            return source.tree.path(folder + stored)
        return _resolve_unlisted(source, folder, real_folder, stored)

    files = list(map(resolve, images["file"].to_pylist()))
    label_file = pa.repeat(source.tree.display_path(f"{folder}annotations.parquet"), len(files))
    return tables.with_columns(images, file=files, label_file=label_file)


def _resolve_unlisted(source: Source, folder: str, real_folder: str, stored: str) -> str | None:
    """Only an image may be named outside the folder, and nothing outside an archive."""
    file = os.path.normpath(os.path.join(source.tree.path(folder), stored))
    if file.startswith(source.tree.root + os.sep):
        return file
    if source.confined or not stem_and_suffix(file)[1]:
        return None
    # From a link to the folder, `..` would lead somewhere else.
    return os.path.normpath(os.path.join(real_folder, stored))


def _write(job: Job) -> None:
    import pyarrow.parquet as pq

    for name, part in job.splits():
        job.place_images(part, f"images/{name}")
    dataset = job.dataset.with_images(file=_stored_files(job))
    stored = {name: getattr(dataset, name).drop_columns(_NOT_STORED[name]) for name in _NOT_STORED}
    files = job.dataset.images["file"].to_pylist()
    fingerprints = [
        fingerprint(file) if file else None for file in track(files, "Noting the images")
    ]
    for index, name in enumerate(_FINGERPRINT):
        values = pa.array([each[index] if each else None for each in fingerprints], pa.int64())
        stored["images"] = stored["images"].append_column(name, values)
    for name, table in stored.items():
        pq.write_table(
            table, job.path(f"{name}.parquet"), compression="zstd", write_page_checksum=True
        )
    document = {"format": "annot", "version": VERSION, **msgspec.to_builtins(dataset.manifest)}
    del document["inputs"]
    document["losses"] = losses_to_json([*dataset.findings, *job.notes.findings()])
    job.write(MANIFEST, dumps(document, indent=2))


def _stored_files(job: Job) -> list[str | None]:
    files: list[str | None] = []
    columns = (job.dataset.images[name].to_pylist() for name in ("file", "path", "split"))
    relative = cache(partial(_relative_path, job.destination.resolve()))
    for file, path, split in zip(*columns):
        if file and job.options.images != "none":
            files.append(f"images/{folder_for_split(split)}/{path}")
        elif file and not is_scratch(file):
            folder, name = os.path.split(os.path.realpath(file) if os.path.islink(file) else file)
            files.append(f"{relative(folder)}/{name}")
        else:
            files.append(None)
    return files


def _relative_path(start: Path, folder: str) -> str:
    try:
        return os.path.relpath(os.path.realpath(folder), start).replace(os.sep, "/")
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
    keeps_image_bytes=True,
    class_name=str,
)
