"""Label Studio's regions: percentages of the image, with a box turned about its top-left corner."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import numpy as np

from annot.converters.parsing import values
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
_GEOMETRY = ("x", "y", "width", "height", "rotation", "points", "closed", "radiusX", "radiusY")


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
        shaped = [
            part
            for part in (parts if len(parts) > 1 else ())
            if isinstance(part, dict) and str(part.get("type")).endswith("elabels")
        ]
        yield from [[part] for part in parts] if len(shaped) > 1 else [parts]


def _outline_of(parts: list[Any]) -> tuple[str | None, dict[str, Any]]:
    """The kind of a region's outline, if it has an area, and the values of all its results."""
    merged: dict[str, Any] = {}
    for part in parts:
        merged = (
            values.expect(values.expect(part, dict, "a result").get("value", {}), dict, "value")
            | merged
        )
    kinds = " ".join(str(part.get("type")) for part in parts)
    if "keypoint" in kinds:
        return None, merged
    closed = "points" in merged and merged.get("closed", True)
    if closed and len(values.expect(merged["points"], list, "points")) >= 3:
        return "polygon", merged
    if "height" in merged or "rectangle" in kinds:
        return "rectangle", merged
    return "ellipse" if "radiusX" in merged else None, merged


def _add_region(draft: Draft, image: ImageRecord, parts: list[Any], line: int, score: Any) -> None:
    outline, merged = _outline_of(parts)
    if outline is None:
        draft.note(BRUSH, image.label_file, line, count=int("rle" in merged))
        for part in parts:
            image.boxes_seen += part is not parts[0]
            draft.add_shape_without_area(image, part, line)
        return
    key = next((key for key in merged if key.endswith("labels") and merged[key]), None)
    if key is None:
        raise values.RecordError("the region has no label")
    label, *more = values.expect(merged[key], list, key)
    if more:
        draft.note(MORE_LABELS, image.label_file, line)
    rest = values.others(parts[0], "value", "type", "score", "from_name", "to_name", *SIZE_KEYS)
    if not rest.get("image_rotation"):
        rest.pop("image_rotation", None)
    if about := values.others(merged, key, "score", *_GEOMETRY):
        rest["value"] = about
    fields = {"score": parts[0].get("score", merged.get("score", score)), "extras": rest}

    across, down = image.known_size()

    def pixels(x: str, y: str) -> tuple[float, float]:
        return values.number(merged.get(x), x) * across / 100, values.number(
            merged.get(y), y
        ) * down / 100

    degrees = values.number(merged.get("rotation") or 0, "rotation")
    box: Any
    if outline == "polygon":
        ring = np.reshape(values.points(merged["points"], "points"), (-1, 2)) * (across, down) / 100
        draft.add_polygon(image, label, ring.round(DECIMALS).ravel().tolist(), line, **fields)
        return
    corner, box_format = pixels("x", "y"), BoxFormat.XYXY
    if outline == "ellipse":
        reach = np.hypot(*shapes.turned(np.diag(pixels("radiusX", "radiusY")), degrees))
        box = [*(corner - reach), *(corner + reach)]
        draft.note(ROUND_AS_BOX, image.label_file, line)
    elif degrees:
        width, height = pixels("width", "height")
        centre = corner + shapes.turned([width / 2, height / 2], degrees)
        box, fields["rotation"] = shapes.rotated_box(centre.tolist(), width, height, degrees)
    else:
        box, box_format = (*corner, *pixels("width", "height")), BoxFormat.XYWH
    draft.add_box(image, label, box, box_format, line, **fields)


def region_value(annotation: Annotation, size_wh: tuple[int, int]) -> tuple[str, dict[str, Any]]:
    """The result's type and `value`."""
    width, height = size_wh

    def per_cent(x: float, y: float) -> list[float]:
        return [round(100 * x / width, 12), round(100 * y / height, 12)]

    if annotation.polygons:
        points = [per_cent(*pair) for pair in values.pairs(annotation.polygons[0])]
        return "polygonlabels", {
            "points": points,
            "closed": True,
            "polygonlabels": [annotation.label],
        }
    box, turn = annotation.box, annotation.rotation
    corner = shapes.corners_of(box.xyxy, asdict(turn))[0].tolist() if turn else (box.x1, box.y1)
    sides = turn or box
    value: dict[str, Any] = dict(
        zip(_GEOMETRY, per_cent(*corner) + per_cent(sides.width, sides.height))
    )
    value |= {"rotation": turn.degrees % 360 if turn else 0, "rectanglelabels": [annotation.label]}
    return "rectanglelabels", value
