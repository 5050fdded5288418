"""Running a model over images: for `load`, `predict`, the demo page and validation alike."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from annot.images.decoding import ImageError, load_upright
from annot.runtime.parallel import in_threads
from annot.runtime.progress import track
from annot.schema.dataset import Dataset
from annot.schema.shapes import tile_windows
from annot.trainers.models.info import ModelInfo
from annot.trainers.prediction.found import Found
from annot.trainers.settings import PredictSettings

FoundByRow = dict[int, Found]

DECODING_THREADS = 4
# The share of a tile that its neighbour also covers.
_TILE_OVERLAP = 0.25
# The IoU from which boxes of different tiles are taken for one object.
_TILE_NMS = 0.5
# A box that ends within this share of a tile from its edge counts as cut by that edge.
_EDGE_MARGIN = 0.01


class Backend(ABC):
    """A model on the library that runs it: torch, or ONNX Runtime."""

    info: ModelInfo
    precision: str
    default_nms: float | None = None

    @abstractmethod
    def detect[Key](self, images: Iterable[tuple[Key, Image.Image]]) -> Iterator[tuple[Key, Found]]:
        """For RGB images, in their order, and reading only a few ahead."""

    def share_out(
        self, rows: Sequence[int], detect: Callable[[Sequence[int]], FoundByRow]
    ) -> FoundByRow:
        """Divide the rows among the processes of a job, and give each all the results."""
        return detect(rows)


class _Region[Key](NamedTuple):
    """The image of `key`, or the tile of it at `window`, which is xyxy from 0 to 1."""

    key: Key
    window: np.ndarray | None
    is_last: bool


class ModelRunner:
    """Adds tiles and suppression to a backend."""

    def __init__(self, backend: Backend, settings: PredictSettings = PredictSettings()) -> None:
        self.backend = backend
        self.settings = settings

    def detect[Key](self, images: Iterable[tuple[Key, Image.Image]]) -> Iterator[tuple[Key, Found]]:
        regions = (each for key, image in images for each in self._regions(key, image))
        parts = []
        for region, found in self.backend.detect(regions):
            parts.append(_in_image_frame(found, region.window))
            if region.is_last:
                yield region.key, self._merged(parts)
                parts = []

    def detect_dataset(self, dataset: Dataset) -> FoundByRow:
        """In the order of the rows. An image that turns out not to decode has no entry."""
        files = dataset.images["file"].to_pylist()

        def detect_rows(rows: Sequence[int]) -> FoundByRow:
            decoded = in_threads(lambda row: _decode(files[row]), rows, DECODING_THREADS)
            images = zip(track(decoded, "Predicting", len(rows)), rows)
            return dict(self.detect((row, image) for image, row in images if image is not None))

        by_shape = np.lexsort(dataset.sizes_wh.T).tolist()  # images of one shape share a batch
        results = self.backend.share_out(by_shape, detect_rows)
        return {row: results[row] for row in sorted(results)}

    def _regions[Key](
        self, key: Key, image: Image.Image
    ) -> Iterator[tuple[_Region[Key], Image.Image]]:
        """Any tiles, and then the whole image."""
        if self.settings.tile and max(image.size) > self.settings.tile:
            for xyxy in tile_windows(image.size, self.settings.tile, _TILE_OVERLAP):
                window = np.divide(xyxy, image.size * 2, dtype=np.float32)
                yield _Region(key, window, False), image.crop(xyxy)
        yield _Region(key, None, True), image

    def _merged(self, parts: list[Found]) -> Found:
        nms = self.settings.nms or self.backend.default_nms
        if nms is None and len(parts) == 1:
            return parts[0]
        return Found.joined(parts).suppressed(nms or _TILE_NMS)


def _decode(file: str) -> Image.Image | None:
    try:
        return load_upright(file)
    except ImageError:
        return None


def _in_image_frame(found: Found, window: np.ndarray | None) -> Found:
    """A box that a tile's inner edge cuts is dropped, and left to a tile that has all of it."""
    if window is None:
        return found
    boxes = found.boxes
    top_left, bottom_right = window[:2], window[2:]
    inner_edges = np.append(top_left > 0, bottom_right < 1)
    at_edges = np.hstack([boxes[:, :2] < _EDGE_MARGIN, boxes[:, 2:] > 1 - _EDGE_MARGIN])
    cut = np.any(at_edges & inner_edges, axis=1)
    boxes = boxes * np.tile(bottom_right - top_left, 2) + np.tile(top_left, 2)
    return found._replace(boxes=boxes).select(~cut)
