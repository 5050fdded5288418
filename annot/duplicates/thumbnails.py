"""Finding the thumbnails that are alike under some flip or turn, without comparing all pairs.

Signs of a thumbnail's low frequencies key several hash tables, and only those that share a key are
compared.
"""

from typing import NamedTuple

import numpy as np

from annot.arrays import Floats, Ints, Mask

SIDE, _FREQUENCIES = 32, 8
_TABLES, _KEY_BITS, _NEIGHBOURS = 24, 20, 12
# How far a copy's thumbnail may be from its original's, overall and in its worst pixel.
# Distances are in standard deviations of the image.
MOST_RMS, _MOST_PEAK = 0.12, 0.55
# Up to this distance two images show one scene, although the objects in it may have moved.
_SCENE_RMS = 0.3
TURNS = range(8)
"""The flips and quarter turns: bit 0 mirrors x, bit 1 mirrors y, and bit 2 then swaps the axes."""


def turned(pixels: np.ndarray, turn: int) -> np.ndarray:
    flipped = pixels[..., :: -1 if turn & 2 else 1, :: -1 if turn & 1 else 1]
    return flipped.swapaxes(-1, -2) if turn & 4 else flipped


def turned_boxes(xyxy_normalized: Floats, turns: Ints) -> Floats:
    """Each box under its own turn."""
    points, bits = xyxy_normalized.reshape(-1, 2, 2), turns[:, None, None]
    points = np.where(bits & np.array([1, 2]), 1 - points, points)
    return np.sort(np.where(bits & 4, points[..., ::-1], points), axis=1).reshape(-1, 4)


def standardized(thumbnails: np.ndarray) -> np.ndarray:
    centred = thumbnails - thumbnails.mean(axis=(1, 2), keepdims=True, dtype=np.float32)
    return np.asarray(centred / centred.std(axis=(1, 2), keepdims=True).clip(min=1e-3))


def best_turns(firsts: np.ndarray, seconds: np.ndarray) -> Ints:
    """The turn that brings each of the first thumbnails closest to its second."""
    ours, theirs = standardized(firsts), standardized(seconds)
    fits = [np.einsum("...ij,...ij->...", turned(ours, turn), theirs) for turn in TURNS]
    return np.asarray(np.argmax(np.round(fits, 2), axis=0))


def could_be_copies(firsts: np.ndarray, seconds: np.ndarray, turns: Ints) -> Mask:
    """Whether each pair of thumbnails is as close as those of one photograph are."""
    ours = standardized(firsts)
    for turn in TURNS[1:]:
        ours[turns == turn] = turned(ours[turns == turn], turn)
    residuals = np.abs(ours - standardized(seconds))
    close = (residuals**2).mean(axis=(1, 2)) <= MOST_RMS**2
    return np.asarray(close & (residuals.max(axis=(1, 2)) <= _MOST_PEAK))


class Similar(NamedTuple):
    """Pairs of rows, and the distance of their low frequencies under the turn that was tried."""

    firsts: Ints
    seconds: Ints
    distances: Floats


def similar(thumbnails: np.ndarray) -> Similar:
    """Pairs of grey thumbnails that show one scene. Chains of them join those that are not listed."""
    count = len(thumbnails)
    if count < 2:
        return Similar(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))
    waves = np.cos(np.pi * np.outer(np.arange(_FREQUENCIES), np.arange(SIDE) + 0.5) / SIDE).astype(
        np.float32
    )
    batches = [thumbnails[at : at + 5000] for at in range(0, count, 5000)]
    spectra = np.concatenate([waves @ standardized(batch) @ waves.T for batch in batches])
    lengths = (waves**2).sum(axis=1)
    spectra /= np.sqrt(np.outer(lengths, lengths)) * SIDE  # so that their distance bounds the RMS
    rng, mirror = np.random.default_rng(0), (-1) ** np.arange(_FREQUENCIES)
    tables = [1 + rng.permutation(_FREQUENCIES**2 - 1)[:_KEY_BITS] for _ in range(_TABLES)]
    plain, place_values = spectra.reshape(count, -1), 1 << np.arange(_KEY_BITS)
    indexes = [
        np.sort((plain[:, bits] > 0) @ place_values * count + np.arange(count)) for bits in tables
    ]
    found = []
    for turn in TURNS:
        moved = spectra * (mirror if turn & 1 else 1) * (mirror[:, None] if turn & 2 else 1)
        moved = (moved.swapaxes(1, 2) if turn & 4 else moved).reshape(count, -1).astype(np.float32)
        keys = [(moved[:, bits] > 0) @ place_values for bits in tables]
        pairs = np.sort(np.concatenate(list(map(_sharing_a_key, keys, indexes))))
        pairs = pairs[np.diff(pairs, prepend=-1) != 0]
        for batch in np.array_split(pairs, 1 + len(pairs) // 20_000):
            firsts, seconds = np.divmod(batch, count)
            distances = np.linalg.norm(moved[firsts] - plain[seconds], axis=1)
            close = distances <= _SCENE_RMS
            found.append((firsts[close], seconds[close], distances[close]))
    return Similar(*map(np.concatenate, zip(*found)))


def _sharing_a_key(keys: Ints, index: Ints) -> Ints:
    """Each row with the next few later rows that the index has under its key, as one number."""
    count, found = len(keys), []
    firsts = np.arange(count)
    starts = np.searchsorted(index, keys * count + firsts, "right")
    for _ in range(_NEIGHBOURS):
        alive = (starts < count) & (index[starts.clip(max=count - 1)] // count == keys[firsts])
        firsts, starts = firsts[alive], starts[alive]
        found.append(firsts * count + index[starts] % count)
        starts = starts + 1
    return np.concatenate(found)
