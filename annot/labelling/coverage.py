"""Choosing images that stand for all the kinds in a pool."""

import heapq
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from annot.arrays import Ints

Directions = NDArray[np.float32]
"""Unit vectors, one to a row, whose products say how alike two images are."""

# A pool is represented by a sample of at least this many of its images.
_SAMPLE_SIZE = 4000
_ROWS_AT_ONCE = 1024


def directions(vectors: NDArray[np.float16], common: Ints) -> Directions:
    """What the rows `common` share is taken out, as it tells none of them from another."""
    result = vectors.astype(np.float32)
    result -= result[common[:: len(common) // _SAMPLE_SIZE + 1]].mean(axis=0)
    result /= np.sqrt(np.einsum("ij,ij->i", result, result))[:, None] + 1e-6
    return result


def likeness(images: Directions, others: Directions) -> NDArray[np.float32]:
    """For each image, from 0 to 1, how like the nearest of the others it is."""
    best = np.zeros(len(images), np.float32)
    for start in range(0, len(others), _ROWS_AT_ONCE):
        best = np.maximum(best, (images @ others[start : start + _ROWS_AT_ONCE].T).max(axis=1))
    return best


def covering(
    images: Directions,
    rows: Ints,
    done: Ints,
    count: int,
    rng: np.random.Generator,
    take: Callable[[int], bool] = lambda row: True,
) -> Iterator[int]:
    """Up to `count` of `rows`. Each is the one that brings the most others nearer to a chosen image.

    This is greedy facility location. `take` may refuse a row, which then covers nothing.
    """
    rows = rng.permutation(rows)
    size = max(_SAMPLE_SIZE, 2 * count)
    # A further sample is drawn only if one was nearly all refused.
    for sample in np.split(rows, range(size, len(rows), size)):
        vectors = images[sample]
        covered = likeness(vectors, images[done])
        similar = vectors @ vectors.T
        # A gain only ever falls, so an old value is a bound and few need to be worked out again.
        bounds = [(-np.inf, index) for index in range(len(sample))]
        while bounds and count:
            _, index = heapq.heappop(bounds)
            gain = float((similar[index] - covered).clip(min=0).sum())
            if bounds and gain < -bounds[0][0]:
                heapq.heappush(bounds, (-gain, index))
            elif take(row := int(sample[index])):
                covered = np.maximum(covered, similar[index])
                done, count = np.append(done, row), count - 1
                yield row
        if not count:
            return
