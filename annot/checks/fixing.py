"""The repairs that need no judgement. Making them twice changes nothing more."""

import numpy as np
import pyarrow as pa

from annot.checks.boxes import duplicate
from annot.checks.classes import plain_name
from annot.checks.spec import Subject
from annot.prepare.outcome import recorded
from annot.prepare.remapping import renamed
from annot.schema.box_formats import EDGE_NOISE, BoxFormat, box_areas
from annot.schema.classes import class_counts
from annot.schema.dataset import Dataset
from annot.schema.notes import Note, Notes

JOINED = Note("fixed-class", "class", "joined to one that differs only in case or spacing")
CLIPPED = Note("fixed-bounds", "box", "clipped to the image")
EMPTY = Note("fixed-zero-area", "box", "with no area inside the image removed", drops_boxes=True)
REPEATED = Note("fixed-duplicate", "box", "that repeated another removed", drops_boxes=True)


def fix(dataset: Dataset) -> Dataset:
    """A repaired copy. Its `findings` list the repairs, after those that reading made."""
    notes, usual = Notes(), dict[str, str]()
    for index in np.argsort(-class_counts(dataset), kind="stable").tolist():
        name = dataset.class_names[index]
        if (kept := usual.setdefault(plain_name(name), name)) != name:
            notes.add(JOINED, detail=f"{name!r} -> {kept!r}")
    dataset = renamed(dataset, {name: usual[plain_name(name)] for name in dataset.class_names})

    xyxy = dataset.boxes(BoxFormat.XYXY)
    inside = np.fmin(xyxy.clip(min=0), np.tile(dataset.frames_wh, 2))
    empty = box_areas(inside) == 0
    # A rotated box would no longer be enclosed by its clipped corners.
    clipped = (
        (np.abs(inside - xyxy) > EDGE_NOISE).any(axis=1)
        & ~empty
        & np.asarray(dataset.annotations["rotation"].is_null())
    )
    notes.add_boxes(CLIPPED, dataset, clipped)
    notes.add_boxes(EMPTY, dataset, empty)
    areas = dataset.annotations["area"].to_numpy()
    areas = np.where(clipped, np.minimum(areas, box_areas(inside)), areas)
    dataset = dataset.with_boxes(np.where(clipped[:, None], inside, xyxy), BoxFormat.XYXY)
    dataset = dataset.with_annotations(
        area=pa.array(areas, mask=np.isnan(areas))
    ).select_annotations(~empty)

    repeated = np.isin(
        np.arange(len(dataset.annotations)),
        [case.box or 0 for case in duplicate.find(Subject(dataset))],
    )
    notes.add_boxes(REPEATED, dataset, repeated)
    current = [each for each in dataset.findings if each.code not in ("zero-area", "out-of-bounds")]
    return recorded(dataset.select_annotations(~repeated).with_findings(current), notes, "fix")
