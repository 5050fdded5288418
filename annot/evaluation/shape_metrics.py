"""AP of masks, keypoints and rotated boxes, where both sides have them. hotcoco computes it."""

import math
import warnings
from typing import Any, NamedTuple

import hotcoco
import numpy as np
import pyarrow.compute as pc

from annot.arrays import Ints
from annot.converters.writing.fit import mere_boxes
from annot.evaluation.metrics import average_precisions, image_numbers, object_areas
from annot.evaluation.pairing import Pair
from annot.findings import Finding
from annot.schema.box_formats import BoxFormat
from annot.schema.dataset import Dataset
from annot.schema.image_transforms import resized_mask
from annot.schema.shapes import corners_of

# COCO has measured how exactly people place each of its 17 points on a person.
_COCO_KEYPOINTS = 17
_OUTLINES = ("rle", "polygons", "rotation")
Fields = list[dict[str, Any]]


class ShapeMetrics(NamedTuple):
    """`metrics` has AP, AP50 and AP75 for each kind that was scored. `findings` names the others."""

    metrics: dict[str, dict[str, float]]
    findings: list[Finding]


def shape_metrics(paired: Pair) -> ShapeMetrics:
    true, predicted = _kinds(paired.truth), _kinds(paired.predictions)
    # Resizing skews rotated boxes into four-sided polygons, which only masks can compare with them.
    if "masks" in true ^ predicted and "rotated boxes" in (
        true if "masks" in predicted else predicted
    ):
        true, predicted = (each - {"rotated boxes"} | {"masks"} for each in (true, predicted))
    result = ShapeMetrics({}, [])
    for name, precisions in _SCORERS.items():
        if name in true & predicted:
            result.metrics[name] = average_precisions(precisions(paired))
        elif name in true | predicted:
            side = "ground truth has" if name in true else "predictions have"
            message = f"Only the {side} {name}, so upright boxes were scored in their place"
            result.findings.append(Finding("only-boxes-scored", "info", message))
    return result


def _kinds(dataset: Dataset) -> set[str]:
    held = {
        "masks": dataset.has("rle") | (dataset.has("polygons") & ~mere_boxes(dataset)),
        "keypoints": dataset.has("keypoints"),
        "rotated boxes": dataset.has("rotation"),
    }
    return {name for name, boxes in held.items() if boxes.any()}


def _mask_precisions(paired: Pair) -> Any:
    """A true object without a mask is ignored, like a crowd. A predicted one is its box."""
    sizes = _canvas_sizes(paired)

    def masks(dataset: Dataset) -> Fields:
        columns = (dataset.annotations[name].to_pylist() for name in _OUTLINES)
        rows = zip(*columns, dataset.boxes(BoxFormat.XYXY), sizes[dataset.image_ids].tolist())
        found = []
        for rle, rings, turn, xyxy, (width, height) in rows:
            if rle and (rle["width"], rle["height"]) != (width, height):
                rle = resized_mask(rle, (width, height))
            mask = rle and {"size": [height, width], "counts": rle["counts"]}
            found.append(
                {"segmentation": mask or rings or [corners_of(xyxy, turn).ravel().tolist()]}
            )
        return found

    true = masks(paired.truth)
    outlined = np.any([paired.truth.has(name) for name in _OUTLINES], axis=0)
    for row in np.flatnonzero(~outlined).tolist():
        true[row]["iscrowd"] = 1
    return _precisions(paired, "segm", true, masks(paired.predictions))


def _canvas_sizes(paired: Pair) -> Ints:
    """Each image's size. Where that is unknown, its masks' own, or one that holds all its boxes."""
    sizes = np.ones((len(paired.truth), 2))
    for side in (paired.predictions, paired.truth):
        np.maximum.at(sizes, side.image_ids, np.ceil(side.boxes(BoxFormat.XYXY)[:, 2:]))
    for side in (paired.predictions, paired.truth):
        masks = side.annotations["rle"].drop_null()
        sides = [pc.struct_field(masks, name).to_numpy() for name in ("width", "height")]
        sizes[side.image_ids[side.has("rle")]] = np.column_stack(sides)
    known = paired.truth.sizes_wh
    return np.where(np.isnan(known), sizes, known).astype(np.int64)


def _keypoint_precisions(paired: Pair) -> Any:
    """Classes are scored in groups of as many points. Other than COCO's 17, each has a sigma of 1/N."""
    lengths = pc.list_value_length(paired.truth.annotations["keypoints"]).fill_null(0).to_numpy()
    counts = np.zeros(len(paired.truth.categories), np.int64)
    np.maximum.at(counts, paired.truth.category_ids, lengths // 3)
    found = []
    for count in np.unique(counts[counts > 0]).tolist():
        group = paired.with_classes(counts == count)
        true, predicted = (_keypoints(side, count) for side in group[:2])
        sigmas = None if count == _COCO_KEYPOINTS else [1 / count] * count
        found.append(_precisions(group, "keypoints", true, predicted, sigmas))
    return np.concatenate(found, axis=2)


def _keypoints(dataset: Dataset, count: int) -> Fields:
    given = dataset.annotations["keypoints"].to_pylist()
    padded = (((points or []) + [0.0] * 3 * count)[: 3 * count] for points in given)
    return [
        {"keypoints": points, "num_keypoints": sum(flag > 0 for flag in points[2::3])}
        for points in padded
    ]


def _rotated_precisions(paired: Pair) -> Any:
    def rectangles(dataset: Dataset) -> Fields:
        boxes = dataset.boxes(BoxFormat.CXCYWH).tolist()
        return [
            {"obb": [*box[:2], turn["width"], turn["height"], math.radians(turn["degrees"])]}
            if turn
            else {"obb": [*box, 0.0]}
            for box, turn in zip(boxes, dataset.annotations["rotation"].to_pylist())
        ]

    return _precisions(paired, "obb", rectangles(paired.truth), rectangles(paired.predictions))


def _precisions(
    paired: Pair, kind: str, true: Fields, predicted: Fields, sigmas: list[float] | None = None
) -> Any:
    """Precision by IoU, recall level and class, over all sizes of object."""
    numbers = image_numbers(paired.truth)
    images = [
        {"id": number, "width": width, "height": height}
        for number, (width, height) in zip(numbers.tolist(), _canvas_sizes(paired).tolist())
    ]
    classes = [{"id": row + 1, "name": name} for row, name in enumerate(paired.truth.class_names)]

    def as_coco(dataset: Dataset, shapes: Fields) -> hotcoco.COCO:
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
        as_coco(paired.truth, true), as_coco(paired.predictions, predicted), kind
    )
    if sigmas:
        evaluator.params.kpt_oks_sigmas = sigmas
    with warnings.catch_warnings(action="ignore"):  # of the sigmas
        evaluator.evaluate()
    evaluator.accumulate()
    return np.asarray((evaluator.eval or {})["precision"])[..., 0, -1]


_SCORERS = {
    "masks": _mask_precisions,
    "keypoints": _keypoint_precisions,
    "rotated boxes": _rotated_precisions,
}
