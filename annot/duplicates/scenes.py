"""Looking for copies among many images of one scene, such as the frames of a fixed camera.

What such images have in common says nothing. An image's residual is what is left of it without that
background: its objects, and its sensor noise. A copy shares its original's residual, and another
exposure of the scene does not.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from annot.arrays import Floats, Ints
from annot.duplicates.confirmation import compression_key
from annot.duplicates.filters import box_mask, local_max, local_mean
from annot.duplicates.image_set import load_grey_square
from annot.duplicates.transforms import transform_pixels
from annot.images.decoding import read_header

# Each image is reduced to a square with this many cells a side.
_SIDE = 64
# Noise survives shrinking only as fractions of a grey level. This many fit a level in 16 bits.
_STEPS_PER_LEVEL = 256
# The background is the median of up to this many images.
_BACKGROUND_SAMPLES = 64
# The mean within this many cells is broad shading, which is taken off.
_SHADING_RADIUS = 2
# Grey levels per cell from which a cell counts less, because resizing leaves its errors on edges.
_EDGE_SLOPE = 6.0

# Each image is paired with the `_PARTNERS` most like it among the `_WINDOW` sorted next to it.
_PARTNERS = 2
_WINDOW = 1024

# Witnesses are images known to be distinct photographs. The test of a pair needs two that are not
# the pair's own photograph, so three are kept. So many images are tried in the search for them.
_WITNESSES = 3
_WITNESS_ATTEMPTS = 10
# Copies differ in size, exposure or compression. So many different files of one size and exposure
# are a camera's frames even if nothing moved: the first number if they are also compressed alike.
_MIN_STILL_FRAMES = 6
_MIN_STILL_FRAMES_ANY_QUALITY = 32
# The share by which a camera's exposure drifts.
_EXPOSURE_TOLERANCE = 0.03

# A copy shares about all of its original's residual, and another exposure none of it. Two images
# are separate exposures if they share less than this, and less than all by so many standard errors.
_MIN_SHARED_RESIDUAL = 0.45
_STANDARD_ERRORS = 3.5
# The grey levels of error that decoding leaves in a cell by rounding, which not even copies share.
_ROUNDING_LEVELS = 0.05
# A cell that differs by this many grey levels shows an object. Noise is measured no nearer to an
# object than this many cells.
_OBJECT_LEVELS = 4.0
_OBJECT_MARGIN = 2


class SceneImage(NamedTuple):
    """`cells` is the image under `transform`, in steps of a grey level."""

    cells: np.ndarray
    size_wh: tuple[int, int]
    transform: int
    compression: int


def load_scene_image(file: str, transform: int) -> SceneImage:
    cells = (load_grey_square(file, _SIDE, mode="F") * _STEPS_PER_LEVEL).astype(np.uint16)
    return SceneImage(
        transform_pixels(cells, transform), read_header(file)[:2], transform, compression_key(file)
    )


class _Background:
    """What the images of a scene have in common."""

    def __init__(self, cells: np.ndarray) -> None:
        sample = _grey_levels(cells[:: 1 + len(cells) // _BACKGROUND_SAMPLES])
        median = np.median(sample - sample.mean(axis=(1, 2), keepdims=True), axis=0)
        slope_y, slope_x = np.gradient(median)
        steepness = local_max(np.hypot(slope_y, slope_x), 1) / _EDGE_SLOPE
        weights = 1 / (1 + steepness**2)
        self._weights = np.sqrt(weights / weights.mean())

        # To first order, each way in which the background varies adds a multiple of one of these.
        ramp = np.linspace(-1, 1, _SIDE, dtype=np.float32)
        exposure = [median, median**2, median**3]
        shift = [slope_y, slope_x]
        stretch = [slope_y * ramp[:, None], slope_x * ramp]
        blur = [np.gradient(slope_y, axis=0), np.gradient(slope_x, axis=1)]
        variations = np.array([*exposure, *shift, *stretch, *blur])
        self._basis = np.linalg.qr(self._high_pass(variations).T)[0]

    def _high_pass(self, images: np.ndarray) -> np.ndarray:
        """Each image as a row of weighted cells, without its broad shading."""
        detail = (images - local_mean(images, _SHADING_RADIUS)) * self._weights
        return np.asarray(detail.reshape(len(images), -1))

    def subtract_from(self, cells: np.ndarray) -> np.ndarray:
        """The residual of each image, as a row."""
        detail = self._high_pass(_grey_levels(cells))
        return np.asarray(detail - detail @ self._basis @ self._basis.T)


class Scene:
    """Images that look alike, all turned the same way. Each is known by its index in `images`."""

    def __init__(self, images: Sequence[SceneImage]) -> None:
        self._cells = np.array([image.cells for image in images])
        self._compressions = [image.compression for image in images]
        self._background = _Background(self._cells)
        self._witness_residuals = np.zeros((0, _SIDE * _SIDE), np.float32)

        # Those of the commonest size and transform are taken to be as the camera gave them.
        geometries = [(image.size_wh, image.transform) for image in images]
        commonest = Counter(geometries).most_common(1)[0][0]
        self._unaltered = np.flatnonzero([each == commonest for each in geometries])

        # How strong each residual is at its strongest, and in which cell.
        count = len(images)
        self._peaks = np.zeros(count)
        self._peak_cells = np.zeros(count, np.int64)
        for batch in np.array_split(np.arange(count), 1 + count // _WINDOW):
            magnitudes = np.abs(self._residuals(batch))
            self._peaks[batch] = magnitudes.max(axis=1)
            self._peak_cells[batch] = magnitudes.argmax(axis=1)

    def _residuals(self, indices: Ints | list[int]) -> np.ndarray:
        return self._background.subtract_from(self._cells[indices])

    def nearest_pairs(self) -> Iterator[tuple[int, int]]:
        """Each image with those whose residuals are most like its own.

        Copies peak in the same cell, so they come close together when the images are sorted by it.
        """
        by_peak = self._peak_cells.argsort(kind="stable")
        overlap = _WINDOW // 4
        for start in range(0, max(len(by_peak) - overlap, 1), _WINDOW - overlap):
            window = by_peak[start : start + _WINDOW]
            residuals = _unit_rows(self._residuals(window))
            similarity = residuals @ residuals.T
            np.fill_diagonal(similarity, -np.inf)
            partners = window[np.argpartition(-similarity, _PARTNERS - 1, axis=1)[:, :_PARTNERS]]
            yield from zip(window.repeat(_PARTNERS).tolist(), partners.ravel().tolist())

    def distance(self, first: int, second: int) -> float:
        """The cosine distance of two residuals: from 0 for the same, up to 2."""
        residuals = _unit_rows(self._residuals([first, second]))
        return float(1 - residuals[0] @ residuals[1])

    def find_witnesses(self, are_distinct: Callable[[int, int], bool]) -> bool:
        """Whether there are three distinct photographs. If not, all may be copies of one or two."""
        witnesses = self._distinct_images(are_distinct) or self._still_frames()
        if witnesses:
            self._witness_residuals = self._residuals(witnesses)
        return bool(witnesses)

    def _distinct_images(self, are_distinct: Callable[[int, int], bool]) -> list[int]:
        """Three that visibly differ, or none."""
        by_strength = self._unaltered[np.argsort(-self._peaks[self._unaltered], kind="stable")]
        # More are tried among the strong residuals, as most frames of a camera trap are empty.
        ranks = np.geomspace(1, len(by_strength), _WITNESS_ATTEMPTS).round().astype(int) - 1
        chosen: list[int] = []
        for index in by_strength[np.unique(ranks)[::-1]].tolist():
            if all(are_distinct(other, index) for other in chosen):
                chosen.append(index)
            if len(chosen) == _WITNESSES:
                return chosen
        return []

    def _still_frames(self) -> list[int]:
        """Three that only their noise tells apart, if there are too many such to be copies."""
        means = self._cells[self._unaltered].mean(axis=(1, 2))
        same_exposure = np.abs(means / np.median(means) - 1) <= _EXPOSURE_TOLERANCE
        frames = self._unaltered[same_exposure].tolist()
        if len(frames) < _MIN_STILL_FRAMES_ANY_QUALITY:
            uses = Counter(self._compressions[index] for index in frames)
            frames = [
                each for each in frames if uses[self._compressions[each]] >= _MIN_STILL_FRAMES
            ]
        if not frames:
            return []
        return [frames[0], frames[len(frames) // 2], frames[-1]]

    def are_separate_exposures(self, first: int, second: int, xyxy_normalized: Floats) -> bool:
        """Whether the two clearly do not share their objects, or the noise outside these boxes."""
        witnesses = self._witness_residuals
        if not len(witnesses):
            return False
        pair = self._residuals([first, second])
        # One witness may be the same photograph as the pair.
        closest = (witnesses @ pair.T).max(axis=1).argmax()
        differences = pair[:, None] - np.delete(witnesses, closest, axis=0)
        if _share_too_little(differences):
            return True
        largest = np.abs(differences).max(axis=(0, 1)).reshape(_SIDE, _SIDE)
        objects = (largest >= _OBJECT_LEVELS) | box_mask(xyxy_normalized, largest.shape)
        only_noise = ~local_max(objects, _OBJECT_MARGIN).ravel()
        return _share_too_little(differences[:, :, only_noise])


def _grey_levels(cells: np.ndarray) -> np.ndarray:
    return cells.astype(np.float32) / _STEPS_PER_LEVEL


def _unit_rows(rows: np.ndarray) -> np.ndarray:
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-6))


def _share_too_little(differences: np.ndarray) -> bool:
    """`differences` is each of two images less each of two witnesses, shape (2, 2, cells).

    Each product takes one factor from each witness. Their noise is independent, so it cancels out
    of the sum, which leaves an image's variance or the covariance of the two.
    """
    variance = (differences[:, 0] * differences[:, 1] - _ROUNDING_LEVELS**2).sum(axis=1).min()
    products = (differences[0, 0] * differences[1, 1] + differences[0, 1] * differences[1, 0]) / 2
    covariance = products.sum()
    margin = _STANDARD_ERRORS * np.linalg.norm(products)
    return bool(covariance < _MIN_SHARED_RESIDUAL * variance and covariance + margin < variance)
