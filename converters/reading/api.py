"""Reading a dataset from a folder, a file, an archive or the Hugging Face Hub."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pyarrow.compute as pc

from annot.converters.joining.reference import adopt_ids
from annot.converters.options import Data, ReadOptions
from annot.converters.parsing.text_files import ENCODING, NOT_UTF8
from annot.converters.reading import clutter
from annot.converters.reading.assemble import assemble
from annot.converters.reading.detection import (
    detect_formats,
    read_detected,
)
from annot.converters.reading.draft import Draft
from annot.converters.reading.not_found import NothingFoundError, nothing_found
from annot.converters.reading.source import Source
from annot.converters.registry import get_format
from annot.converters.spec import Format
from annot.errors import DataError, SchemaError, UsageError
from annot.files.archive import is_archive, unpack
from annot.files.names import stem_and_suffix
from annot.files.tree import FileTree
from annot.findings import count_text
from annot.logs import log_findings
from annot.notes import Note, Notes
from annot.runtime.garbage import paused_gc
from annot.schema.box_formats import BoxFormat
from annot.schema.dataset import Dataset


def read(path: Data, format: str | None = None, *, reading: ReadOptions = ReadOptions()) -> Dataset:
    """Read a dataset in any format.

    Repairs are logged and kept in `Dataset.findings`. Records that cannot be read raise a
    `DataError` that lists them all, unless `skip_invalid` is set.
    """
    return ensure_dataset(path, replace(reading, format=format))


def ensure_dataset(data: Data, options: ReadOptions) -> Dataset:
    """Read `data` unless it is a dataset already, and narrow it to `options.split`."""
    dataset = data if isinstance(data, Dataset) else read_all_splits(data, options)
    return dataset if options.split is None else dataset.select_split(options.split)


def read_all_splits(path: str | os.PathLike[str], options: ReadOptions) -> Dataset:
    """Every split. `options.split` only says which one a bare results list is for."""
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"Give a path or an annot.Dataset; got {type(path).__name__}.")
    with paused_gc(), ENCODING.set(options.encoding):
        source = open_source(os.fspath(path), options)
        dataset = _with_input_paths(_read_source(source), os.fspath(path), source)
    log_findings(dataset.findings)
    return dataset


def open_source(path: str, options: ReadOptions) -> Source:
    try:  # a wrong --box-format is refused before anything is read
        BoxFormat(options.box_format or BoxFormat.XYXY)
    except SchemaError as error:
        raise UsageError(error.message) from None
    reference = None
    if options.reference is not None:
        reference = ensure_dataset(
            options.reference, ReadOptions(skip_invalid=True, image_dir=options.image_dir)
        )
    if path.startswith("hf:"):
        from annot.converters.huggingface.storage import fetch_from_hub

        return Source(FileTree(fetch_from_hub(path), path), options, reference, confined=True)
    location = Path(path).expanduser()
    if not location.exists():
        raise DataError(f"{path} does not exist.")
    if location.is_file() and is_archive(location.name):
        return Source(FileTree(unpack(location), path), options, reference, confined=True)
    return Source(FileTree(location), options, reference)


def _read_source(source: Source) -> Dataset:
    options = source.options
    dataset = _read_beside_runs(source)
    refuse_errors(dataset, options)
    return dataset if source.reference is None else adopt_ids(dataset, source.reference)


def _read_beside_runs(source: Source) -> Dataset:
    """Folders of training runs are read only if there are no labels outside them."""
    if folders := tuple(clutter.run_folders(source.tree)):
        with suppress(NothingFoundError):
            files = {file for file in source.tree.files if file.startswith(folders)}
            return _with_note(_read_labels(source.without(files)), clutter.RUNS, source, folders)
    return _read_labels(source)


def _read_labels(source: Source) -> Dataset:
    if source.options.format in (None, "auto"):
        return read_detected(source, read_in_format)
    return read_in_format(source, get_format(str(source.options.format)))


def _with_note(dataset: Dataset, note: Note, source: Source, files: Iterable[str]) -> Dataset:
    notes = Notes()
    for file in sorted(files):
        notes.add(note, source.tree.display_path(file.rstrip("/")))
    return dataset.with_findings([*dataset.findings, *notes.findings()])


def refuse_errors(dataset: Dataset, options: ReadOptions) -> None:
    errors = [finding for finding in dataset.findings if finding.severity == "error"]
    if errors and not (options.skip_invalid and len(dataset)):
        # Going on is no way out if no box would be left, or if a class list cannot be decoded.
        loses_all = not len(dataset.annotations) and any(each.boxes_dropped for each in errors)
        can_go_on = len(dataset) and not loses_all and all(e.message != NOT_UTF8 for e in errors)
        hint = " Fix them, or go on without them with --skip-invalid." if can_go_on else ""
        raise DataError(f"{count_text(len(errors), 'record')} cannot be read.{hint}", errors)


def read_in_format(source: Source, format: Format) -> Dataset:
    """Unreadable records come back among the findings."""
    with Draft(source, format) as draft:
        format.read(draft)
        finished = draft.finish()
        if finished.stored is None and not len(finished.images) and not finished.log.errors:
            raise nothing_found(source, format, [each for each, _ in detect_formats(source)])
        if not (detections := clutter.detection_files(finished)):
            return assemble(finished)
    labels = read_in_format(finished.source.without(detections, are_labels=True), format)
    return _with_note(labels, clutter.DETECTIONS, finished.source, detections)


def read_images(data: Data, options: ReadOptions) -> Dataset:
    """A dataset, a folder of images or one image. Labels that cannot be read stop nothing."""
    if isinstance(data, Dataset):
        return ensure_dataset(data, options)
    is_one_image = os.path.isfile(data) and stem_and_suffix(os.fspath(data))[1]
    if not is_one_image:
        try:
            return ensure_dataset(data, replace(options, skip_invalid=True))
        except NothingFoundError:
            if options.format:
                raise
    return ensure_dataset(_read_unlabelled(data), options)


def _read_unlabelled(path: str | os.PathLike[str]) -> Dataset:
    """The images in a folder, or one image, as an unlabelled dataset."""
    source = open_source(os.fspath(path), ReadOptions())
    files = source.finder.files if source.tree.images else []
    with Draft(source, replace(get_format("coco"), name="images")) as draft:
        if not source.tree.is_file:
            files = draft.images.without_drawings(files)
        for file in files:
            with draft.record(file.relative):
                draft.images.add_file(file, labelled=False)
        finished = draft.finish()
        if not len(finished.images):
            raise DataError(f"Found no images in {path}.", finished.log.errors)
        dataset = replace(assemble(finished), format=None)
    return _with_input_paths(dataset, os.fspath(path), source)


def _with_input_paths(dataset: Dataset, path: str, source: Source) -> Dataset:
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


def paths_of(*sources: Data | None) -> Iterator[str]:
    """The files and folders of these datasets, runs or paths, which an output must not replace."""
    for source in sources:
        if isinstance(source, Dataset):
            yield from inputs_of(source)
        elif source is not None:
            yield os.fspath(source)


def annotator_names(path: str, options: ReadOptions) -> list[str]:
    """Each is a value for `ReadOptions.annotator`. Formats without answers have none."""
    source = open_source(path, options)
    if options.format in (None, "auto"):
        formats = [format for format, _ in detect_formats(source)]
    else:
        formats = [get_format(str(options.format))]
    if not formats:
        raise nothing_found(source)
    with Draft(source, formats[0]) as draft, ENCODING.set(options.encoding):
        draft.format.read(draft)
        return sorted(draft.finish().annotators)
