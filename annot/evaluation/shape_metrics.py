"""AP of masks, keypoints and rotated boxes, where truth and predictions both have them."""

import math
import warnings
from typing import Any, NamedTuple

import hotcoco
import numpy as np
import pyarrow.compute as pc

from annot.arrays import Floats, Ints
from annot.converters.writing.fit import polygons_that_are_boxes
from annot.evaluation.alignment import AlignedDatasets
from annot.evaluation.metrics import (
    ALL_SIZES,
    HIGHEST_CAP,
    average_precisions,
    image_numbers,
    object_areas,
)
from annot.findings import Finding
from annot.schema.box_formats import BoxFormat
from annot.schema.dataset import Dataset
from annot.schema.image_transforms import resize_mask
from annot.schema.shapes import corners_of

# COCO has measured how exactly people place each of its 17 points on a person.
_COCO_KEYPOINTS = 17
_OUTLINES = ("rle", "polygons", "rotation")
# x, y and visibility.
_VALUES_PER_KEYPOINT = 3

CocoShapes = list[dict[str, Any]]
"""For each box, the fields of a COCO annotation that hold its shape."""


class ShapeMetrics(NamedTuple):
    """`metrics` has AP, AP50 and AP75 for each kind that was scored. `findings` names the others."""

    metrics: dict[str, dict[str, float]]
    findings: list[Finding]


def shape_metrics(aligned: AlignedDatasets) -> ShapeMetrics:
    true, predicted = _kinds(aligned.truth), _kinds(aligned.predictions)
    # Resizing skews rotated boxes into four-sided polygons, which only masks can compare with them.
    if _masks_meet_rotated(true, predicted) or _masks_meet_rotated(predicted, true):
        true = (true - {"rotated boxes"}) | {"masks"}
        predicted = (predicted - {"rotated boxes"}) | {"masks"}
    result = ShapeMetrics({}, [])
    for name, precisions in _SCORERS.items():
        if name in true and name in predicted:
            result.metrics[name] = average_precisions(precisions(aligned))
        elif name in true or name in predicted:
            owner = "ground truth has" if name in true else "predictions have"
            message = f"Only the {owner} {name}, so upright boxes were scored in their place"
            result.findings.append(Finding("only-boxes-scored", "info", message))
    return result


def _masks_meet_rotated(kinds: set[str], other_kinds: set[str]) -> bool:
    return "masks" in kinds and "masks" not in other_kinds and "rotated boxes" in other_kinds


def _kinds(dataset: Dataset) -> set[str]:
    held = {
        "masks": dataset.has("rle") | (dataset.has("polygons") & ~polygons_that_are_boxes(dataset)),
        "keypoints": dataset.has("keypoints"),
        "rotated boxes": dataset.has("rotation"),
    }
    return {name for name, boxes in held.items() if boxes.any()}


def _mask_precisions(aligned: AlignedDatasets) -> Floats:
    """A true object without a mask is ignored, like a crowd. A predicted one is its box."""
    sizes = _canvas_sizes(aligned)
    true = _masks(aligned.truth, sizes)
    outlined = np.any([aligned.truth.has(name) for name in _OUTLINES], axis=0)
    for row in np.flatnonzero(~outlined).tolist():
        true[row]["iscrowd"] = 1
    return _precisions(aligned, "segm", true, _masks(aligned.predictions, sizes))


def _masks(dataset: Dataset, sizes_wh: Ints) -> CocoShapes:
    outlines = (dataset.annotations[name].to_pylist() for name in _OUTLINES)
    rows = zip(*outlines, dataset.boxes(BoxFormat.XYXY), sizes_wh[dataset.image_ids].tolist())
    shapes: CocoShapes = []
    for rle, polygons, rotation, xyxy, (width, height) in rows:
        if rle:
            if (rle["width"], rle["height"]) != (width, height):
                rle = resize_mask(rle, (width, height))
            shapes.append({"segmentation": {"size": [height, width], "counts": rle["counts"]}})
        elif polygons:
            shapes.append({"segmentation": polygons})
        else:
            shapes.append({"segmentation": [corners_of(xyxy, rotation).ravel().tolist()]})
    return shapes


