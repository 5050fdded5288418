"""Finding the images that are copies of one another, without comparing all pairs.

Each image is decoded once into a grey thumbnail. Signs of its low frequencies key several hash
tables, and only images that share a key are compared, pixel by pixel.
"""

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
from annot.media.parallel import batched, in_threads
from annot.media.progress import track
from annot.schema.box_formats import Floats, Ints

_SIDE, _FREQUENCIES = 32, 8
_TABLES, _KEY_BITS, _NEIGHBOURS = 24, 20, 12
# In standard deviations of the image. The second keeps apart scenes that differ in one spot.
_MOST_RMS, _MOST_PEAK = 0.12, 0.55
_LEAST_CONTRAST = 3.0
_ROBOFLOW_COPY = re.compile(r"(.+)\.rf\.[0-9a-zA-Z]{20,32}\.\w+")
TURNS = range(8)
"""The flips and quarter turns: bit 0 mirrors x, bit 1 mirrors y, and bit 2 then swaps the axes."""


class Link(NamedTuple):
    """Image `copy` is image `first` under `turn`; None where only their names tell."""

    first: int
    copy: int
    turn: int | None
    identical: bool = False


def turned(pixels: np.ndarray, turn: int) -> np.ndarray:
    flipped = pixels[..., :: -1 if turn & 2 else 1, :: -1 if turn & 1 else 1]
    return flipped.swapaxes(-1, -2) if turn & 4 else flipped


def turned_boxes(xyxy_normalized: Floats, turns: Ints) -> Floats:
    """Each box under its own turn."""
    points, bits = xyxy_normalized.reshape(-1, 2, 2), turns[:, None, None]
    points = np.where(bits & np.array([1, 2]), 1 - points, points)
    return np.sort(np.where(bits & 4, points[..., ::-1], points), axis=1).reshape(-1, 4)


class Likeness:
    """`faults` says why an image could not be decoded. `links` has each copy once."""

    def __init__(self, files: Sequence[str | None], names: Sequence[str]) -> None:
        self._files, self._names = files, names
        self._thumbnails = np.zeros((len(files), _SIDE, _SIDE), np.uint8)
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
                grey = load_upright(io.BytesIO(content), 3 * _SIDE, mode="L")
            except (ImageError, OSError) as error:
                self.faults[row] = (
                    "is cut off" if "truncated" in str(error) else "is not a readable image"
                )
            else:
                self._digests[row] = hashlib.sha256(content).digest()
                self._thumbnails[row] = np.asarray(
                    grey.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR)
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
        for first, copy, turn in _similar(self._thumbnails[rows]):
            yield Link(int(rows[first]), int(rows[copy]), turn)
        # Roboflow also crops, shears and turns by any angle, but its copies keep their source's name.
        sources: dict[str, int] = {}
        for row, name in enumerate(self._names):
            if (found := _ROBOFLOW_COPY.fullmatch(name)) and sources.setdefault(
                found[1], row
            ) != row:
                yield Link(sources[found[1]], row, None)


def _standardized(thumbnails: np.ndarray) -> np.ndarray:
    centred = thumbnails - thumbnails.mean(axis=(1, 2), keepdims=True, dtype=np.float32)
    return np.asarray(centred / centred.std(axis=(1, 2), keepdims=True))


def _similar(thumbnails: np.ndarray) -> Iterator[tuple[int, int, int]]:
    count = len(thumbnails)
    if count < 2:
        return
    waves = np.cos(
        np.pi * np.outer(np.arange(_FREQUENCIES), np.arange(_SIDE) + 0.5) / _SIDE
    ).astype(np.float32)
    batches = [thumbnails[at : at + 5000] for at in range(0, count, 5000)]
    spectra = np.concatenate([waves @ _standardized(batch) @ waves.T for batch in batches])
    lengths = (waves**2).sum(axis=1)
    spectra /= np.sqrt(np.outer(lengths, lengths)) * _SIDE  # so that their distance bounds the RMS
    dice, mirror = np.random.default_rng(0), (-1) ** np.arange(_FREQUENCIES)
    tables = [1 + dice.permutation(_FREQUENCIES**2 - 1)[:_KEY_BITS] for _ in range(_TABLES)]
    plain, place_values = spectra.reshape(count, -1), 1 << np.arange(_KEY_BITS)
    indexes = [
        np.unique((plain[:, bits] > 0) @ place_values * count + np.arange(count)) for bits in tables
    ]
    for turn in TURNS:
        moved = spectra * (mirror if turn & 1 else 1) * (mirror[:, None] if turn & 2 else 1)
        moved = (moved.swapaxes(1, 2) if turn & 4 else moved).reshape(count, -1).astype(np.float32)
        found = []
        for bits, index in zip(tables, indexes):
            keys = (moved[:, bits] > 0) @ place_values
            firsts, starts = (
                np.arange(count),
                np.searchsorted(index, keys * count + np.arange(count), "right"),
            )
            # Of a crowded bucket only the next few are tried. Chains of links join the rest.
            for _ in range(_NEIGHBOURS):
                alive = (starts < count) & (
                    index[starts.clip(max=count - 1)] // count == keys[firsts]
                )
                firsts, starts = firsts[alive], starts[alive]
                copies = index[starts] % count
                close = np.linalg.norm(moved[firsts] - plain[copies], axis=1) <= _MOST_RMS
                found.append(firsts[close] * count + copies[close])
                starts = starts + 1
        pairs = np.unique(np.concatenate(found))
        for at in range(0, len(pairs), 5000):
            firsts, copies = np.divmod(pairs[at : at + 5000], count)
            residuals = turned(_standardized(thumbnails[firsts]), turn) - _standardized(
                thumbnails[copies]
            )
            alike = (residuals.std(axis=(1, 2)) <= _MOST_RMS) & (
                np.abs(residuals).max(axis=(1, 2)) <= _MOST_PEAK
            )
            yield from (
                (a, b, turn) for a, b in zip(firsts[alike].tolist(), copies[alike].tolist())
            )
