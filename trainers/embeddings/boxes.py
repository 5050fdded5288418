"""DINOv2's embedding of what is inside each box."""

from collections.abc import Iterator

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from annot.arrays import Floats, Ints
from annot.images.decoding import ImageError, load_upright
from annot.runtime.parallel import batched
from annot.runtime.progress import track
from annot.schema.dataset import Dataset
from annot.trainers.devices import best_precision, chosen_device, dtype_of, to_device
from annot.trainers.models.dense.dinov2_backbone import Dinov2Backbone
from annot.trainers.models.loading import loading_model
from annot.trainers.models.preprocessing import Preprocessing

# A box is stretched to a square of this many patches a side, with this share of it added all round.
_PATCHES, _MARGIN = 5, 0.1
_BOXES_AT_ONCE = 48


@torch.no_grad()
def embed_boxes(
    dataset: Dataset, image_ids: Ints, xyxy: Floats, backbone: str, device_name: str | None
) -> tuple[Ints, Tensor]:
    """The rows of the boxes whose image can be decoded, and their embeddings.

    The boxes are on these images of the dataset, and have area within them.
    """
    device = chosen_device(device_name)
    dtype = dtype_of(best_precision(device))
    with loading_model(backbone):
        model = Dinov2Backbone(backbone).to(device, dtype).eval()
    side = _PATCHES * model.patch_size
    rows, embeddings = [], [torch.empty(0, model.channels, dtype=torch.float16)]
    for batch in batched(_crops(dataset, image_ids, xyxy, side), _BOXES_AT_ONCE):
        rows += [row for row, _ in batch]
        pixels = torch.from_numpy(np.stack([crop for _, crop in batch])).permute(0, 3, 1, 2)
        images = Preprocessing((side, side)).normalize(to_device(pixels, device))
        embeddings.append(model(images.to(dtype)).float().mean(dim=(1, 2)).half().cpu())
    return np.array(rows, dtype=np.int64), torch.cat(embeddings)


def _crops(
    dataset: Dataset, image_ids: Ints, xyxy: Floats, side: int
) -> Iterator[tuple[int, np.ndarray]]:
    files = dataset.images["file"].to_pylist()
    margins = _MARGIN * np.tile(xyxy[:, 2:] - xyxy[:, :2], 2) * [-1, -1, 1, 1]
    order = np.argsort(image_ids, kind="stable")
    images, starts = np.unique(image_ids[order], return_index=True)
    for image, rows in track(
        zip(images, np.split(order, starts[1:])), "Embedding boxes", len(images)
    ):
        try:
            picture = load_upright(files[image])
        except ImageError:
            continue
        for row in rows.tolist():
            window = tuple((xyxy[row] + margins[row]).clip(0, picture.size * 2))
            yield row, np.asarray(picture.resize((side, side), Image.Resampling.BICUBIC, window))
