"""Embeddings in the feature cache, many to a file, so that those of a large set are found quickly."""

import os
from collections.abc import Callable, Iterable, Sequence
from itertools import batched

import numpy as np
import safetensors.numpy
import xxhash
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from annot.arrays import Ints, Mask
from annot.feature_cache import FeatureCache

Vectors = NDArray[np.float16]
Keys = NDArray[np.uint64]

# An interrupted job loses no more than this many.
_ROWS_PER_ENTRY = 512


def file_keys(files: Sequence[str | None], details: Iterable[object] | None = None) -> Keys:
    """A number for each file, which any write to it changes. The file is not opened.

    `details` tells several embeddings of one file apart.
    """
    states = {file: _state(file) for file in set(files)}
    texts = (
        f"{states[file]} {detail}" for file, detail in zip(files, details or [""] * len(files))
    )
    return np.array([xxhash.xxh3_64_intdigest(text.encode()) for text in texts], np.uint64)


def _state(file: str | None) -> str:
    try:
        status = os.stat(file or "")
    except OSError:
        return ""
    name = ascii(os.path.basename(file or ""))
    return f"{name} {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def cached_embeddings(
    kind: str, keys: Keys, compute: Callable[[Ints], Iterable[tuple[int, Vectors]]]
) -> tuple[Mask, Vectors]:
    """Which rows have an embedding, and a vector for every row, with zeros for the others.

    `kind` names the model and the method. `compute` gets the rows that the cache lacks, and gives
    each one that it can with its vector.
    """
    cache = FeatureCache()
    prefix = xxhash.xxh3_64_hexdigest(kind.encode())
    distinct, first_rows, places = np.unique(keys, return_index=True, return_inverse=True)
    found, vectors = np.zeros(len(distinct), bool), np.zeros((len(distinct), 0), np.float16)

    def fill(at: Ints, values: Vectors) -> None:
        nonlocal vectors
        if not vectors.size:
            vectors = np.zeros((len(distinct), values.shape[1]), np.float16)
        found[at], vectors[at] = True, values

    for name in cache.keys_from(prefix) if len(keys) else ():
        if stored := _stored(cache, name, distinct):
            fill(*stored)
    if not found.all():
        for batch in batched(compute(np.sort(first_rows[~found])), _ROWS_PER_ENTRY):
            rows, values = map(np.array, zip(*batch))
            fill(places[rows], values)
            content = safetensors.numpy.save({"keys": keys[rows], "vectors": values})
            cache.add(prefix + xxhash.xxh3_64_hexdigest(keys[rows].tobytes()), content)
    return found[places], vectors[places]


def _stored(cache: FeatureCache, name: str, wanted: Keys) -> tuple[Ints, Vectors] | None:
    """The places among the sorted `wanted` that one entry has vectors for, and those vectors."""
    try:
        with safe_open(cache.path(name), "numpy") as entry:
            keys = entry.get_tensor("keys")
            places = wanted.searchsorted(keys).clip(max=len(wanted) - 1)
            hits = wanted[places] == keys
            if hits.any() and cache.find(name):
                return places[hits], entry.get_tensor("vectors")[hits]
    except OSError, SafetensorError:  # deleted just now, or cut short
        pass
    return None
