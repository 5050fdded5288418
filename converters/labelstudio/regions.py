"""Label Studio's regions: percentages of the image, with a box turned about its top-left corner."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import numpy as np

from annot.converters.parsing import values
from annot.converters.reading.box_batches import BoxFields
from annot.converters.reading.draft import ROUND_AS_BOX, Draft
from annot.converters.reading.image_records import ImageRecord
from annot.notes import Note
from annot.schema import shapes
from annot.schema.box_formats import BoxFormat
from annot.schema.rows import Annotation
from annot.schema.rules import DECIMALS

SIZE_KEYS = ("original_width", "original_height")
BRUSH = Note("brush-not-read", "brush region", "kept as extras, not as boxes", loss=True)
MORE_LABELS = Note("several-labels", "region", "with several labels read by the first", loss=True)
ODD_SCORE = Note("score-not-read", "region", "with a score above 1 read without it")
PER_REGION = ("choices", "textarea", "rating", "number", "taxonomy", "datetime")
_LABELLED_SHAPES = ("rectanglelabels", "ellipselabels", "polygonlabels", "vectorlabels")
GEOMETRY = (
    "vertices",
    "x",
    "y",
    "width",
    "height",
    "rotation",
    "points",
    "closed",
    "radiusX",
    "radiusY",
)
# Enough for a percentage to give back the same pixels, without the noise of the division.
_PERCENT_DECIMALS = 12


def add_regions(
    draft: Draft, image: ImageRecord, results: list[Any], line: int, score: Any = None
) -> None:
    for region in _regions(results):
        with draft.box_record(image, line):
            _add_region(draft, image, region, line, score)


def box_count(answers: Any) -> int:
    """Of answers that are not read. A malformed region counts, as it does when it is skipped."""

    def is_box(region: list[Any]) -> bool:
        with suppress(values.RecordError):
            return _outline_of(region)[0] is not None
        return True

    given = answers if isinstance(answers, list) else []
    results = (each.get("result") for each in given if isinstance(each, dict))
    return sum(sum(map(is_box, _regions(each))) for each in results if isinstance(each, list))


def _regions(results: list[Any]) -> Iterator[list[Any]]:
    """Results that share an id are one region: its geometry, its label, and fields about it."""
    regions: dict[Any, list[Any]] = {}
    for index, result in enumerate(results):
        key = result.get("id") if isinstance(result, dict) else None
        regions.setdefault(key if isinstance(key, str) else index, []).append(result)
    for parts in regions.values():
        # Two labelled shapes under one id are two objects all the same.
        if len(parts) > 1 and sum(map(_is_labelled_shape, parts)) > 1:
            yield from ([part] for part in parts)
        else:
            yield parts


def _is_labelled_shape(result: Any) -> bool:
    return isinstance(result, dict) and str(result.get("type")).endswith(_LABELLED_SHAPES)


def _outline_of(parts: list[Any]) -> tuple[str | None, dict[str, Any]]:
    """The kind of a region's outline, if it has an area, and the values of all its results."""
    merged: dict[str, Any] = {}
    for part in parts:
        value = values.expect(part, dict, "a result").get("value", {})
        merged = values.expect(value, dict, "value") | merged
    kinds = " ".join(str(part.get("type")) for part in parts)
    if "keypoint" in kinds:
        return None, merged
    if merged.get("closed") and "vertices" in merged:  # a curve is read by its vertices
        vertices = values.expect(merged["vertices"], list, "vertices")
        merged["points"] = [
            [values.expect(each, dict, "a vertex").get(key) for key in "xy"] for each in vertices
        ]
    closed = "points" in merged and merged.get("closed", True)
    if closed and len(values.expect(merged["points"], list, "points")) >= 3:
        return "polygon", merged
    if "height" in merged or "rectangle" in kinds:
        return "rectangle", merged
    if "radiusX" in merged:
        return "ellipse", merged
    return None, merged


