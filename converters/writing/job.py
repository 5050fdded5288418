"""One write in progress: the dataset, the folder being built, and the list of losses."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, chain
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from annot.converters.options import WriteOptions
from annot.converters.parsing.json_files import json_list, record_lines
from annot.converters.reading.class_lists import CLASS_FILE
from annot.converters.reading.draft import BOXES_PER_BATCH
from annot.converters.spec import Format
from annot.files.checksums import checksum, link_checksum, stream_checksum
from annot.files.names import folder_for_split, stem_and_suffix
from annot.files.scratch import is_scratch
from annot.images.upright import upright_copy
from annot.notes import Note, Notes
from annot.runtime.parallel import in_threads
from annot.runtime.progress import track
from annot.schema.dataset import Dataset
from annot.schema.extras import extras_for
from annot.schema.rows import Sample

_TURNED_UPRIGHT = Note(
    "image-turned-upright",
    "image",
    "that EXIF turns written as an upright copy, which fits the labels in any program",
    "info",
)
_MAX_THREADS = 8
# How many a thread writes at a time.
_LABEL_FILES_PER_TASK = 1000
_IMAGES_PER_TASK = 64
# A writer's batch has about this many images and boxes. So many bytes of polygons count as one box.
_ROWS_PER_BATCH = 4 * BOXES_PER_BATCH
_POLYGON_BYTES_PER_ROW = 64
# Exclusive: two names that the file system takes for one must not overwrite each other.
_CREATE_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)


class _PlacedImage(NamedTuple):
    checksum: str
    turned: bool = False


class Job:
    """What a format's writer works with.

    `dataset` is what to write, and `holds` the features that the format keeps of it. Files go into
    the hidden folder `root`, which ends up at `destination`, and are named relative to it, with /.
    A writer counts what it changes in `notes`, and may leave advice for the user in `next_step`.

    Only the thread that runs the writer changes a job.
    """

    root: Path

    def __init__(
        self, dataset: Dataset, format: Format, options: WriteOptions, destination: Path
    ) -> None:
        self.dataset = dataset
        self.format = format
        self.options = options
        self.destination = destination
        self.holds = format.holds
        self.notes = Notes()
        self.next_step: str | None = None
        self.checksums: dict[str, str] = {}
        self._folders: set[str] = set()

    def splits(self) -> Iterator[tuple[str, Dataset]]:
        """The folder name and the images of each split."""
        for split in self.dataset.splits:
            yield folder_for_split(split), self.dataset.select_images(self.dataset.in_split(split))

    def extras(self, table: pa.Table) -> list[dict[str, Any]]:
        """This format's extras on each row of a table."""
        return extras_for(table["extras"], self.format.family)

    def extras_of(self, row: Any) -> dict[str, Any]:
        """A copy of this format's extras on a `Sample`, `Annotation` or `Category`."""
        return dict(row.extras.get(self.format.family, {}))

    def path(self, file: str) -> str:
        """Where to write a file. Its folder is made."""
        folder = file.rpartition("/")[0]
        if folder not in self._folders:
            (self.root / folder).mkdir(parents=True, exist_ok=True)
            self._folders.add(folder)
        return f"{self.root}{os.sep}{file}"

    def write(self, file: str, content: str | bytes) -> None:
        self.checksums[file] = _create_file(self.path(file), content)

    def write_files(self, files: Iterable[tuple[str, str | bytes]]) -> None:
        """Names and contents. They are created in threads, while the next are made."""
        names = []

        def with_paths() -> Iterator[tuple[str, str | bytes]]:
            for file, content in files:
                names.append(file)
                yield self.path(file), content

        batches = batched(with_paths(), _LABEL_FILES_PER_TASK)
        checksums = list(chain.from_iterable(in_threads(_create_files, batches, _MAX_THREADS)))
        self.checksums.update(zip(names, checksums))

    def write_records(self, file: str, records: Iterable[Any]) -> None:
        """A JSON list."""
        with open(self.path(file), "xb") as out:
            out.writelines(json_list(record_lines(records)))
            out.write(b"\n")

    def write_lines(self, file: str, lines: Sequence[str]) -> None:
        self.write(file, join_lines(lines))

    def write_class_list(self, file: str = CLASS_FILE) -> None:
        self.write_lines(file, self.dataset.class_names)

    def will_place_image(self, sample: Sample) -> bool:
        return self.options.images != "none" and sample.file is not None

    def place_images(self, dataset: Dataset, folder: str) -> None:
        """Copy or link the images into a folder, under their paths. Turned ones are made upright."""
        if self.options.images == "none":
            return
        images = dataset.images.select(["file", "path"]).to_pydict()
        paths = []
        sources_and_targets = []
        for file, path in zip(images["file"], images["path"]):
            if file:
                paths.append(path)
                sources_and_targets.append((file, self.path(f"{folder}/{path}")))
        batches = list(batched(sources_and_targets, _IMAGES_PER_TASK))
        results = in_threads(self._place_batch, batches, _MAX_THREADS)
        placed_images = chain.from_iterable(track(results, "Copying images", len(batches)))
        for path, placed in zip(paths, placed_images, strict=True):
            self.checksums[f"{folder}/{path}"] = placed.checksum
            if placed.turned:
                self.notes.add(_TURNED_UPRIGHT, detail=path)

    def _place_batch(self, batch: Sequence[tuple[str, str]]) -> list[_PlacedImage]:
        return [self._place_image(file, target) for file, target in batch]

    def _place_image(self, file: str, target: str) -> _PlacedImage:
        with open(file, "rb") as source:
            if not self.format.keeps_image_bytes and (upright := upright_copy(source)):
                return _PlacedImage(_create_file(target, upright), turned=True)
            if self.options.images == "link" and not is_scratch(file):
                original = os.path.realpath(file)
                os.symlink(original, target)
                return _PlacedImage(link_checksum(original))
            with open(target, "xb") as copy:
                return _PlacedImage(stream_checksum(source, copy))

    def image_contents(
        self, files: Sequence[str | None], paths: Sequence[str]
    ) -> list[bytes | None]:
        """The bytes of each image, for a format that embeds them."""
        if not any(files):  # labels alone, which need no threads
            return [None] * len(files)
        contents = []
        for path, (content, turned) in zip(paths, in_threads(self._image_content, files)):
            contents.append(content)
            if turned:
                self.notes.add(_TURNED_UPRIGHT, detail=path)
        return contents

    def _image_content(self, file: str | None) -> tuple[bytes | None, bool]:
        """The bytes, and whether they were turned upright."""
        if file is None:
            return None, False
        with open(file, "rb") as source:
            if not self.format.keeps_image_bytes and (upright := upright_copy(source)):
                return upright, True
            return source.read(), False


