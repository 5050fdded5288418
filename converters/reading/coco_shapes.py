"""Polygons, masks and keypoints as COCO spells them. Hugging Face datasets borrow that spelling."""

from typing import Any

from annot.converters.parsing import values
from annot.converters.reading.draft import Draft
from annot.notes import Note
from annot.schema import rules
from annot.schema.rle import rle_from_counts

SHORT_RINGS = Note("polygon-too-short", "polygon", "of under three points dropped", loss=True)


def parse_polygons(draft: Draft, file: str, line: int | None, outline: Any) -> list[list[float]]:
    outline = values.expect(outline, list, "segmentation")
    nested = outline if isinstance(outline[0], list) else [outline]
    rings = [values.parse_coordinates(ring, "segmentation") for ring in nested if ring]
    if any(len(ring) % 2 for ring in rings):
        raise values.RecordError("a polygon has an odd number of coordinates")
    kept = [ring for ring in rings if rules.RING_LENGTH.holds(len(ring))]
    draft.note(SHORT_RINGS, file, line, count=len(rings) - len(kept))
    return kept


def parse_mask(given: dict[str, Any]) -> dict[str, Any]:
    """From COCO's `size` and `counts`."""
    size = values.parse_whole_numbers(values.required(given, "size"), "the mask's size")
    if len(size) != 2:
        raise values.RecordError(f"the mask's size must be a height and a width; got {size}")
    return rle_from_counts(values.required(given, "counts"), *size)


def parse_keypoints(given: Any) -> list[float]:
    points = values.parse_coordinates(given, "keypoints")
    rules.KEYPOINTS_LENGTH.check("the length of keypoints", len(points))
    return points
