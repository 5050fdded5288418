"""One write in progress: the dataset, the folder being built, and the account of losses."""

import math
import os
import shutil
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from annot.converters.common.class_lists import CLASS_FILE
from annot.converters.common.draft import BATCH
from annot.converters.common.json_files import json_list, record_lines
from annot.converters.options import WriteOptions
from annot.converters.spec import Format
from annot.media.names import split_folder, split_suffix
from annot.media.scratch import is_scratch
from annot.runtime.parallel import batched, in_threads
from annot.runtime.progress import track
from annot.schema.dataset import Dataset
from annot.schema.extras import extras_for
from annot.schema.notes import Notes
from annot.schema.rows import Sample

_MOST_THREADS = 8
# Exclusive: two names that the file system takes for one must not overwrite each other.
_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)


class Job:
    """Files are named relative to `root`, with /. `destination` is where `root` will end up."""

    root: Path

    def __init__(
        self, dataset: Dataset, format: Format, options: WriteOptions, destination: Path
    ) -> None:
        self.dataset, self.format, self.options = dataset, format, options
        self.destination = destination
        self.holds = format.holds
        self.notes = Notes()
        self.next_step: str | None = None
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
        _create([(self.path(file), content)])

    def write_files(self, files: Iterable[tuple[str, str | bytes]]) -> None:
        """Names and contents. They are created in threads, while the next are made."""
        placed = ((self.path(file), content) for file, content in files)
        deque(in_threads(_create, batched(placed, 1000), _MOST_THREADS), maxlen=0)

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
        """Copy or link the images into a folder, under their paths."""
        if self.options.images == "none":
            return
        named = zip(dataset.images["file"].to_pylist(), dataset.images["path"].to_pylist())
        moves = [(file, self.path(f"{folder}/{path}")) for file, path in named if file]
        batches = list(batched(moves, 64))
        done = in_threads(self._place, batches, _MOST_THREADS)
        deque(track(done, "Copying images", len(batches)), maxlen=0)

    def _place(self, moves: list[tuple[str, str]]) -> None:
        for file, target in moves:
            if self.options.images == "link" and not is_scratch(file):
                os.symlink(os.path.realpath(file), target)
            else:
                shutil.copyfile(file, target)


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


def _create(files: list[tuple[str, str | bytes]]) -> None:
    for path, content in files:
        file = os.open(path, _CREATE, 0o666)  # half the system calls of `open`
        try:
            left = content.encode() if isinstance(content, str) else content
            while left:
                left = left[os.write(file, left) :]
        finally:
            os.close(file)
