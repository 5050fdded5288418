"""Run-length coded masks, in COCO's form: column by column, background first."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from annot.arrays import Ints, Mask
from annot.errors import SchemaError
from annot.images.decoding import MAX_PIXELS
from annot.schema.rules import SIZE, short_repr


def runs_of(counts: str | list[int], height: int, width: int) -> Ints:
    """Checked run lengths, from a list of them or from the compressed string.

    pycocotools has no call for this, and its decoder trusts the runs to fit the image.
    """
    SIZE.check("mask height", height)
    SIZE.check("mask width", width)
    if height * width > MAX_PIXELS:
        raise SchemaError(f"mask must have at most {MAX_PIXELS:,} pixels; got {width}x{height}")
    runs = _unpacked(counts) if isinstance(counts, str) else _listed(counts)
    if runs.ndim != 1 or ((runs < 0) | (runs > MAX_PIXELS)).any() or runs.sum() != height * width:
        raise SchemaError(f"mask counts must add up to {width}x{height}; got {short_repr(counts)}")
    return runs


def _listed(counts: list[int]) -> Ints:
    try:
        return np.array(counts, dtype=np.int64)
    except TypeError, ValueError, OverflowError:
        raise SchemaError(f"mask counts must be whole numbers; got {short_repr(counts)}") from None


def _unpacked(text: str) -> Ints:
    """Each character, less 48, has five bits of a signed number, and a sixth if more follow."""
    groups = np.frombuffer(text.encode(), np.uint8).astype(np.int64) - 48
    ends = np.flatnonzero(groups & 0x20 == 0)
    if not len(ends) or ends[-1] != len(groups) - 1 or ((groups < 0) | (groups > 63)).any():
        raise SchemaError(f"mask counts must be COCO's compressed string; got {short_repr(text)}")
    starts = np.concatenate([[0], ends[:-1] + 1])
    shifts = 5 * (np.arange(len(groups)) - np.repeat(starts, ends - starts + 1))
    runs: Ints = np.add.reduceat((groups & 0x1F) << shifts, starts)
    runs -= (groups[ends] >> 4 & 1) << (shifts[ends] + 5)
    # From the fourth on, a run is stored as its difference from the run two places earlier.
    runs[1::2] = runs[1::2].cumsum()
    runs[2::2] = runs[2::2].cumsum()
    return runs


def rle_from_counts(counts: str | list[int], height: int, width: int) -> dict[str, Any]:
    """A value for the `rle` column."""
    runs = runs_of(counts, height, width)
    if not isinstance(counts, str):
        from pycocotools.mask import frPyObjects

        plain = {"size": [height, width], "counts": runs.tolist()}
        counts = frPyObjects(plain, height, width)["counts"].decode()
    return {"height": height, "width": width, "counts": counts}


def rle_from_patch(patch: Mask, left: int, top: int, size_wh: tuple[int, int]) -> dict[str, Any]:
    """The mask of a whole image, from a patch of it."""
    width, height = size_wh
    if min(left, top) < 0 or left + patch.shape[1] > width or top + patch.shape[0] > height:
        raise SchemaError(
            f"mask must lie within the {width}x{height} image; got one at {left}, {top}"
        )
    columns = np.zeros((height, patch.shape[1]), bool)
    columns[top : top + len(patch)] = patch
    runs = runs_of_pixels(columns.ravel(order="F"))
    runs[0] += left * height
    rest = height * width - sum(runs)
    if len(runs) % 2:
        runs[-1] += rest
    elif rest:
        runs.append(rest)
    return rle_from_counts(runs, height, width)


def runs_of_pixels(pixels: Mask) -> list[int]:
    changes = np.flatnonzero(np.diff(pixels, prepend=False))
    return list(np.diff(changes, prepend=0, append=len(pixels)).tolist())


def mask_of(rle: dict[str, Any]) -> Mask:
    """The whole mask, by row and column. Its runs go down the columns."""
    return pixels_of(runs_of(**rle)).reshape(rle["width"], rle["height"]).T


def polygon_mask(rings: Sequence[Sequence[float]], size_wh: tuple[int, int]) -> Mask:
    """The pixels inside any of the flat x, y rings, by pycocotools' rule."""
    from pycocotools.mask import frPyObjects, merge

    width, height = size_wh
    rle = merge(frPyObjects([list(ring) for ring in rings], height, width))
    return mask_of({"height": height, "width": width, "counts": rle["counts"].decode()})


def patch_of(rle: dict[str, Any]) -> tuple[Mask, int, int]:
    """The tightest patch around a mask, with its left and top."""
    pixels = mask_of(rle)
    rows, columns = np.flatnonzero(pixels.any(axis=1)), np.flatnonzero(pixels.any(axis=0))
    if not len(rows):
        return pixels[:0, :0], 0, 0
    patch = pixels[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    return patch, int(columns[0]), int(rows[0])


def pixels_of(runs: Ints) -> Mask:
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs)


def mask_extent(rle: dict[str, Any]) -> tuple[float, float, float, float]:
    patch, left, top = patch_of(rle)
    return left, top, left + patch.shape[1], top + patch.shape[0]
