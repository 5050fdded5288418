"""The images that are searched: their files, their labels and their thumbnails."""

import hashlib
import io
from collections.abc import Sequence
from itertools import batched
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from annot.arrays import Floats, Ints
from annot.duplicates.thumbnails import (
    PAIRS_PER_BATCH,
    THUMBNAIL_SIDE,
    best_transforms,
    could_be_copies,
)
from annot.duplicates.transforms import IDENTITY, transform_boxes
from annot.images.decoding import ImageError, load_upright
from annot.runtime.parallel import in_threads
from annot.runtime.progress import track
from annot.schema.box_formats import BoxFormat
from annot.schema.dataset import Dataset

IMAGES_PER_TASK = 32
"""How many images a thread decodes at a time."""
# A JPEG decodes faster at a fraction of its size. It keeps this many times the size that is wanted,
# so that the result depends little on the size of the file.
_OVERSAMPLING = 3


class CopyPair(NamedTuple):
    """Image `copy` is, or may be, image `first` under a transform. `identical` files are equal."""

    first: int
    copy: int
    transform: int
    identical: bool = False


class ImageLabels(NamedTuple):
    """Image i has the boxes from `offsets[i]` up to `offsets[i + 1]`."""

    xyxy_normalized: Floats
    classes: Ints
    offsets: Ints

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        boxes = np.nan_to_num(dataset.boxes(BoxFormat.XYXY) / np.tile(dataset.frames_wh, 2))
        return cls(boxes, dataset.category_ids, dataset.offsets)

    @classmethod
    def empty(cls, image_count: int) -> Self:
        return cls(np.zeros((0, 4)), np.zeros(0, np.int64), np.zeros(image_count + 1, np.int64))

    def on_image(self, row: int, transform: int = IDENTITY) -> tuple[Floats, Ints]:
        """The boxes of one image under a transform, and their classes."""
        span = slice(self.offsets[row], self.offsets[row + 1])
        boxes = self.xyxy_normalized[span]
        if transform != IDENTITY:
            boxes = transform_boxes(boxes, np.full(len(boxes), transform))
        return boxes, self.classes[span]


class ImageSet:
    """Making one decodes every file.

    `decode_errors` says why an image could not be decoded, and its thumbnail is black.
    `first_identical` has, for each of the others, the first row with the same bytes.
    """

    def __init__(self, files: Sequence[str | None], labels: ImageLabels) -> None:
        self._files = files
        self.labels = labels
        self.thumbnails = np.zeros((len(files), THUMBNAIL_SIDE, THUMBNAIL_SIDE), np.uint8)
        self.decode_errors: dict[int, str] = {}
        self.first_identical: dict[int, int] = {}
        batches = list(batched((row for row, file in enumerate(files) if file), IMAGES_PER_TASK))
        first_rows: dict[bytes, int] = {}
        for digests in track(in_threads(self._decode, batches), "Reading images", len(batches)):
            for row, digest in digests.items():
                self.first_identical[row] = first_rows.setdefault(digest, row)

    def __len__(self) -> int:
        return len(self._files)

    def file(self, row: int) -> str:
        return str(self._files[row])

    def _decode(self, rows: Sequence[int]) -> dict[int, bytes]:
        """Fill in these thumbnails, and give the digest of each file that could be decoded."""
        digests = {}
        for row in rows:
            try:
                with open(self.file(row), "rb") as file:
                    content = file.read()
                self.thumbnails[row] = load_grey_square(io.BytesIO(content), THUMBNAIL_SIDE)
            except (ImageError, OSError) as error:
                cut_off = "truncated" in str(error)
                self.decode_errors[row] = "is cut off" if cut_off else "is not a readable image"
            else:
                digests[row] = hashlib.sha256(content).digest()
        return digests

    def with_matching_thumbnails(self, pairs: list[tuple[int, int]]) -> list[CopyPair]:
        """Those pairs of rows whose thumbnails could be of copies, each with its transform."""
        matching = []
        for batch in batched(pairs, PAIRS_PER_BATCH):
            firsts, seconds = self.thumbnails[np.array(batch).T]
            transforms = best_transforms(firsts, seconds)
            for index in np.flatnonzero(could_be_copies(firsts, seconds, transforms)):
                matching.append(CopyPair(*batch[index], int(transforms[index])))
        return matching


def load_grey_square(source: str | io.BytesIO, side: int, mode: str = "L") -> np.ndarray:
    """The image in grey, squeezed into a square. Mode "F" keeps fractions of a grey level."""
    grey = load_upright(source, _OVERSAMPLING * side, mode="L")
    if mode != "L":
        grey = grey.convert(mode)
    return np.asarray(grey.resize((side, side), Image.Resampling.BILINEAR))
