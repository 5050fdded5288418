"""Which of a dataset's images are copies of one another. Each is decoded once, to a thumbnail."""

import hashlib
import io
import re
from collections import deque
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from PIL import Image

from annot.media.images import ImageError, load_upright
from annot.media.similarity import SIDE, similar
from annot.runtime.parallel import batched, in_threads
from annot.runtime.progress import track
from annot.schema.box_formats import Ints

_LEAST_CONTRAST = 3.0
_ROBOFLOW_COPY = re.compile(r"(.+)\.rf\.[0-9a-zA-Z]{20,32}\.\w+")


class Link(NamedTuple):
    """Image `copy` is image `first` under `turn`; None where only their names tell."""

    first: int
    copy: int
    turn: int | None
    identical: bool = False


class Likeness:
    """`faults` says why an image could not be decoded. `links` has each copy once."""

    def __init__(self, files: Sequence[str | None], names: Sequence[str]) -> None:
        self._files, self._names = files, names
        self._thumbnails = np.zeros((len(files), SIDE, SIDE), np.uint8)
        self._digests: dict[int, bytes] = {}
        self.faults: dict[int, str] = {}
        rows = [row for row, file in enumerate(files) if file]
        batches = list(batched(rows, 32))
        deque(track(in_threads(self._decode, batches), "Reading images", len(batches)), maxlen=0)

    def _decode(self, rows: list[int]) -> None:
        for row in rows:
            try:
                with open(str(self._files[row]), "rb") as file:
                    content = file.read()
                grey = load_upright(io.BytesIO(content), 3 * SIDE, mode="L")
            except (ImageError, OSError) as error:
                self.faults[row] = (
                    "is cut off" if "truncated" in str(error) else "is not a readable image"
                )
            else:
                self._digests[row] = hashlib.sha256(content).digest()
                self._thumbnails[row] = np.asarray(
                    grey.resize((SIDE, SIDE), Image.Resampling.BILINEAR)
                )

    @cached_property
    def _joined(self) -> tuple[list[Link], Ints]:
        parents, links = list(range(len(self._files))), []

        def root(row: int) -> int:
            while parents[row] != row:
                parents[row] = parents[parents[row]]
                row = parents[row]
            return row

        for link in self._all_links():
            first, copy = sorted((root(link.first), root(link.copy)))
            if first != copy:
                parents[copy] = first
                links.append(link)
        return links, np.array([root(row) for row in range(len(parents))], dtype=np.int64)

    @property
    def links(self) -> list[Link]:
        return self._joined[0]

    @property
    def groups(self) -> Ints:
        """For each image, the first image of its group of copies."""
        return self._joined[1]

    def _all_links(self) -> Iterator[Link]:
        firsts: dict[bytes, int] = {}
        for row, digest in sorted(self._digests.items()):
            if firsts.setdefault(digest, row) != row:
                yield Link(firsts[digest], row, 0, identical=True)
        rows = np.array(sorted(firsts.values()), dtype=np.int64)
        # A blank image is like every other blank one, and that says nothing.
        rows = rows[[self._thumbnails[row].std() >= _LEAST_CONTRAST for row in rows]]
        for first, copy, turn in similar(self._thumbnails[rows]):
            yield Link(int(rows[first]), int(rows[copy]), turn)
        # Roboflow also crops, shears and turns by any angle, but its copies keep their source's name.
        sources: dict[str, int] = {}
        for row, name in enumerate(self._names):
            if (found := _ROBOFLOW_COPY.fullmatch(name)) and sources.setdefault(
                found[1], row
            ) != row:
                yield Link(sources[found[1]], row, None)
