"""What each box looks like, by a linear classifier that has learnt from the other images' boxes."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from annot.arrays import Floats, Ints
from annot.converters.options import Data, ReadOptions
from annot.converters.reading.api import ensure_dataset
from annot.errors import DataError
from annot.schema.box_formats import BoxFormat, box_iou
from annot.schema.dataset import Dataset
from annot.trainers.embeddings.embedder import Embedder

_FOLDS = 5
# Each classifier learns from at most this many boxes.
_MAX_EXAMPLES = 20_000
# Background is learnt from boxes that are moved to where no label is: one for this many labels.
_LABELS_PER_BACKGROUND, _MAX_BACKGROUND = 4, 2000
_MAX_BACKGROUND_IOU = 0.1
# The L2 penalty, for embeddings whose every component has a variance of 1.
_PENALTY = 60.0
_ITERATIONS = 60


def typicality(
    data: Data,
    *,
    backbone: str | None = None,
    device: str | None = None,
    reading: ReadOptions = ReadOptions(),
) -> Floats:
    """For each box, from 0 to 1, how much it looks like the other objects of its class.

    It is NaN for a crowd region, and for a box without area or without a readable image.
    """
    dataset = ensure_dataset(data, reading)
    log_chances = class_log_chances(dataset, backbone, device)
    if np.isnan(log_chances).all():
        raise DataError("There are too few boxes on images that were found to compare them.")
    own: Floats = np.exp(log_chances[np.arange(len(log_chances)), dataset.category_ids])
    return own


def class_log_chances(dataset: Dataset, backbone: str | None, device: str | None) -> Floats:
    """Shape (boxes, classes + 1), where the last is background. A row may be NaN."""
    xyxy = dataset.boxes(BoxFormat.XYXY).clip(0, np.tile(dataset.frames_wh, 2))
    usable = np.all(xyxy[:, 2:] - xyxy[:, :2] >= 1, axis=1) & ~dataset.has("crowd")
    rows = np.flatnonzero(usable & dataset.has_pixels[dataset.image_ids])
    classes = len(dataset.categories) + 1
    result = np.full((len(xyxy), classes), np.nan)
    if len(np.unique(dataset.image_ids[rows])) < 2:
        return result
    empty_images, empty_xyxy = _background_boxes(dataset, xyxy, rows)
    images = np.append(dataset.image_ids[rows], empty_images)
    labels = np.append(dataset.category_ids[rows], np.full(len(empty_images), classes - 1))
    files = dataset.images["file"].take(images).to_pylist()
    found, vectors = Embedder(backbone, device).boxes(files, np.vstack([xyxy[rows], empty_xyxy]))
    done, embeddings = np.flatnonzero(found), torch.from_numpy(vectors[found])
    if len(np.unique(images[done])) >= 2:
        is_label = done < len(rows)
        chances = _cross_validated(
            embeddings, torch.from_numpy(labels[done]), images[done], classes
        )
        result[rows[done[is_label]]] = chances[is_label]
    return result


def _background_boxes(dataset: Dataset, xyxy: Floats, rows: Ints) -> tuple[Ints, Floats]:
    """Copies of some labels, each moved at random within its image to where no label is."""
    rng = np.random.default_rng(0)
    wanted = min(len(rows) // _LABELS_PER_BACKGROUND + 1, _MAX_BACKGROUND)
    sources = rng.choice(rows, 8 * wanted)
    images, sizes_wh = dataset.image_ids[sources], xyxy[sources, 2:] - xyxy[sources, :2]
    corners = rng.random(sizes_wh.shape) * (dataset.frames_wh[sources] - sizes_wh)
    moved, offsets = np.hstack([corners, corners + sizes_wh]), dataset.offsets
    overlaps = [
        box_iou(box, xyxy[offsets[at] : offsets[at + 1]]).max() for at, box in zip(images, moved)
    ]
    free = np.flatnonzero(np.array(overlaps) < _MAX_BACKGROUND_IOU)[:wanted]
    return images[free], moved[free]


def _cross_validated(embeddings: Tensor, labels: Tensor, images: Ints, classes: int) -> Floats:
    """Neighbouring images, which are often of one scene, tend to share a fold."""
    ranks = np.unique(images, return_inverse=True)[1]
    stretch = max((int(ranks.max()) + 1) // (4 * _FOLDS), 1)
    folds = ranks // stretch % _FOLDS
    rng = np.random.default_rng(0)
    result = np.empty((len(labels), classes))
    for fold in np.unique(folds):
        examples = torch.from_numpy(rng.permutation(np.flatnonzero(folds != fold))[:_MAX_EXAMPLES])
        layer = _fitted(embeddings[examples].float(), labels[examples], classes)
        logits = functional.linear(embeddings[torch.from_numpy(folds == fold)].float(), *layer)
        result[folds == fold] = logits.log_softmax(dim=1).numpy()
    return result


def _fitted(embeddings: Tensor, labels: Tensor, classes: int) -> tuple[Tensor, Tensor]:
    """The weights and the bias of a logistic regression."""
    mean, spread = embeddings.mean(dim=0), embeddings.std(dim=0, correction=0).clamp(min=1e-6)
    standard = (embeddings - mean) / spread
    weights = torch.zeros(classes, embeddings.shape[1], requires_grad=True)
    # Counting each class once more keeps one that these examples lack from being impossible.
    bias = (labels.bincount(minlength=classes) + 1).log()
    optimizer = torch.optim.LBFGS([weights], max_iter=_ITERATIONS, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        logits = functional.linear(standard, weights, bias)
        errors = functional.cross_entropy(logits, labels, reduction="sum")
        value = (errors + _PENALTY * weights.square().sum()) / len(labels)
        value.backward()
        return value

    optimizer.step(loss)
    scaled = weights.detach() / spread
    return scaled, bias - scaled @ mean
