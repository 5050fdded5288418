"""A dataset of predictions from what the user's own model returned."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from annot.arrays import Floats, to_numpy
from annot.converters.joining.names import match_spelling
from annot.converters.joining.reference import name_class_numbers
from annot.converters.options import Data, ReadOptions
from annot.converters.reading.api import read_images
from annot.errors import SchemaError, UsageError
from annot.findings import count_text, list_text
from annot.interop.model_outputs import Output, parse_output
from annot.logs import log_findings
from annot.schema import rules, tables
from annot.schema.authors import predictions_on
from annot.schema.box_formats import BoxFormat, convert_boxes
from annot.schema.dataset import Dataset
from annot.schema.image_transforms import resize_mask
from annot.schema.rle import rle_from_patch
from annot.schema.row_tables import category_table
from annot.schema.rows import Category

if TYPE_CHECKING:
    from annot.interop.torch_dataset import TorchDataset

ClassNames = Sequence[str] | Mapping[int, str]
# Mask R-CNN gives each pixel a probability.
_MASK_THRESHOLD = 0.5


def from_predictions(
    dataset: Data | TorchDataset,
    outputs: Iterable[Any],
    *,
    class_names: ClassNames | None = None,
    box_format: BoxFormat | str = "xyxy",
    size_wh: ArrayLike | None = None,
    reading: ReadOptions = ReadOptions(),
) -> Dataset:
    """Predictions for `evaluate`, `audit`, `view` or `write`, from one output for each image.

    `outputs` are in the order of the dataset's images. Each is annot's or supervision's
    `Detections`, a dict of `boxes`, `scores` and `labels` as torchvision and transformers give
    them, an Ultralytics result, or an array with a row of box, score and class for each object.

    `class_names` names the model's class numbers: a list, or a dict such as `config.id2label`. The
    result of `to_torch` brings its own. Without any, the numbers are matched to the dataset's
    classes as those of a results file are.

    If the boxes are on resized images, `size_wh` is their size, for all or for each.
    """
    source: Any = dataset
    if hasattr(source, "collate"):  # a TorchDataset, whose module needs torch
        if size_wh is None:
            _refuse_resizing(source)
        if class_names is None:
            class_names = source.class_names
        images = source.dataset
    else:
        images = read_images(source, reading)
    if isinstance(outputs, Mapping):
        raise UsageError("Give a list with one output for each image, not a single dict.")

    own_sizes = images.sizes_wh
    model_sizes = own_sizes if size_wh is None else _sizes_of_inputs(size_wh, len(images))
    parts = []
    thresholds: list[float | None] = []
    for row, each in enumerate(outputs):
        if row == len(images):
            raise UsageError(
                f"There are more outputs than the dataset's {count_text(row, 'image')}."
            )
        try:
            every = getattr(each, "all_predictions", None)
            thresholds.append(None if every is None else each.threshold)
            output = parse_output(each if every is None else every)
            part = _columns(output, BoxFormat(box_format), model_sizes[row], own_sizes[row])
            parts.append(part | {"labels": _named(output.labels, class_names)})
        except SchemaError as error:
            raise SchemaError(f"The output for {images[row].path}: {error.message}") from None
    if len(parts) < len(images):
        raise UsageError(
            f"The dataset has {count_text(len(images), 'image')}, but the outputs are for {len(parts):,}. "
            "Give one for each image, not one for each batch."
        )
    predictions = _as_dataset(images, parts, reading)
    log_findings(predictions.findings)
    return _with_low_scores_hidden(predictions, thresholds)


def _with_low_scores_hidden(every: Dataset, thresholds: list[float | None]) -> Dataset:
    """annot's `Detections` hide the boxes below their model's threshold, and so does the result."""
    if not any(thresholds):
        return every
    by_image = np.array([-np.inf if each is None else each for each in thresholds])
    if len(set(thresholds)) > 1:
        return every.select_annotations(every.scores >= by_image[every.image_ids])
    details = {"threshold": thresholds[0], "model_threshold": thresholds[0]}
    every = every.with_manifest(every.manifest.after("predict", **details))
    return replace(every.select_annotations(every.scores >= by_image[0]), all_predictions=every)


def _refuse_resizing(data: TorchDataset) -> None:
    """After a resize, boxes may be on the model's input or, post-processed, on the original."""
    if data.transforms is None:
        return
    sizes_wh = data.dataset.sizes_wh
    for row in {0, *sizes_wh.argmin(axis=0), *sizes_wh.argmax(axis=0)}:
        shape = getattr(data[row][0], "shape", None)
        width, height = sizes_wh[row]
        if shape is not None and tuple(shape[-2:]) != (height, width):
            raise UsageError(
                "The transforms change the size of the images, so say which size the boxes are on: "
                f"size_wh=({shape[-1]}, {shape[-2]}) or a list with each image's, or "
                "size_wh=data.dataset.sizes_wh if they are on the original images."
            )


