"""What a detector returns for one image, whichever library it is from, as plain arrays."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from annot.arrays import Floats, to_numpy
from annot.errors import SchemaError
from annot.findings import count_text
from annot.schema.box_formats import BoxFormat


class Output(NamedTuple):
    """`labels` are class names or class numbers.

    `box_format` and `size_wh`, the size of the image that the boxes are on, are None unless the
    output states them. `masks` has shape (N, height, width), and `keypoints` (N, K, 3).
    """

    boxes: Floats
    scores: Floats
    labels: list[str] | list[int]
    box_format: BoxFormat | None = None
    size_wh: tuple[int, int] | None = None
    masks: NDArray[Any] | None = None
    keypoints: NDArray[Any] | None = None


def parse_output(output: Any) -> Output:
    if isinstance(output, Mapping):
        return _from_dict(output)
    if hasattr(output, "xyxy") and hasattr(output, "class_ids"):  # annot's own
        parsed = _checked(output.xyxy, output.scores, output.labels)
        return parsed._replace(box_format=BoxFormat.XYXY, size_wh=output.size_wh)
    if hasattr(output, "xyxy") and hasattr(output, "confidence"):
        return _from_supervision(output)
    if hasattr(output, "boxes") and hasattr(output, "names"):
        return _from_ultralytics(output)
    rows = _numbers("the output", output)
    if rows.size and (rows.ndim != 2 or rows.shape[1] != 6):
        raise SchemaError(
            f"an array must have a row of box, score and class for each object; got shape {rows.shape}"
        )
    rows = rows.reshape(-1, 6)
    return _checked(rows[:, :4], rows[:, 4], rows[:, 5])


def _from_dict(output: Mapping[str, Any]) -> Output:
    """torchvision's and transformers'. Their zero-shot models name the classes in `text_labels`."""
    labels = output.get("text_labels")
    if labels is None:
        labels = output.get("labels")
    if labels is None or "boxes" not in output or "scores" not in output:
        raise SchemaError(
            f"a dict must have boxes, scores and labels; got {', '.join(map(str, output))}. "
            "A transformers model gives them through post_process_object_detection."
        )
    boxes = output["boxes"]
    parsed = _checked(boxes, output["scores"], labels, output.get("masks"), output.get("keypoints"))
    if hasattr(boxes, "canvas_size"):  # torchvision's BoundingBoxes
        height, width = boxes.canvas_size
        stated = BoxFormat(boxes.format.name.lower())
        return parsed._replace(box_format=stated, size_wh=(width, height))
    return parsed


def _from_supervision(detections: Any) -> Output:
    if not len(detections):
        return _checked([], [], [])
    labels = detections.data.get("class_name", detections.class_id)
    if labels is None or detections.confidence is None:
        raise SchemaError("Detections must have a confidence, and a class_id or class_name")
    parsed = _checked(detections.xyxy, detections.confidence, labels, detections.mask)
    return parsed._replace(box_format=BoxFormat.XYXY)


def _from_ultralytics(result: Any) -> Output:
    if result.boxes is None:
        raise SchemaError("the result has no upright boxes")
    names = [result.names[int(index)] for index in to_numpy(result.boxes.cls)]
    height, width = result.orig_shape
    parsed = _checked(result.boxes.xyxy, result.boxes.conf, names)
    return parsed._replace(box_format=BoxFormat.XYXY, size_wh=(width, height))


def _checked(
    boxes: Any, scores: Any, labels: Any, masks: Any = None, keypoints: Any = None
) -> Output:
    boxes = _numbers("boxes", boxes)
    if boxes.size and (boxes.ndim != 2 or boxes.shape[1] != 4):
        raise SchemaError(f"boxes must have shape (N, 4); got {boxes.shape}")
    output = Output(boxes.reshape(-1, 4), _numbers("scores", scores).ravel(), _labels(labels))
    if masks is not None:
        masks = to_numpy(masks)
        output = output._replace(masks=masks.reshape(len(masks), *masks.shape[-2:]))
    if keypoints is not None:
        output = output._replace(keypoints=_numbers("keypoints", keypoints))
    for name in ("scores", "labels", "masks", "keypoints"):
        values = getattr(output, name)
        if values is not None and len(values) != len(output.boxes):
            raise SchemaError(
                f"it has {count_text(len(output.boxes), 'box')}, but {len(values)} {name}"
            )
    return output


def _labels(labels: Any) -> list[str] | list[int]:
    values = to_numpy(labels).ravel().tolist()
    if all(isinstance(each, str) for each in values):
        return list(map(str, values))
    numbers = _numbers("labels", values)
    if not ((numbers >= 0) & (numbers % 1 == 0)).all():
        raise SchemaError(f"labels must be names, or whole numbers from 0; got {values[:5]}")
    return list(map(int, numbers))


def _numbers(name: str, values: Any) -> Floats:
    try:
        return to_numpy(values).astype(np.float64)
    except TypeError, ValueError:
        raise SchemaError(
            f"{name} must be an array of numbers; got {type(values).__name__}"
        ) from None
