"""Labels for images that have been resized."""

from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image

from annot.schema.box_formats import BoxFormat, Floats
from annot.schema.dataset import Dataset
from annot.schema.rle import mask_of, rle_from_patch
from annot.schema.rules import DECIMALS


def same_shape(first_wh: tuple[int, int], second_wh: tuple[int, int]) -> bool:
    """Whether one size is the other one scaled, give or take the rounding to whole pixels."""
    small, large = sorted((first_wh, second_wh), key=max)
    scale = max(small) / max(large)
    return all(abs(side * scale - other) <= 1 for side, other in zip(large, small))


def resized(dataset: Dataset, sizes_wh: Floats) -> Dataset:
    """The images at new sizes, with boxes and shapes scaled. `sizes_wh` is NaN where one stays."""
    changed = ~np.isnan(sizes_wh[:, 0])
    scales = np.where(changed[:, None], sizes_wh / dataset.sizes_wh, 1)[dataset.image_ids]
    masks = dataset.annotations["rle"].to_pylist()
    for row in np.flatnonzero(dataset.has("rle") & changed[dataset.image_ids]).tolist():
        width, height = sizes_wh[dataset.image_ids[row]].astype(int).tolist()
        masks[row] = resized_mask(masks[row], (width, height))
    xyxy = dataset.boxes(BoxFormat.XYXY) * np.tile(scales, 2)
    scaled = dataset.with_annotations(rle=None).with_boxes(xyxy.round(DECIMALS), BoxFormat.XYXY)
    return with_sizes(scaled.with_annotations(rle=masks), sizes_wh)


def with_sizes(dataset: Dataset, sizes_wh: Floats) -> Dataset:
    """The images at new sizes, with their labels left as they are."""
    sides = np.where(np.isnan(sizes_wh), dataset.sizes_wh, sizes_wh).T
    width, height = (pa.array(side, mask=np.isnan(side)) for side in sides)
    return dataset.with_images(width=width, height=height)


def resized_mask(rle: dict[str, Any], size_wh: tuple[int, int]) -> dict[str, Any]:
    pixels = Image.fromarray(mask_of(rle)).resize(size_wh, Image.Resampling.NEAREST)
    return rle_from_patch(np.asarray(pixels), 0, 0, size_wh)