def _sizes_of_inputs(size_wh: ArrayLike, count: int) -> Floats:
    sizes = to_numpy(size_wh).astype(np.float64)
    if sizes.shape not in ((2,), (count, 2)) or not (sizes > 0).all():
        raise UsageError("size_wh must be one width and height, or one of them for each image.")
    return np.broadcast_to(sizes, (count, 2))


def _columns(
    output: Output, box_format: BoxFormat, model_size_wh: Floats, size_wh: Floats
) -> dict[str, Any]:
    """One image's boxes, scores, masks and keypoints, scaled to its own size."""
    if output.size_wh is not None:
        model_size_wh = np.array(output.size_wh)
    is_same_size = np.array_equal(model_size_wh, size_wh, equal_nan=True)
    scale = np.ones(2) if is_same_size else size_wh / model_size_wh
    stated_format = output.box_format or box_format
    xyxy = convert_boxes(output.boxes, stated_format, BoxFormat.XYXY, model_size_wh)
    xyxy = (xyxy * np.tile(scale, 2)).round(rules.DECIMALS)
    rules.COORDINATE.check_column("a box", xyxy.ravel())
    sides = (xyxy[:, 2:] - xyxy[:, :2]).ravel()
    rules.EXTENT.check_column(f"the width and height of a box in {stated_format}", sides)
    rules.SCORE.check_column("a score", output.scores)
    columns: dict[str, Any] = {"xyxy": xyxy, "score": output.scores}
    if output.masks is not None:
        columns["rle"] = [_rle(mask > _MASK_THRESHOLD, size_wh) for mask in output.masks]
    if output.keypoints is not None:
        if output.keypoints.size and output.keypoints.shape[2:] != (3,):
            raise SchemaError(f"keypoints must have shape (N, K, 3); got {output.keypoints.shape}")
        columns["keypoints"] = [(each * [*scale, 1]).ravel().tolist() for each in output.keypoints]
    return columns


def _rle(mask: Any, size_wh: Floats) -> dict[str, Any]:
    rle = rle_from_patch(mask, 0, 0, mask.shape[::-1])
    if np.isnan(size_wh).any() or tuple(size_wh) == mask.shape[::-1]:
        return rle
    return resize_mask(rle, (int(size_wh[0]), int(size_wh[1])))


def _named(labels: Sequence[str | int], class_names: ClassNames | None) -> Sequence[str | int]:
    if class_names is None or not labels or isinstance(labels[0], str):
        return labels
    try:
        return [class_names[int(number)] for number in labels]
    except LookupError:
        names = list(class_names.values() if isinstance(class_names, Mapping) else class_names)
        raise SchemaError(
            f"the class numbers reach {max(map(int, labels))}, but class_names has {list_text(names, 8)}"
        ) from None


def _as_dataset(images: Dataset, parts: list[dict[str, Any]], reading: ReadOptions) -> Dataset:
    """The classes are those of `images`, and after them any that only the model has."""
    labels = [label for part in parts for label in part["labels"]]
    used = list(dict.fromkeys(labels))
    are_numbers = any(isinstance(label, int) for label in used)
    if are_numbers:
        names = list(map(str, used))
        classes = list(map(Category, names))
    else:
        names = match_spelling(used, images.class_names)
        classes = [*images.classes, *(Category(n) for n in names if n not in images.class_names)]
    rows = {category.name: row for row, category in enumerate(classes)}
    row_of_label = {label: rows[name] for label, name in zip(used, names)}

    counts = [len(part["labels"]) for part in parts]
    xyxy = np.concatenate([np.empty((0, 4)), *(part["xyxy"] for part in parts)])
    columns: dict[str, Any] = dict(zip(tables.CORNERS, xyxy.T))
    columns["image_id"] = np.repeat(np.arange(len(parts)), counts)
    columns["category_id"] = pa.array(map(row_of_label.get, labels), pa.int64())
    columns["score"] = np.concatenate([np.empty(0), *(part["score"] for part in parts)])
    for name in ("rle", "keypoints"):
        if any(name in part for part in parts):
            lists = (part.get(name, [None] * count) for part, count in zip(parts, counts))
            columns[name] = [value for values in lists for value in values]
    predictions = predictions_on(images, columns, category_table(classes))
    predictions = predictions.with_manifest(predictions.manifest.after("from_predictions"))
    if are_numbers:
        return name_class_numbers(predictions, images, np.arange(len(images)), reading)
    return predictions
