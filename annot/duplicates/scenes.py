"""Looking for copies among many images of one scene, such as the frames of a fixed camera.

What such images have in common says nothing. A copy also shares what sets its original apart from
the others: its objects, and its sensor noise.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from annot.arrays import Floats, Ints
from annot.duplicates.closeup import around, box_mask, compression, smoothed
from annot.duplicates.thumbnails import turned
from annot.images.decoding import load_upright, read_header

_SIDE = 64
# Noise survives shrinking only as fractions of a grey level, so each level has this many steps.
_STEPS = 256
# Each image is paired with the `_PARTNERS` most like it among the `_WINDOW` sorted next to it.
_PARTNERS, _WINDOW = 2, 1024
# Images whose label keys are this close have the same labels, but for rounding.
_SAME_LABELS = 0.002
# Of a scene's images, so many are tried in the search for three that are distinct photographs.
_TRIED_AS_WITNESS = 10
# A copy keeps about all that is its original's own, and another exposure none of it.
_LEAST_SHARED = 0.45
# Standard errors that it takes to call two images separate exposures.
_CERTAINTY = 3.5
# In grey levels: the difference from which a cell shows an object, the rounding error of decoding,
# and the slope from which a cell counts less, because resizing leaves its errors on edges.
_OBJECT_LEVELS, _ROUNDING_LEVELS, _EDGE_LEVELS = 4.0, 0.05, 6.0
# Copies differ in size, exposure or compression. So many different files of one size and exposure
# are a camera's frames even if nothing moved: the first number if they are also compressed alike.
_STILL_FRAMES, _STILL_FRAMES_ANY_QUALITY = 6, 32
# The share by which a camera's exposure drifts.
_FLICKER = 0.03


class Detail(NamedTuple):
    """What a `Scene` needs of an image. `form` is its size and turn."""

    cells: np.ndarray
    form: Hashable
    compression: Hashable


def detail(file: str, turn: int) -> Detail:
    grey = load_upright(file, 3 * _SIDE, mode="L").convert("F")
    cells = np.asarray(grey.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR)) * _STEPS
    return Detail(
        turned(cells.astype(np.uint16), turn), (read_header(file)[:2], turn), compression(file)
    )


class Scene:
    """Images that look alike, all turned the same way."""

    def __init__(self, images: Sequence[Detail]) -> None:
        self._details = details = np.array([each.cells for each in images])
        self._compressions = [each.compression for each in images]
        usual = Counter(each.form for each in images).most_common(1)[0][0]
        self._unaltered = np.flatnonzero([each.form == usual for each in images])
        self._witnesses = np.zeros((0, _SIDE, _SIDE), np.float32)
        sample = details[:: 1 + len(details) // 64].astype(np.float32) / _STEPS
        background = np.median(sample - sample.mean(axis=(1, 2), keepdims=True), axis=0)
        down, across = np.gradient(background)
        steepness = around(np.hypot(down, across), np.maximum, 1) / _EDGE_LEVELS
        weights = 1 / (1 + steepness**2)
        self._weights = np.sqrt(weights / weights.mean())
        # The ways in which exposure, a slight shift or stretch, and blur change the background.
        ramp = np.linspace(-1, 1, _SIDE, dtype=np.float32)
        changes = [background, background**2, background**3]
        changes += [down, across, down * ramp[:, None], across * ramp]
        changes += [np.gradient(down, axis=0), np.gradient(across, axis=1)]
        self._changes = np.linalg.qr(self._fine(np.array(changes)).T)[0]
        self._peaks, self._peak_cells = np.zeros((2, len(details)))
        for rows in np.array_split(np.arange(len(details)), 1 + len(details) // _WINDOW):
            sizes = np.abs(self._residuals(rows))
            self._peaks[rows], self._peak_cells[rows] = sizes.max(axis=1), sizes.argmax(axis=1)

    def _fine(self, images: np.ndarray) -> np.ndarray:
        """Each image as a row of cells, without its broad shading."""
        fine = (images - smoothed(images, 2)) * self._weights
        return np.asarray(fine.reshape(len(images), -1))

    def _residuals(self, rows: Ints | list[int]) -> np.ndarray:
        """What is left of these images without the background."""
        cells = self._fine(self._details[rows].astype(np.float32) / _STEPS)
        return np.asarray(cells - cells @ self._changes @ self._changes.T)

    def pairs(self, label_keys: Floats) -> Iterator[tuple[int, int]]:
        """The likeliest copies, by pixels and by labels. A key is 0 for an image without boxes."""
        by_peak = self._peak_cells.argsort(kind="stable")
        for start in range(0, max(len(by_peak) - _WINDOW // 4, 1), 3 * _WINDOW // 4):
            yield from self._nearest(by_peak[start : start + _WINDOW])
        by_labels = label_keys.argsort(kind="stable")
        by_labels = by_labels[label_keys[by_labels] != 0]
        for step in range(1, _PARTNERS + 1):
            firsts, seconds = by_labels[:-step], by_labels[step:]
            alike = label_keys[seconds] - label_keys[firsts] <= _SAME_LABELS
            yield from zip(firsts[alike].tolist(), seconds[alike].tolist())

    def _nearest(self, rows: Ints) -> Iterator[tuple[int, int]]:
        residuals = _unit_rows(self._residuals(rows))
        duplicates = residuals @ residuals.T
        np.fill_diagonal(duplicates, -np.inf)
        partners = rows[np.argpartition(-duplicates, _PARTNERS - 1, axis=1)[:, :_PARTNERS]]
        yield from zip(rows.repeat(_PARTNERS).tolist(), partners.ravel().tolist())

    def find_witnesses(self, distinct: Callable[[int, int], bool]) -> bool:
        """Look for three distinct photographs. Without them, all may be copies of one or two."""
        ranked = self._unaltered[np.argsort(-self._peaks[self._unaltered], kind="stable")]
        # Denser among the striking images, as most frames of a camera trap are empty.
        ranks = np.geomspace(1, len(ranked), _TRIED_AS_WITNESS).round().astype(int) - 1
        found: list[int] = []
        for row in ranked[np.unique(ranks)[::-1]].tolist():
            if all(distinct(other, row) for other in found):
                found.append(row)
            if len(found) == 3:
                break
        else:
            found = self._still_frames()
        if found:
            self._witnesses = self._residuals(found)
        return bool(found)

    def _still_frames(self) -> list[int]:
        """Three that only their noise tells apart, if there are too many such to be copies."""
        means = self._details[self._unaltered].mean(axis=(1, 2))
        rows = self._unaltered[np.abs(means / np.median(means) - 1) <= _FLICKER].tolist()
        if len(rows) < _STILL_FRAMES_ANY_QUALITY:
            uses = Counter(self._compressions[row] for row in rows)
            rows = [row for row in rows if uses[self._compressions[row]] >= _STILL_FRAMES]
        return [rows[0], rows[len(rows) // 2], rows[-1]] if rows else []

    def distance(self, first: int, second: int) -> float:
        """From 0 for images that depart from the background in just the same way, up to 2."""
        ours, theirs = _unit_rows(self._residuals([first, second]))
        return float(1 - ours @ theirs)

    def separate_exposures(self, first: int, second: int, xyxy_normalized: Floats) -> bool:
        """Whether the two clearly do not share their objects, or the noise outside these boxes."""
        if not len(self._witnesses):
            return False
        pair = self._residuals([first, second])
        # One witness may be the same photograph as the pair.
        closest = (self._witnesses @ pair.T).max(axis=1).argmax()
        gaps = pair[:, None] - np.delete(self._witnesses, closest, axis=0)
        if _unshared(gaps):
            return True
        largest = np.abs(gaps).max(axis=(0, 1)).reshape(_SIDE, _SIDE)
        objects = (largest >= _OBJECT_LEVELS) | box_mask(xyxy_normalized, largest.shape)
        return _unshared(gaps[:, :, ~around(objects, np.maximum, 2).ravel()])


def _unit_rows(rows: np.ndarray) -> np.ndarray:
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-6))


def _unshared(gaps: np.ndarray) -> bool:
    """`gaps` is each of two images less each of two witnesses, shape (2, 2, cells).

    The witnesses' own noise is independent, and so cancels out of each product.
    """
    own = (gaps[:, 0] * gaps[:, 1] - _ROUNDING_LEVELS**2).sum(axis=1).min()
    products = (gaps[0, 0] * gaps[1, 1] + gaps[0, 1] * gaps[1, 0]) / 2
    shared, margin = products.sum(), _CERTAINTY * np.linalg.norm(products)
    return bool(shared < _LEAST_SHARED * own and shared + margin < own)
