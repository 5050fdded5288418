"""Putting predicted boxes into the pixels of the truth's images."""

import numpy as np
import pyarrow.compute as pc

from annot.arrays import Floats, Ints, Mask
from annot.converters.joining import evidence
from annot.converters.reading.box_guess import looks_normalized
from annot.errors import DataError
from annot.findings import Finding, count_text
from annot.schema.box_formats import BoxFormat, convert_boxes
from annot.schema.dataset import Dataset
from annot.schema.image_transforms import resize_labels, same_aspect_ratio, with_sizes

RESCALED = "boxes-rescaled"
# A right edge beyond this is in pixels: as the sum of two fractions it would be about 2 at most.
_MAX_FRACTIONAL_EDGE = 3


def scale_to_truth(predictions: Dataset, truth: Dataset, images: Ints) -> Dataset:
    """`images` has the truth's row for each predicted image. What was done is added to the findings."""
    sizes = np.vstack([truth.sizes_wh, [np.nan, np.nan]])[images]  # row -1 has no size
    if _holds_fractions(predictions) and not _holds_fractions(truth):
        return _from_fractions(predictions, truth, images, sizes)
    differ = np.abs(predictions.sizes_wh - sizes).max(axis=1) > 0
    if not differ.any():
        return predictions
    sizes[~differ] = np.nan
    result, finding = _from_other_sizes(predictions, truth, np.where(differ, images, -1), sizes)
    originals = truth.images["file"].take(images.clip(min=0))
    result = result.with_images(file=pc.if_else(differ, originals, result.images["file"]))
    return result.with_findings([*predictions.findings, finding])


def _from_other_sizes(
    predictions: Dataset, truth: Dataset, images: Ints, sizes: Floats
) -> tuple[Dataset, Finding]:
    """The boxes are rescaled unless they fit as they are. `images` is -1 where the sizes agree."""
    differ = images >= 0
    scaled = resize_labels(predictions, sizes)
    given_ious = _ious_with_truth(predictions, truth, images)
    scaled_ious = _ious_with_truth(scaled, truth, images)
    count = count_text(int(differ.sum()), "image")
    example = _first_size_change(predictions, sizes, differ)
    if given_ious.sum() > scaled_ious.sum() and np.median(given_ious) >= evidence.SAME_OBJECT:
        message = (
            f"{count} with another declared size ({example}) kept the boxes, which fit as given"
        )
        return with_sizes(predictions, sizes), Finding(RESCALED, "warning", message)
    _refuse_sideways(predictions, sizes, differ, scaled_ious)
    message = f"{count} of another size had the boxes rescaled ({example})"
    if all(map(same_aspect_ratio, predictions.sizes_wh[differ].tolist(), sizes[differ].tolist())):
        return scaled, Finding(RESCALED, "info", message)
    message += ", which is right for stretched copies, and not for padded or cropped ones"
    return scaled, Finding(RESCALED, "warning", message)


def _source_box_format(dataset: Dataset) -> BoxFormat:
    sources = dataset.manifest.sources
    return BoxFormat(sources[0].box_format if sources else BoxFormat.XYXY)


def _holds_fractions(dataset: Dataset) -> bool:
    if (
        not len(dataset.annotations)
        or pc.max(dataset.annotations["x2"]).as_py() > _MAX_FRACTIONAL_EDGE
    ):
        return False
    return looks_normalized(dataset.boxes(_source_box_format(dataset).order))


def _from_fractions(predictions: Dataset, truth: Dataset, images: Ints, sizes: Floats) -> Dataset:
    """The four numbers keep the order that they were read in, unless another fits far better."""
    sizes = np.where(np.isnan(sizes), predictions.sizes_wh, sizes)
    if (np.isnan(sizes[:, 0]) & (images >= 0))[predictions.image_ids].any():
        raise DataError(
            "The predicted boxes are fractions of their images, whose sizes are not known. "
            "--image-dir says where the images are."
        )
    default_order = _source_box_format(predictions).order
    numbers = predictions.boxes(default_order)
    unit_sized = with_sizes(predictions, np.where(np.isnan(sizes), np.nan, 1))
    by_order = {default_order: resize_labels(unit_sized, sizes)}
    for order in sorted({"xywh", "xyxy", "cxcywh"} - {default_order}):
        xyxy = convert_boxes(numbers, order, BoxFormat.XYXY)
        if (xyxy[:, :2] <= xyxy[:, 2:]).all():
            by_order[order] = resize_labels(unit_sized.with_corners(xyxy), sizes)
    ious = {order: _ious_with_truth(each, truth, images) for order, each in by_order.items()}
    best = max(ious, key=lambda order: ious[order].sum())
    order = best if evidence.fits_better(ious[best], ious[default_order]) else default_order
    message = f"The boxes are fractions of their images, and were read as {order}_normalized"
    return by_order[order].with_findings(
        [*predictions.findings, Finding(RESCALED, "info", message)]
    )


def _ious_with_truth(predictions: Dataset, truth: Dataset, images: Ints) -> Floats:
    rows = evidence.sample_boxes(images[predictions.image_ids], truth)
    boxes = evidence.PredictedBoxes.of(predictions, images, rows)
    _, ious = evidence.nearest_true_boxes(boxes, truth)
    return ious[evidence.confident_boxes(boxes.images, boxes.scores)]


def _first_size_change(predictions: Dataset, sizes: Floats, among: Mask) -> str:
    row = int(among.argmax())
    path = predictions.images["path"][row].as_py()
    return "{} {:.0f}x{:.0f} -> {:.0f}x{:.0f}".format(path, *predictions.sizes_wh[row], *sizes[row])


def _refuse_sideways(predictions: Dataset, sizes: Floats, differ: Mask, ious: Floats) -> None:
    sideways = differ & (predictions.sizes_wh == sizes[:, ::-1]).all(axis=1)
    if sideways.any() and len(ious) and np.median(ious) < evidence.SAME_OBJECT:
        raise DataError(
            f"The predictions have width and height exchanged for {count_text(int(sideways.sum()), 'image')} "
            f"({_first_size_change(predictions, sizes, sideways)}), so the model saw them on their side. "
            "Predict on the upright images."
        )
