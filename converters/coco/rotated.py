"""The rotated boxes of Ultralytics' results, which have `poly` and `rbox` in place of a `bbox`."""

import math
from typing import Any

from annot.converters.parsing import values
from annot.schema.shapes import Xyxy, extent, rectangle_of, rotated_box

FIELDS = frozenset({"poly", "rbox"})


def rotated_box_of(record: dict[str, Any]) -> tuple[Xyxy, dict[str, Any] | None]:
    """The enclosing box and the rotation. `poly` comes first: corners need no unit of angle."""
    if record.get("poly"):
        corners = values.points(record["poly"], "poly")
        if len(corners) != 8:
            raise values.RecordError(f"poly must be four corners; got {len(corners) // 2}")
        return rectangle_of(corners) or (extent(corners), None)
    numbers = values.coordinates(record.get("rbox"), "rbox")
    if len(numbers) != 5:
        raise values.RecordError("rbox must be a centre, a width, a height and an angle in radians")
    x, y, width, height, radians = numbers
    return rotated_box((x, y), width, height, math.degrees(radians))
