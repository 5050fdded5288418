"""One write in progress: the dataset, the folder being built, and the account of losses."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from annot.converters.options import WriteOptions
from annot.converters.parsing.json_files import json_list, record_lines
from annot.converters.reading.class_lists import CLASS_FILE
from annot.converters.reading.draft import BATCH
from annot.converters.spec import Format
from annot.files.checksums import checksum, link_checksum, stream_checksum
from annot.files.names import split_folder, split_suffix
from annot.files.scratch import is_scratch
from annot.images.upright import upright_content
from annot.notes import Note, Notes
from annot.runtime.parallel import batched, in_threads
from annot.runtime.progress import track
from annot.schema.dataset import Dataset
from annot.schema.extras import extras_for
from annot.schema.rows import Sample

TURNED = Note(
    "image-turned-upright",
    "image",
    "that EXIF turns written as an upright copy, which fits the labels in any program",
    "info",
)
_MOST_THREADS = 8
# Exclusive: two names that the file system takes for one must not overwrite each other.
_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)


class _Placed(NamedTuple):
    checksum: str
    turned: bool = False


class Job:
    """Files are named relative to `root`, with /. `destination` is where `root` will end up.

    Only the thread that runs the writer changes a job.
    """

    root: Path

    def __init__(
        self, dataset: Dataset, format: Format, options: WriteOptions, destination: Path
    ) -> None:
        self.dataset, self.format, self.options = dataset, format, options
        self.destination = destination
        self.holds = format.holds
        self.notes = Notes()
        self.next_step: str | None = None
        self.checksums: dict[str, str] = {}
        self._folders: set[str] = set()

    def splits(self) -> Iterator[tuple[str, Dataset]]:
        """The folder name and the images of each split."""
        for split in self.dataset.splits:
            yield split_folder(split), self.dataset.select_images(self.dataset.in_split(split))

    def extras(self, table: pa.Table) -> list[dict[str, Any]]:
        return extras_for(table["extras"], self.format.family)

    def own(self, row: Any) -> dict[str, Any]:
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
        (self.checksums[file],) = _create([(self.path(file), content)])

    def write_files(self, files: Iterable[tuple[str, str | bytes]]) -> None:
        """Names and contents. They are created in threads, while the next are made."""
        names = []

        def placed() -> Iterator[tuple[str, str | bytes]]:
            for file, content in files:
                names.append(file)
                yield self.path(file), content

        done = list(in_threads(_create, batched(placed(), 1000), _MOST_THREADS))
        self.checksums.update(zip(names, chain.from_iterable(done)))

    def write_records(self, file: str, records: Iterable[Any]) -> None:
        """A JSON list."""
        with open(self.path(file), "xb") as out:
            out.writelines(json_list(record_lines(records)))
            out.write(b"\n")

    def write_lines(self, file: str, lines: Sequence[str]) -> None:
        self.write(file, as_lines(lines))

    def write_class_list(self, file: str = CLASS_FILE) -> None:
        self.write_lines(file, self.dataset.class_names)

    def places_image(self, sample: Sample) -> bool:
        return self.options.images != "none" and sample.file is not None

    def place_images(self, dataset: Dataset, folder: str) -> None:
        """Copy or link the images into a folder, under their paths. Turned ones are made upright."""
        if self.options.images == "none":
            return
        named = zip(dataset.images["file"].to_pylist(), dataset.images["path"].to_pylist())
        moves = [(file, self.path(f"{folder}/{path}"), path) for file, path in named if file]
        batches = list(batched(moves, 64))
        done = track(
            in_threads(self._place, batches, _MOST_THREADS), "Copying images", len(batches)
        )
        for (_, _, path), placed in zip(moves, chain.from_iterable(done), strict=True):
            self.checksums[f"{folder}/{path}"] = placed.checksum
            if placed.turned:
                self.notes.add(TURNED, detail=path)

    def _place(self, moves: list[tuple[str, str, str]]) -> list[_Placed]:
        return [self._place_image(file, target) for file, target, _ in moves]

    def _place_image(self, file: str, target: str) -> _Placed:
        with open(file, "rb") as source:
            if not self.format.keeps_image_bytes and (upright := upright_content(source)):
                return _Placed(_create([(target, upright)])[0], turned=True)
            if self.options.images == "link" and not is_scratch(file):
                os.symlink(original := os.path.realpath(file), target)
                return _Placed(link_checksum(original))
            with open(target, "xb") as copy:
                return _Placed(stream_checksum(source, copy))

    def image_contents(
        self, files: Sequence[str | None], paths: Sequence[str]
    ) -> list[bytes | None]:
        """The bytes of each image, for a format that embeds them."""
        contents = []
        for path, (content, turned) in zip(paths, in_threads(self._image_content, files)):
            contents.append(content)
            if turned:
                self.notes.add(TURNED, detail=path)
        return contents

    def _image_content(self, file: str | None) -> tuple[bytes | None, bool]:
        if file is None:
            return None, False
        with open(file, "rb") as source:
            upright = None if self.format.keeps_image_bytes else upright_content(source)
            return upright or source.read(), upright is not None


def as_lines(lines: Iterable[str]) -> str:
    return "".join([f"{line}\n" for line in lines])


def stems(dataset: Dataset) -> list[str]:
    """Each image's path without its suffix."""
    return [split_suffix(path)[0] for path in dataset.images["path"].to_pylist()]


def per_image(dataset: Dataset, texts: pa.Array) -> list[str]:
    """Join one text per annotation into one text per image."""
    nested = pa.LargeListArray.from_arrays(dataset.offsets, texts.cast(pa.large_string()))
    return list(pc.binary_join(nested, pa.scalar("", pa.large_string())).to_pylist())


def in_batches(dataset: Dataset, description: str) -> Iterator[Dataset]:
    """Runs of images, so that a writer's text for all boxes is never in memory at once."""
    weight = len(dataset) + len(dataset.annotations) + dataset.annotations["polygons"].nbytes // 64
    size = max(1, 4 * BATCH * len(dataset) // max(weight, 1))
    return track(dataset.batches(size), description, math.ceil(len(dataset) / size))


def _create(files: list[tuple[str, str | bytes]]) -> list[str]:
    """The checksum of each file."""
    checksums = []
    for path, content in files:
        left = content.encode() if isinstance(content, str) else content
        checksums.append(checksum(left))
        file = os.open(path, _CREATE, 0o666)  # half the system calls of `open`
        try:
            while left:
                left = left[os.write(file, left) :]
        finally:
            os.close(file)
    return checksums
