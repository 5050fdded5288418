"""The repairs that need no judgement. Making them twice changes nothing more."""

from typing import Any

import numpy as np
import pyarrow as pa

from annot.arrays import Floats, Mask
from annot.checks.boxes import duplicate_boxes
from annot.checks.spec import CheckContext
from annot.converters.options import Data, ReadOptions
from annot.converters.reading.api import ensure_dataset
from annot.converters.writing.fit import MAX_OUTLINE_GAP
from annot.notes import Note, Notes
from annot.prepare.outcome import record_operation
from annot.prepare.remapping import rename_classes
from annot.prepare.similar_names import normalize_name
from annot.schema.box_formats import DECIMAL_ROUNDING, BoxFormat, box_areas, same_box
from annot.schema.classes import class_counts
from annot.schema.dataset import Dataset
from annot.schema.rules import MAX_COORDINATE, RING_LENGTH
from annot.schema.shapes import clip_ring, extent

JOINED = Note("fixed-class", "class", "joined to one that differs only in case or spacing")
CLIPPED = Note("fixed-bounds", "box", "clipped to the image")
EMPTY = Note("fixed-zero-area", "box", "with no area inside the image removed", drops_boxes=True)
UNLABELLED = Note(
    "fixed-last-box", "image", "left without a box marked as unlabelled, not as background"
)
REPEATED = Note("fixed-duplicate", "box", "that repeated another removed", drops_boxes=True)


def fix(dataset: Data, *, reading: ReadOptions = ReadOptions()) -> Dataset:
    """A repaired copy. Its `findings` list the repairs, after those that reading made."""
    dataset = ensure_dataset(dataset, reading)
    notes = Notes()
    dataset = _join_spellings(dataset, notes)

    had_boxes = np.diff(dataset.offsets) > 0
    dataset = _clip_to_images(dataset, notes)
    emptied = had_boxes & (np.diff(dataset.offsets) == 0)
    notes.add_images(UNLABELLED, dataset, emptied)
    dataset = dataset.with_images(labelled=dataset.labelled & ~emptied)

    repeated = np.zeros(len(dataset.annotations), bool)
    repeated[list(duplicate_boxes(CheckContext(dataset)))] = True
    notes.add_boxes(REPEATED, dataset, repeated)
    dataset = dataset.select_annotations(~repeated)

    unfixed = [each for each in dataset.findings if each.code not in ("zero-area", "out-of-bounds")]
    return record_operation(dataset.with_findings(unfixed), notes, "fix")


def _join_spellings(dataset: Dataset, notes: Notes) -> Dataset:
    """Classes that differ only in case or spacing all get the commonest spelling."""
    commonest: dict[str, str] = {}
    new_names = {}
    for index in np.argsort(-class_counts(dataset), kind="stable").tolist():
        name = dataset.class_names[index]
        spelling = commonest.setdefault(normalize_name(name), name)
        if spelling != name:
            new_names[name] = spelling
            notes.add(JOINED, detail=f"{name!r} -> {spelling!r}")
    return rename_classes(dataset, new_names)


def _clip_to_images(dataset: Dataset, notes: Notes) -> Dataset:
    """Boxes and their polygons cut to the image, without the boxes of which nothing is left."""
    xyxy = dataset.boxes(BoxFormat.XYXY)
    inside = np.fmin(xyxy.clip(min=0), np.tile(dataset.frames_wh, 2))
    empty = box_areas(inside) == 0
    # A rotated box would no longer be enclosed by its clipped corners.
    clipped = ~same_box(inside, xyxy, DECIMAL_ROUNDING) & ~empty & ~dataset.has("rotation")
    notes.add_boxes(CLIPPED, dataset, clipped)
    notes.add_boxes(EMPTY, dataset, empty)
    xyxy[clipped] = inside[clipped]

    columns = {}
    if (with_polygons := clipped & dataset.has("polygons")).any():
        columns["polygons"] = _clip_polygons(dataset, with_polygons, xyxy)
    areas = dataset.annotations["area"].to_numpy()
    areas = np.where(clipped, np.minimum(areas, box_areas(xyxy)), areas)
    columns["area"] = pa.array(areas, mask=np.isnan(areas))
    return dataset.with_corners(xyxy, **columns).select_annotations(~empty)


def _clip_polygons(dataset: Dataset, which: Mask, xyxy: Floats) -> list[Any]:
    """The new polygon column. A box in `xyxy` that fitted its polygon shrinks to what is left."""
    polygons: list[Any] = dataset.annotations["polygons"].to_pylist()
    fitted_polygon = dataset.polygon_gaps() <= MAX_OUTLINE_GAP
    sizes_wh = np.nan_to_num(dataset.frames_wh, nan=MAX_COORDINATE)
    for row in np.flatnonzero(which).tolist():
        size_wh = tuple(sizes_wh[row])
        rings = [clip_ring(np.reshape(ring, (-1, 2)), size_wh) for ring in polygons[row]]
        rings = [ring for ring in rings if RING_LENGTH.holds(len(ring))]
        if not rings:
            continue
        x1, y1, x2, y2 = extent(np.concatenate(rings))
        if x1 < x2 and y1 < y2:
            polygons[row] = rings
            if fitted_polygon[row]:
                xyxy[row] = x1, y1, x2, y2
    return polygons
