"""Finding the thumbnails that are alike under some flip or turn, without comparing all pairs.

Signs of a thumbnail's low frequencies key several hash tables, and only those that share a key are
compared, pixel by pixel.
"""

from collections.abc import Iterator

import numpy as np

from annot.schema.box_formats import Floats, Ints

SIDE, _FREQUENCIES = 32, 8
_TABLES, _KEY_BITS, _NEIGHBOURS = 24, 20, 12
# In standard deviations of the image. The second keeps apart scenes that differ in one spot.
_MOST_RMS, _MOST_PEAK = 0.12, 0.55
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


def _standardized(thumbnails: np.ndarray) -> np.ndarray:
    centred = thumbnails - thumbnails.mean(axis=(1, 2), keepdims=True, dtype=np.float32)
    return np.asarray(centred / centred.std(axis=(1, 2), keepdims=True))


def similar(thumbnails: np.ndarray) -> Iterator[tuple[int, int, int]]:
    """Two rows of the grey thumbnails, and the turn that makes the first into the second."""
    count = len(thumbnails)
    if count < 2:
        return
    waves = np.cos(np.pi * np.outer(np.arange(_FREQUENCIES), np.arange(SIDE) + 0.5) / SIDE).astype(
        np.float32
    )
    batches = [thumbnails[at : at + 5000] for at in range(0, count, 5000)]
    spectra = np.concatenate([waves @ _standardized(batch) @ waves.T for batch in batches])
    lengths = (waves**2).sum(axis=1)
    spectra /= np.sqrt(np.outer(lengths, lengths)) * SIDE  # so that their distance bounds the RMS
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
