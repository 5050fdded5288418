"""Putting predicted boxes into the pixels of the truth's images."""

import numpy as np
import pyarrow.compute as pc

from annot.arrays import Floats, Ints, Mask
from annot.converters.joining import evidence
from annot.converters.reading.box_guess import looks_normalized
from annot.errors import DataError
from annot.findings import Finding, counted
from annot.schema.box_formats import BoxFormat, convert_boxes
from annot.schema.dataset import Dataset
from annot.schema.image_transforms import resized, same_shape, with_sizes

RESCALED = "boxes-rescaled"


def in_frames_of(predictions: Dataset, truth: Dataset, images: Ints) -> Dataset:
    """`images` has the truth's row for each predicted image. What was done is added to the findings."""
    sizes = np.vstack([truth.sizes_wh, [np.nan, np.nan]])[images]
    if _holds_fractions(predictions) and not _holds_fractions(truth):
        return _from_fractions(predictions, truth, images, sizes)
    differ = np.abs(predictions.sizes_wh - sizes).max(axis=1) > 0
    if not differ.any():
        return predictions
    sizes[~differ] = np.nan
    scaled = resized(predictions, sizes)
    as_given, as_scaled = (
        _overlaps(each, truth, np.where(differ, images, -1)) for each in (predictions, scaled)
    )
    change = _first_change(predictions, sizes, differ)
    count = counted(int(differ.sum()), "image")
    if as_given.sum() > as_scaled.sum() and np.median(as_given) >= evidence.SAME_OBJECT:
        result = with_sizes(predictions, sizes)
        message = (
            f"{count} with another declared size ({change}) kept the boxes, which fit as given"
        )
        finding = Finding(RESCALED, "warning", message)
    else:
        _refuse_turned(predictions, sizes, differ, as_scaled)
        result, message = scaled, f"{count} of another size had the boxes rescaled ({change})"
        pairs = zip(predictions.sizes_wh[differ].tolist(), sizes[differ].tolist())
        if all(same_shape(*pair) for pair in pairs):
            finding = Finding(RESCALED, "info", message)
        else:
            doubt = "which is right for stretched copies, and not for padded or cropped ones"
            finding = Finding(RESCALED, "warning", f"{message}, {doubt}")
    originals = truth.images["file"].take(images.clip(min=0))
    result = result.with_images(file=pc.if_else(differ, originals, result.images["file"]))
    return result.with_findings([*predictions.findings, finding])


def _read_as(dataset: Dataset) -> BoxFormat:
    sources = dataset.manifest.sources
    return BoxFormat(sources[0].box_format if sources else BoxFormat.XYXY)


def _holds_fractions(dataset: Dataset) -> bool:
    # Two fractions add up to 2 at most, however they were taken.
    if not len(dataset.annotations) or pc.max(dataset.annotations["x2"]).as_py() > 3:
        return False
    return looks_normalized(dataset.boxes(_read_as(dataset).order))


def _from_fractions(predictions: Dataset, truth: Dataset, images: Ints, sizes: Floats) -> Dataset:
    sizes = np.where(np.isnan(sizes), predictions.sizes_wh, sizes)
    if (np.isnan(sizes[:, 0]) & (images >= 0))[predictions.image_ids].any():
        raise DataError(
            "The predicted boxes are fractions of their images, whose sizes are not known. "
            "--image-dir says where the images are."
        )
    own = _read_as(predictions).order
    numbers = predictions.boxes(own)
    unit = with_sizes(predictions, np.where(np.isnan(sizes), np.nan, 1))
    readings = {own: resized(unit, sizes)}
    for order in sorted({"xywh", "xyxy", "cxcywh"} - {own}):
        xyxy = convert_boxes(numbers, order, BoxFormat.XYXY)
        if (xyxy[:, :2] <= xyxy[:, 2:]).all():
            readings[order] = resized(unit.with_corners(xyxy), sizes)
    ious = {order: _overlaps(each, truth, images) for order, each in readings.items()}
    best = max(ious, key=lambda order: ious[order].sum())
    order = best if evidence.lies_closer(ious[best], ious[own]) else own
    message = f"The boxes are fractions of their images, and were read as {order}_normalized"
    return readings[order].with_findings(
        [*predictions.findings, Finding(RESCALED, "info", message)]
    )


def _overlaps(predictions: Dataset, truth: Dataset, images: Ints) -> Floats:
    rows = evidence.sample(images[predictions.image_ids], truth)
    found = evidence.Found.of(predictions, images, rows)
    return evidence.nearest(found, truth)[1][evidence.confident(found.images, found.scores)]


def _first_change(predictions: Dataset, sizes: Floats, among: Mask) -> str:
    row = int(among.argmax())
    path = predictions.images["path"][row].as_py()
    return "{} {:.0f}x{:.0f} -> {:.0f}x{:.0f}".format(path, *predictions.sizes_wh[row], *sizes[row])


def _refuse_turned(predictions: Dataset, sizes: Floats, differ: Mask, ious: Floats) -> None:
    turned = differ & (predictions.sizes_wh == sizes[:, ::-1]).all(axis=1)
    if turned.any() and len(ious) and np.median(ious) < evidence.SAME_OBJECT:
        raise DataError(
            f"The predictions have width and height exchanged for {counted(int(turned.sum()), 'image')} "
            f"({_first_change(predictions, sizes, turned)}), so the model saw them on their side. "
            "Predict on the upright images."
        )
