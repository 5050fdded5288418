"""Reading VOC XML, in the devkit layout or beside the images."""

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa

from annot.arrays import Floats, Ints
from annot.converters.parsing.xml_files import root_tag
from annot.converters.reading.box_batches import add_boxes
from annot.converters.reading.draft import Draft, add_unlabelled_images
from annot.converters.reading.source import Source
from annot.converters.voc.image_sets import assign_splits
from annot.converters.voc.parsing import Batch, Kind
from annot.converters.voc.pixels import OFFSETS
from annot.notes import Note
from annot.runtime.parallel import batched, in_processes
from annot.runtime.progress import track
from annot.schema.box_formats import BoxFormat
from annot.schema.tables import ANNOTATIONS

_FILES = 500
_OFFSET_NOTES = {
    "devkit": "read as 1-based, so xmin and ymin move by -1; --voc-pixels plain keeps the numbers",
    "shifted": "read as Roboflow's, so all corners move by -1; --voc-pixels plain keeps the numbers",
}


def detect(source: Source) -> str | None:
    tree = source.tree
    return next((f for f in tree.sample(".xml") if root_tag(tree.path(f)) == "annotation"), None)


def read(draft: Draft) -> None:
    tree, conventions = draft.source.tree, Counter[str]()
    groups = list(batched(draft.label_files(".xml"), _FILES))
    tasks = [(list(map(tree.path, files)), draft.options.voc_pixels) for files in groups]
    for batch, files in zip(in_processes(Batch, tasks), track(groups, "Reading VOC")):
        conventions.update(_add_batch(draft, files, batch))
    add_unlabelled_images(draft)
    assign_splits(draft)
    draft.convention = " and ".join(sorted(conventions)) + " pixels"
    for name, message in _OFFSET_NOTES.items():
        draft.notes.add(Note("voc-pixels", "file", message, "info"), count=conventions[name])


def _add_batch(draft: Draft, files: list[str], batch: Batch) -> list[str]:
    """Gives the convention of each file."""
    rows, conventions, counts = [], [], []
    for position, (file, document) in enumerate(zip(files, batch.documents)):
        with draft.record(file) as record:
            if isinstance(document, Exception):
                raise document
            if document is None:
                continue
            named, size, header, convention, count = document
            record.boxes = count + len(batch.faults.get(position, ()))
            rows.append(-1)
            conventions.append(convention)
            counts.append(count)
            split = draft.source.tree.split_of_folder(file)
            image = draft.images.add_for(
                file, named, declared_size=size, split=split, extras=header
            )
            rows[-1], image.boxes_seen = image.row, count
            for line, error in batch.faults.get(position, ()):
                with draft.box_record(image, line):
                    raise error
    if batch.kinds:
        offsets = np.array([OFFSETS[name] for name in conventions], dtype=np.float64)
        _add_objects(draft, batch, np.repeat(rows, counts), -offsets.T.repeat(counts, axis=1).T)
    return conventions


def _add_objects(draft: Draft, batch: Batch, images: Ints, shift: Floats) -> None:
    kinds = np.asarray(batch.kind_ids)
    shared = dict(zip(Kind._fields, zip(*batch.kinds)))
    classes = np.array(list(map(draft.class_id, shared.pop("name"))))[kinds]
    columns: dict[str, Any] = {
        name: pa.array(each, ANNOTATIONS.field(name).type).take(kinds)
        for name, each in shared.items()
    }
    for name, stated in (("score", batch.scores), ("polygons", batch.polygons)):
        if stated:
            columns[name] = list(map(stated.get, range(len(kinds))))
    corners = batch.corners
    boxes = list(batched(corners, 4)) if isinstance(corners, list) else np.reshape(corners, (-1, 4))
    add_boxes(
        draft,
        images,
        classes,
        boxes,
        BoxFormat.XYXY,
        np.asarray(batch.lines),
        shift=shift,
        **columns,
    )
