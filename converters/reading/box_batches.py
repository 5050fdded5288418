"""From a batch of boxes as a file has them to checked columns of pixels."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from annot.arrays import Floats, Ints
from annot.converters.parsing import values
from annot.converters.parsing.columns import number_column, quadruples
from annot.notes import Note
from annot.schema import rules, tables
from annot.schema.box_formats import BoxFormat, convert_boxes
from annot.schema.rules import DECIMALS

if TYPE_CHECKING:
    from annot.converters.reading.draft import Draft

SWAPPED = Note("swapped-corners", "box", "with swapped corners put in order")
# A width, or a fraction of the image, may be larger than any corner in pixels.
FOUR_NUMBERS = rules.Rule("four finite numbers", lambda v: abs(v) <= 1000 * rules.LARGEST)
# Six decimals, or six significant digits, leave an edge up to this share of the image astray.
_ROUNDING = 2e-6


def add_boxes(
    draft: "Draft",
    images: Ints,
    categories: Ints,
    boxes: Sequence[Any] | Floats,
    box_format: BoxFormat | Sequence[BoxFormat],
    lines: Sequence[int | None] | Ints,
    shift: Floats | None = None,
    **columns: Any,
) -> None:
    """Add a batch of boxes, with numbers as the file has them. Bad rows become errors.

    Rows whose image or category is -1 are dropped: the caller has reported them. `shift` is
    added to the corners once they are in order.
    """
    if not len(images):
        return
    valid = (images >= 0) & (categories >= 0)

    def reject(wrong: ArrayLike, message: Callable[[int], str]) -> None:
        for row in np.flatnonzero(np.asarray(wrong) & valid).tolist():
            line = None if lines[row] is None else int(lines[row])  # type: ignore[arg-type]
            draft.error(draft.images[images[row]].label_file, line, message(row), 1)
            valid[row] = False

    given = quadruples(boxes)
    wrong = ~FOUR_NUMBERS.holds(given).all(axis=1)
    reject(wrong, lambda row: values.complaint("the box", _plain(boxes[row]), FOUR_NUMBERS))
    xyxy = _in_pixels(draft, given, box_format, images)
    reject(np.isnan(xyxy).any(axis=1), lambda row: draft.images[images[row]].size_complaint())
    reject(~rules.COORDINATE.holds(xyxy).all(axis=1), lambda row: "the box is over 1e9 pixels away")
    for name, rule in (("score", rules.SCORE), ("area", rules.EXTENT)):
        if (raw := columns.get(name)) is not None:
            parsed = number_column(raw)
            absent = np.isnan(parsed)
            absent[absent] = [raw[row] in (None, "") for row in np.flatnonzero(absent).tolist()]
            parsed = np.abs(parsed) if name == "area" else parsed  # swapped corners negate it
            reject(
                ~absent & ~rule.holds(parsed),
                lambda row: values.complaint(name, raw[row], rule),  # noqa: B023
            )
            columns[name] = pa.array(parsed, mask=absent)

    swapped = np.flatnonzero((xyxy[:, :2] > xyxy[:, 2:]).any(axis=1) & valid).tolist()
    shown = draft.source.tree.shown
    places = ((shown(draft.images[images[r]].label_file), _plain(lines[r]), None) for r in swapped)
    draft.notes.add_many(SWAPPED, len(swapped), places)
    if swapped:
        xyxy = np.sort(xyxy.reshape(-1, 2, 2), axis=1).reshape(-1, 4)
    if shift is not None:
        xyxy = (xyxy + shift).round(DECIMALS)
    columns |= {"image_id": images, "category_id": categories, "line": lines}
    table = tables.build_table(tables.ANNOTATIONS, columns | dict(zip(tables.CORNERS, xyxy.T)))
    draft.damaged.update(images[~valid].tolist())
    draft.batches.append(table if valid.all() else table.filter(valid))


def _in_pixels(
    draft: "Draft", given: Floats, box_format: BoxFormat | Sequence[BoxFormat], images: Ints
) -> Floats:
    if not isinstance(box_format, BoxFormat):
        for each in set(box_format):
            rows = np.array([other is each for other in box_format])
            given[rows] = _in_pixels(draft, given[rows], each, images[rows])
        return given
    if not box_format.full_scale:
        return convert_boxes(given, box_format, BoxFormat.XYXY)
    sizes = draft.images.sizes_wh(images)
    xyxy = convert_boxes(given, box_format, BoxFormat.XYXY, sizes)
    far = np.tile(sizes, 2)
    inside = xyxy.clip(0, far)
    return np.where(np.abs(xyxy - inside) <= _ROUNDING * far, inside, xyxy)


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value
