"""Comparing thumbnails, and finding the similar ones without comparing all pairs.

The search is locality-sensitive hashing. Each of several hash tables keys a thumbnail by the signs
of some of its low frequencies, and only thumbnails that share a key are compared.

Distances are root mean squares, in standard deviations of the image.
"""

from typing import NamedTuple

import numpy as np

from annot.arrays import Floats, Ints, Mask
from annot.duplicates.transforms import (
    MIRROR_X,
    MIRROR_Y,
    SWAP_AXES,
    TRANSFORMS,
    transform_pixels,
)

THUMBNAIL_SIDE = 32
# How far a copy's thumbnail may be from its original's, overall and in its worst pixel.
MAX_COPY_DISTANCE = 0.12
_MAX_COPY_PIXEL_ERROR = 0.55
# Up to this distance two images show one scene, although the objects in it may have moved.
_MAX_SCENE_DISTANCE = 0.3

# The cosine frequencies that are kept along each axis.
_FREQUENCIES = 8
# More tables miss fewer pairs, and longer keys bring fewer unlike thumbnails together.
_HASH_TABLES = 24
_KEY_BITS = 20
# A thumbnail is paired with no more than this many under one key, so that the frames of one camera
# do not all get paired with each other.
_MAX_BUCKET_PARTNERS = 12

# These bound the memory that is used at once.
THUMBNAILS_PER_BATCH = 5000
PAIRS_PER_BATCH = 2000
_SPECTRUM_PAIRS_PER_BATCH = 20_000


def standardize(thumbnails: np.ndarray) -> np.ndarray:
    """Each with mean 0 and standard deviation 1. A blank one becomes all zeros."""
    centred = thumbnails - thumbnails.mean(axis=(1, 2), keepdims=True, dtype=np.float32)
    return np.asarray(centred / centred.std(axis=(1, 2), keepdims=True).clip(min=1e-3))


def best_transforms(firsts: np.ndarray, seconds: np.ndarray) -> Ints:
    """The transform that brings each of the first thumbnails closest to its second."""
    firsts, seconds = standardize(firsts), standardize(seconds)
    correlations = [
        np.einsum("...ij,...ij->...", transform_pixels(firsts, transform), seconds)
        for transform in TRANSFORMS
    ]
    # Rounded, so that for a symmetric picture the first transform wins, which is the identity.
    return np.asarray(np.argmax(np.round(correlations, 2), axis=0))


def could_be_copies(firsts: np.ndarray, seconds: np.ndarray, transforms: Ints) -> Mask:
    """Whether each pair of thumbnails is as close as those of one photograph are."""
    aligned = standardize(firsts)
    for transform in TRANSFORMS[1:]:
        chosen = transforms == transform
        aligned[chosen] = transform_pixels(aligned[chosen], transform)
    errors = np.abs(aligned - standardize(seconds))
    close = (errors**2).mean(axis=(1, 2)) <= MAX_COPY_DISTANCE**2
    return np.asarray(close & (errors.max(axis=(1, 2)) <= _MAX_COPY_PIXEL_ERROR))


class SimilarPairs(NamedTuple):
    """Pairs of rows, and the distance of their low frequencies under the transform that was tried."""

    firsts: Ints
    seconds: Ints
    distances: Floats


def find_similar_pairs(thumbnails: np.ndarray) -> SimilarPairs:
    """Pairs of grey thumbnails that show one scene. Chains of them join those that are not listed."""
    count = len(thumbnails)
    if count < 2:
        return SimilarPairs(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))
    spectra = _low_frequencies(thumbnails)
    vectors = spectra.reshape(count, -1)
    rng = np.random.default_rng(0)
    tables = [_HashTable(vectors, rng) for _ in range(_HASH_TABLES)]
    parts = []
    for transform in TRANSFORMS:
        queries = _transform_spectra(spectra, transform).reshape(count, -1)
        pairs = np.sort(np.concatenate([table.collisions(queries) for table in tables]))
        pairs = pairs[np.diff(pairs, prepend=-1) != 0]  # each once
        for batch in np.array_split(pairs, 1 + len(pairs) // _SPECTRUM_PAIRS_PER_BATCH):
            firsts, seconds = np.divmod(batch, count)
            distances = np.linalg.norm(queries[firsts] - vectors[seconds], axis=1)
            close = distances <= _MAX_SCENE_DISTANCE
            parts.append((firsts[close], seconds[close], distances[close]))
    return SimilarPairs(*map(np.concatenate, zip(*parts)))


def _low_frequencies(thumbnails: np.ndarray) -> np.ndarray:
    """The low corner of each thumbnail's cosine transform, shape (N, frequencies, frequencies).

    It is scaled so that the Euclidean distance of two is at most the distance of their thumbnails.
    """
    phases = np.outer(np.arange(_FREQUENCIES), np.arange(THUMBNAIL_SIDE) + 0.5)
    cosines = np.cos(np.pi * phases / THUMBNAIL_SIDE).astype(np.float32)
    starts = range(0, len(thumbnails), THUMBNAILS_PER_BATCH)
    batches = (thumbnails[start : start + THUMBNAILS_PER_BATCH] for start in starts)
    spectra = np.concatenate([cosines @ standardize(batch) @ cosines.T for batch in batches])
    squared_norms = (cosines**2).sum(axis=1)
    spectra /= np.sqrt(np.outer(squared_norms, squared_norms)) * THUMBNAIL_SIDE
    return np.asarray(spectra)


def _transform_spectra(spectra: np.ndarray, transform: int) -> np.ndarray:
    """The spectra of the transformed thumbnails. Mirroring negates the odd frequencies."""
    spectra = spectra.copy()
    if transform & MIRROR_X:
        spectra[:, :, 1::2] *= -1
    if transform & MIRROR_Y:
        spectra[:, 1::2, :] *= -1
    if transform & SWAP_AXES:
        spectra = spectra.swapaxes(1, 2)
    return spectra


class _HashTable:
    """The rows of `vectors`, keyed by the signs of a random choice of their columns."""

    def __init__(self, vectors: np.ndarray, rng: np.random.Generator) -> None:
        count, width = vectors.shape
        # Column 0 is the mean, which is 0 in every standardized thumbnail.
        self._columns = 1 + rng.permutation(width - 1)[:_KEY_BITS]
        # Key and row in one number, so that one sort orders by both.
        self._entries = np.sort(self._keys(vectors) * count + np.arange(count))

    def _keys(self, vectors: np.ndarray) -> Ints:
        return np.asarray((vectors[:, self._columns] > 0) @ (1 << np.arange(_KEY_BITS)))

    def collisions(self, queries: np.ndarray) -> Ints:
        """Each row with the next few later rows under its query's key, as `first * count + second`."""
        entries, count = self._entries, len(self._entries)
        keys = self._keys(queries)
        firsts = np.arange(count)
        positions = np.searchsorted(entries, keys * count + firsts, "right")
        pairs = []
        for _ in range(_MAX_BUCKET_PARTNERS):
            same_key = entries[positions.clip(max=count - 1)] // count == keys[firsts]
            in_bucket = (positions < count) & same_key
            firsts, positions = firsts[in_bucket], positions[in_bucket]
            pairs.append(firsts * count + entries[positions] % count)
            positions = positions + 1
        return np.concatenate(pairs)