def join_lines(lines: Iterable[str]) -> str:
    return "".join([f"{line}\n" for line in lines])


def image_stems(dataset: Dataset) -> list[str]:
    """Each image's path without its suffix."""
    return [stem_and_suffix(path)[0] for path in dataset.images["path"].to_pylist()]


def join_per_image(dataset: Dataset, texts: pa.Array) -> list[str]:
    """Join one text per annotation into one text per image."""
    nested = pa.LargeListArray.from_arrays(dataset.offsets, texts.cast(pa.large_string()))
    return list(pc.binary_join(nested, pa.scalar("", pa.large_string())).to_pylist())


def image_batches(dataset: Dataset, description: str) -> Iterator[Dataset]:
    """Runs of images, so that a writer's text for all boxes is never in memory at once."""
    polygon_rows = dataset.annotations["polygons"].nbytes // _POLYGON_BYTES_PER_ROW
    rows = len(dataset) + len(dataset.annotations) + polygon_rows
    size = max(1, _ROWS_PER_BATCH * len(dataset) // max(rows, 1))
    return track(dataset.batches(size), description, math.ceil(len(dataset) / size))


def _create_files(files: Sequence[tuple[str, str | bytes]]) -> list[str]:
    return [_create_file(path, content) for path, content in files]


def _create_file(path: str, content: str | bytes) -> str:
    """Gives its checksum."""
    data = content.encode() if isinstance(content, str) else content
    descriptor = os.open(path, _CREATE_FLAGS, 0o666)  # half the system calls of `open`
    try:
        written = 0
        while written < len(data):
            written += os.write(descriptor, data[written:])
    finally:
        os.close(descriptor)
    return checksum(data)