def _add_region(draft: Draft, image: ImageRecord, parts: list[Any], line: int, score: Any) -> None:
    outline, merged = _outline_of(parts)
    if outline is None:
        if "rle" in merged:
            draft.note(BRUSH, image.label_file, line)
        for part in parts:
            draft.add_shape_without_area(image, part, line)
        return
    key = next((key for key in merged if key.endswith("labels") and merged[key]), None)
    if key is None:
        raise values.RecordError("the region has no label")
    label, *more = values.expect(merged[key], list, key)
    if more:
        draft.note(MORE_LABELS, image.label_file, line)
    rest = values.without_keys(
        parts[0], "results", "value", "type", "score", "from_name", "to_name", *SIZE_KEYS
    )
    if not rest.get("image_rotation"):
        rest.pop("image_rotation", None)
    # Choices and text about the region are results of their own, for controls of their own.
    about = [each for each in parts if each.get("type") in PER_REGION]
    if about:
        rest["results"] = [
            {
                "type": each["type"],
                "from_name": each.get("from_name"),
                "value": values.without_keys(each.get("value", {}), *GEOMETRY),
            }
            for each in about
        ]
    own_keys = [name for each in about for name in each.get("value", {})]
    if other_values := values.without_keys(merged, key, "score", *GEOMETRY, *own_keys):
        rest["value"] = other_values
    score = parts[0].get("score", merged.get("score", score))
    if image.author != "model" and values.float_or_nan(score) > 1:  # Label Studio takes any number
        draft.note(ODD_SCORE, image.label_file, line, f"score {score}")
        rest["value"], score = {**other_values, "score": score}, None
    _add_outline(draft, image, label, outline, merged, line, {"score": score, "extras": rest})


def _add_outline(
    draft: Draft,
    image: ImageRecord,
    label: Any,
    outline: str,
    merged: dict[str, Any],
    line: int,
    fields: BoxFields,
) -> None:
    image_width, image_height = image.known_size()

    def pixels(x_key: str, y_key: str) -> tuple[float, float]:
        x = values.parse_number(merged.get(x_key), x_key)
        y = values.parse_number(merged.get(y_key), y_key)
        return x * image_width / 100, y * image_height / 100

    degrees = values.parse_number(merged.get("rotation") or 0, "rotation")
    box: Any
    if outline == "polygon":
        percentages = np.reshape(values.parse_points(merged["points"], "points"), (-1, 2))
        ring = percentages * (image_width, image_height) / 100
        draft.add_polygon(image, label, ring.round(DECIMALS).ravel().tolist(), line, **fields)
        return
    # A rectangle's top-left corner, or an ellipse's centre.
    origin = pixels("x", "y")
    box_format = BoxFormat.XYXY
    if outline == "ellipse":
        box = shapes.ellipse_extent(origin, pixels("radiusX", "radiusY"), degrees)
        draft.note(ROUND_AS_BOX, image.label_file, line)
    elif degrees:
        width, height = pixels("width", "height")
        centre = origin + shapes.rotate_vectors([width / 2, height / 2], degrees)
        box, fields["rotation"] = shapes.rotated_box(centre.tolist(), width, height, degrees)
    else:
        box = (*origin, *pixels("width", "height"))
        box_format = BoxFormat.XYWH
    draft.add_box(image, label, box, box_format, line, **fields)


def region_value(annotation: Annotation, size_wh: tuple[int, int]) -> tuple[str, dict[str, Any]]:
    """The result's type and `value`."""
    width, height = size_wh

    def per_cent(x: float, y: float) -> list[float]:
        return [
            round(100 * x / width, _PERCENT_DECIMALS),
            round(100 * y / height, _PERCENT_DECIMALS),
        ]

    if annotation.polygons:
        points = [per_cent(*pair) for pair in values.xy_pairs(annotation.polygons[0])]
        return "polygonlabels", {
            "points": points,
            "closed": True,
            "polygonlabels": [annotation.label],
        }
    box, rotation = annotation.box, annotation.rotation
    if rotation:
        x, y = per_cent(*shapes.corners_of(box.xyxy, asdict(rotation))[0].tolist())
        box_width, box_height = per_cent(rotation.width, rotation.height)
    else:
        x, y = per_cent(box.x1, box.y1)
        box_width, box_height = per_cent(box.width, box.height)
    return "rectanglelabels", {
        "x": x,
        "y": y,
        "width": box_width,
        "height": box_height,
        "rotation": rotation.degrees % 360 if rotation else 0,
        "rectanglelabels": [annotation.label],
    }
