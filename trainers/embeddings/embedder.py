"""DINOv2's embeddings of whole images, and of what is inside boxes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import batched

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from annot.arrays import Floats, Ints, Mask
from annot.images.decoding import ImageError, load_upright
from annot.runtime.parallel import in_threads
from annot.runtime.progress import track
from annot.trainers.devices import best_precision, chosen_device, dtype_of, to_device
from annot.trainers.embeddings.store import Vectors, cached_embeddings, file_keys
from annot.trainers.models.dense.dinov2_backbone import Dinov2Backbone
from annot.trainers.models.loading import loading_model
from annot.trainers.models.preprocessing import Preprocessing
from annot.trainers.settings import DINOV2_CHECKPOINT

# Change this when the same weights and files would give other embeddings.
_VERSION = 1
# An image or a box is stretched to a square of this many patches a side.
_IMAGE_PATCHES, _BOX_PATCHES = 14, 5
# This share of a box is added all round it.
_MARGIN = 0.1
_PATCHES_AT_ONCE = 1200

Squares = Iterable[tuple[int, np.ndarray]]


class Embedder:
    """Its embeddings are kept in the feature cache.

    Each method says which rows could be decoded, and gives a vector for every row.
    """

    def __init__(self, backbone: str | None = None, device: str | None = None) -> None:
        name = backbone or DINOV2_CHECKPOINT
        self._device = chosen_device(device)
        self._dtype = dtype_of(best_precision(self._device))
        with loading_model(name):
            self._model = Dinov2Backbone(name).eval()
        self._identity = f"{_VERSION} {self._model.weights_digest()}"
        self._model.to(self._device, self._dtype)

    def images(self, files: Sequence[str | None]) -> tuple[Mask, Vectors]:
        """Half of each vector is for the scene, and half for what its patches have in common."""

        def describe(images: Tensor) -> Tensor:
            tokens = self._model.model(images).last_hidden_state.float()
            halves = tokens[:, 0], tokens[:, -(_IMAGE_PATCHES**2) :].mean(dim=1)
            return torch.cat([torch.nn.functional.normalize(each) for each in halves], dim=1)

        squares = partial(_whole_images, files)
        compute = partial(self._compute, squares, _IMAGE_PATCHES, describe)
        return cached_embeddings(f"images {self._identity}", file_keys(files), compute)

    def boxes(self, files: Sequence[str | None], xyxy: Floats) -> tuple[Mask, Vectors]:
        """`files` has the image of each box. The boxes have area within their images."""

        def describe(images: Tensor) -> Tensor:
            features: Tensor = self._model(images)
            return features.float().mean(dim=(1, 2))

        compute = partial(self._compute, partial(_crops, files, xyxy), _BOX_PATCHES, describe)
        return cached_embeddings(
            f"boxes {self._identity}", file_keys(files, xyxy.round(2).tolist()), compute
        )

    def _compute(
        self,
        squares: Callable[[Ints, int], Squares],
        patches: int,
        describe: Callable[[Tensor], Tensor],
        rows: Ints,
    ) -> Iterator[tuple[int, Vectors]]:
        side = patches * self._model.patch_size
        for batch in batched(squares(rows, side), _PATCHES_AT_ONCE // patches**2):
            pixels = torch.from_numpy(np.stack([square for _, square in batch])).permute(0, 3, 1, 2)
            images = Preprocessing((side, side)).normalize(to_device(pixels, self._device))
            with torch.no_grad():
                vectors = describe(images.to(self._dtype)).half().cpu().numpy()
            yield from zip((row for row, _ in batch), vectors)


def _whole_images(files: Sequence[str | None], rows: Ints, side: int) -> Squares:
    def square(row: int) -> np.ndarray | None:
        if (picture := _decode(files[row], 2 * side)) is None:
            return None
        return np.asarray(picture.resize((side, side), Image.Resampling.BICUBIC))

    squares = track(in_threads(square, rows.tolist()), "Embedding images", len(rows))
    return ((row, each) for each, row in zip(squares, rows.tolist()) if each is not None)


def _crops(files: Sequence[str | None], xyxy: Floats, rows: Ints, side: int) -> Squares:
    margins = _MARGIN * np.tile(xyxy[:, 2:] - xyxy[:, :2], 2) * [-1, -1, 1, 1]
    rows_by_file: dict[str | None, list[int]] = {}
    for row in rows.tolist():
        rows_by_file.setdefault(files[row], []).append(row)
    for file in track(rows_by_file, "Embedding boxes"):
        if picture := _decode(file):
            for row in rows_by_file[file]:
                window = tuple((xyxy[row] + margins[row]).clip(0, picture.size * 2))
                crop = picture.resize((side, side), Image.Resampling.BICUBIC, window)
                yield row, np.asarray(crop)


def _decode(file: str | None, min_side: int | None = None) -> Image.Image | None:
    try:
        return load_upright(file, min_side) if file else None
    except ImageError:
        return None
