"""The repairs that need no judgement. Making them twice changes nothing more."""

import numpy as np
import pyarrow as pa

from annot.checks.boxes import duplicate
from annot.checks.spec import Subject
from annot.converters.options import Data, ReadOptions
from annot.converters.reading.api import read_with
from annot.converters.writing.fit import NEAR
from annot.notes import Note, Notes
from annot.prepare.outcome import recorded
from annot.prepare.remapping import renamed
from annot.prepare.similar_names import plain_name
from annot.schema.box_formats import DECIMAL_ROUNDING, BoxFormat, box_areas, same_box
from annot.schema.classes import class_counts
from annot.schema.dataset import Dataset
from annot.schema.rules import LARGEST
from annot.schema.shapes import clipped_ring, extent

JOINED = Note("fixed-class", "class", "joined to one that differs only in case or spacing")
CLIPPED = Note("fixed-bounds", "box", "clipped to the image")
EMPTY = Note("fixed-zero-area", "box", "with no area inside the image removed", drops_boxes=True)
UNLABELLED = Note(
    "fixed-last-box", "image", "left without a box marked as unlabelled, not as background"
)
REPEATED = Note("fixed-duplicate", "box", "that repeated another removed", drops_boxes=True)


def fix(dataset: Data, *, reading: ReadOptions = ReadOptions()) -> Dataset:
    """A repaired copy. Its `findings` list the repairs, after those that reading made."""
    dataset = read_with(dataset, reading)
    notes, usual = Notes(), dict[str, str]()
    for index in np.argsort(-class_counts(dataset), kind="stable").tolist():
        name = dataset.class_names[index]
        if (kept := usual.setdefault(plain_name(name), name)) != name:
            notes.add(JOINED, detail=f"{name!r} -> {kept!r}")
    dataset = renamed(dataset, {name: usual[plain_name(name)] for name in dataset.class_names})

    had_boxes = np.diff(dataset.offsets) > 0
    dataset = _clipped(dataset, notes)
    emptied = had_boxes & (np.diff(dataset.offsets) == 0)
    notes.add_images(UNLABELLED, dataset, emptied)
    dataset = dataset.with_images(labelled=dataset.labelled & ~emptied)

    repeated = np.isin(
        np.arange(len(dataset.annotations)),
        [case.box or 0 for case in duplicate.find(Subject(dataset))],
    )
    notes.add_boxes(REPEATED, dataset, repeated)
    current = [each for each in dataset.findings if each.code not in ("zero-area", "out-of-bounds")]
    return recorded(dataset.select_annotations(~repeated).with_findings(current), notes, "fix")


def _clipped(dataset: Dataset, notes: Notes) -> Dataset:
    """Boxes and their polygons cut to the image, without the boxes of which nothing is left."""
    xyxy, frames = dataset.boxes(BoxFormat.XYXY), dataset.frames_wh
    inside = np.fmin(xyxy.clip(min=0), np.tile(frames, 2))
    empty = box_areas(inside) == 0
    # A rotated box would no longer be enclosed by its clipped corners.
    clipped = ~same_box(inside, xyxy, DECIMAL_ROUNDING) & ~empty & ~dataset.has("rotation")
    notes.add_boxes(CLIPPED, dataset, clipped)
    notes.add_boxes(EMPTY, dataset, empty)

    columns = {}
    if outlined := np.flatnonzero(clipped & dataset.has("polygons")).tolist():
        polygons = columns["polygons"] = dataset.annotations["polygons"].to_pylist()
        spanning = dataset.polygon_gaps() <= NEAR
        for row in outlined:
            size_wh = tuple(np.nan_to_num(frames[row], nan=LARGEST))
            cut = (clipped_ring(np.reshape(ring, (-1, 2)), size_wh) for ring in polygons[row])
            rings = [ring for ring in cut if len(ring) >= 6]
            spanned = extent(np.concatenate(rings)) if rings else (0, 0, 0, 0)
            if box_areas(np.array([spanned]))[0]:
                polygons[row] = rings
                if spanning[row]:  # what is left of the object can be smaller than that of its box
                    inside[row] = spanned
    areas = dataset.annotations["area"].to_numpy()
    areas = np.where(clipped, np.minimum(areas, box_areas(inside)), areas)
    columns["area"] = pa.array(areas, mask=np.isnan(areas))
    xyxy[clipped] = inside[clipped]
    return dataset.with_corners(xyxy, **columns).select_annotations(~empty)
