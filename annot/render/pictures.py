"""The pictures inside a page, made as good as its size allows."""

import base64
import io
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from annot.arrays import Floats, Ints
from annot.images.decoding import ImageError, load_upright
from annot.render.drawing import frame_size
from annot.runtime.parallel import in_threads
from annot.runtime.progress import track
from annot.schema.dataset import Dataset

# A page stays under this size, but for its lists.
PAGE_BYTES = 24_000_000
# So many mistakes or findings are sure of a picture.
MAX_PICTURED = 2000
# A close-up is this many times as wide as its boxes.
CONTEXT = 1.6

_MAX_SIDE = 1600
_MIN_SIDE = 16
_QUALITY = 70
# What a photograph usually takes at that quality, in base64.
_BYTES_PER_PIXEL = 0.16
# Where the whole picture leaves a close-up much fewer pixels than this, it gets a detail of its own.
_DETAIL_SIDE = 160
_MIN_DETAIL_GAIN = 1.6
_DETAIL_BYTES = 3500


def data_uri(content: bytes, kind: str = "png") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def encoded(picture: Image.Image, max_bytes: float) -> str:
    """A data URI of the picture, which is scaled down until that is short enough."""
    while True:
        content = io.BytesIO()
        picture.save(content, "WEBP", quality=_QUALITY, method=1)
        uri = data_uri(content.getvalue(), "webp")
        if len(uri) <= max_bytes or max(picture.size) <= _MIN_SIDE:
            return uri
        picture = _scaled(picture, picture.size, 0.93 * math.sqrt(max(max_bytes, 0) / len(uri)))


def _scaled(
    picture: Image.Image, size_wh: Iterable[float], scale: float, box: Any = None
) -> Image.Image:
    width, height = (max(1, round(side * scale)) for side in size_wh)
    return picture.resize((width, height), Image.Resampling.BICUBIC, box, reducing_gap=2)


def in_turns(groups: Ints) -> Ints:
    """An order that takes the first of each group, then the second of each, and so on."""
    by_group = np.argsort(groups, kind="stable")
    turns = np.empty(len(groups), np.int64)
    turns[by_group] = np.arange(len(groups)) - np.searchsorted(groups[by_group], groups[by_group])
    return np.argsort(turns, kind="stable")


def page_images(
    dataset: Dataset, close_ups: Mapping[int, Sequence[Floats]], max_bytes: float
) -> dict[int, dict[str, Any]]:
    """For some images, each with the xyxy windows that the page shows of it: `path`, `size` and `layers`.

    A layer is a picture with the xyxy that it covers. The first is the whole image. There is none
    if the image cannot be read.
    """
    windows = sum(map(len, close_ups.values()))
    detail_bytes = min(_DETAIL_BYTES, max_bytes / 2 / max(windows, 1))
    whole_bytes = (max_bytes - windows * detail_bytes) / max(len(close_ups), 1)
    rows = sorted(close_ups)
    columns = (
        dataset.images.take(np.array(rows, np.int64))
        .select(["path", "file", "width", "height"])
        .to_pylist()
    )

    def embed(pair: tuple[int, dict[str, Any]]) -> dict[str, Any]:
        row, image = pair
        size_wh = (image["width"], image["height"]) if image["width"] else frame_size(dataset[row])
        try:
            shares = whole_bytes, detail_bytes
            layers = (
                _layers(image["file"], size_wh, close_ups[row], *shares) if image["file"] else []
            )
        except ImageError:
            layers = []
        return {"path": image["path"], "size": size_wh, "layers": layers}

    embedded = track(in_threads(embed, zip(rows, columns)), "Drawing", len(rows))
    return dict(zip(rows, embedded))


def _layers(
    file: str,
    size_wh: tuple[float, float],
    windows: Sequence[Floats],
    whole_bytes: float,
    detail_bytes: float,
) -> list[tuple[str, list[float]]]:
    allowance = whole_bytes + len(windows) * detail_bytes

    def scale_for(size: float) -> float:
        return min(
            1, _MAX_SIDE / max(size_wh), math.sqrt(size / _BYTES_PER_PIXEL / math.prod(size_wh))
        )

    inside = np.reshape(windows, (-1, 4)).clip(0, [*size_wh, *size_wh])
    inside = inside[(inside[:, 2:] - inside[:, :2]).min(axis=1) >= 1]
    scales = (_DETAIL_SIDE / (inside[:, 2:] - inside[:, :2]).max(axis=1)).clip(max=1)
    detailed = scales > _MIN_DETAIL_GAIN * scale_for(allowance)
    sharpest = scales[detailed].max(initial=scale_for(allowance))
    picture = load_upright(file, math.ceil(min(size_wh) * sharpest))
    to_picture = np.tile(np.divide(picture.size, size_wh), 2)
    details = []
    for window, scale in zip(inside[detailed], scales[detailed]):
        box = tuple(np.minimum(window * to_picture, [*picture.size, *picture.size]))
        detail = _scaled(picture, window[2:] - window[:2], scale, box)
        details.append((encoded(detail, detail_bytes), window.round(1).tolist()))
    left = max(allowance - sum(len(uri) for uri, _ in details), 1)
    whole = encoded(_scaled(picture, size_wh, scale_for(left)), left)
    return [(whole, [0, 0, *size_wh]), *details]