def _canvas_sizes(aligned: AlignedDatasets) -> Ints:
    """Each image's size. Where that is unknown, its masks' own, or one that holds all its boxes."""
    sizes = np.ones((len(aligned.truth), 2))
    for dataset in (aligned.predictions, aligned.truth):
        np.maximum.at(sizes, dataset.image_ids, np.ceil(dataset.boxes(BoxFormat.XYXY)[:, 2:]))
    for dataset in (aligned.predictions, aligned.truth):
        masks = dataset.annotations["rle"].drop_null()
        columns = [pc.struct_field(masks, name).to_numpy() for name in ("width", "height")]
        sizes[dataset.image_ids[dataset.has("rle")]] = np.column_stack(columns)
    known = aligned.truth.sizes_wh
    return np.where(np.isnan(known), sizes, known).astype(np.int64)


def _keypoint_precisions(aligned: AlignedDatasets) -> Floats:
    """Classes with the same number N of points are scored together.

    Each point has a sigma of 1/N, unless they are COCO's 17.
    """
    lengths = pc.list_value_length(aligned.truth.annotations["keypoints"]).fill_null(0).to_numpy()
    counts = np.zeros(len(aligned.truth.categories), np.int64)
    np.maximum.at(counts, aligned.truth.category_ids, lengths // _VALUES_PER_KEYPOINT)
    precisions = []
    for count in np.unique(counts[counts > 0]).tolist():
        group = aligned.with_classes(counts == count)
        true, predicted = _keypoints(group.truth, count), _keypoints(group.predictions, count)
        sigmas = None if count == _COCO_KEYPOINTS else [1 / count] * count
        precisions.append(_precisions(group, "keypoints", true, predicted, sigmas))
    return np.concatenate(precisions, axis=-1)


def _keypoints(dataset: Dataset, count: int) -> CocoShapes:
    """Each object's points, cut off at `count` or filled up with absent ones."""
    length = _VALUES_PER_KEYPOINT * count
    shapes = []
    for given in dataset.annotations["keypoints"].to_pylist():
        values = ((given or []) + [0.0] * length)[:length]
        visible = sum(flag > 0 for flag in values[2::_VALUES_PER_KEYPOINT])
        shapes.append({"keypoints": values, "num_keypoints": visible})
    return shapes


def _rotated_precisions(aligned: AlignedDatasets) -> Floats:
    return _precisions(aligned, "obb", _rectangles(aligned.truth), _rectangles(aligned.predictions))


def _rectangles(dataset: Dataset) -> CocoShapes:
    rotations = dataset.annotations["rotation"].to_pylist()
    shapes = []
    for (x, y, width, height), rotation in zip(dataset.boxes(BoxFormat.CXCYWH).tolist(), rotations):
        angle = 0.0
        if rotation:
            width, height = rotation["width"], rotation["height"]
            angle = math.radians(rotation["degrees"])
        shapes.append({"obb": [x, y, width, height, angle]})
    return shapes


def _precisions(
    aligned: AlignedDatasets,
    kind: str,
    true: CocoShapes,
    predicted: CocoShapes,
    sigmas: list[float] | None = None,
) -> Floats:
    """Precision by IoU, recall level and class, over all sizes of object."""
    numbers = image_numbers(aligned.truth)
    images = [
        {"id": number, "width": width, "height": height}
        for number, (width, height) in zip(numbers.tolist(), _canvas_sizes(aligned).tolist())
    ]
    classes = [{"id": row + 1, "name": name} for row, name in enumerate(aligned.truth.class_names)]

    def as_coco(dataset: Dataset, shapes: CocoShapes) -> hotcoco.COCO:
        columns = {
            "id": np.arange(1, len(shapes) + 1),
            "image_id": numbers[dataset.image_ids],
            "category_id": dataset.category_ids + 1,
            "bbox": dataset.boxes(BoxFormat.XYWH),
            "area": object_areas(dataset),
            "iscrowd": dataset.has("crowd").astype(int),
            "score": np.nan_to_num(dataset.scores),
        }
        rows = zip(*(column.tolist() for column in columns.values()))
        annotations = [dict(zip(columns, row)) | shape for row, shape in zip(rows, shapes)]
        return hotcoco.COCO({"images": images, "categories": classes, "annotations": annotations})

    evaluator = hotcoco.COCOeval(
        as_coco(aligned.truth, true), as_coco(aligned.predictions, predicted), kind
    )
    if sigmas:
        evaluator.params.kpt_oks_sigmas = sigmas
    with warnings.catch_warnings(action="ignore"):  # hotcoco warns of sigmas other than COCO's
        evaluator.evaluate()
    evaluator.accumulate()
    return np.asarray((evaluator.eval or {})["precision"])[..., ALL_SIZES, HIGHEST_CAP]


_SCORERS = {
    "masks": _mask_precisions,
    "keypoints": _keypoint_precisions,
    "rotated boxes": _rotated_precisions,
}
