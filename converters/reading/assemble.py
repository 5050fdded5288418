"""From a filled draft to a validated dataset and its findings."""

import os
from collections import Counter
from dataclasses import replace
from operator import attrgetter

import numpy as np
import pyarrow as pa

from annot.arrays import Ints
from annot.converters.joining.reference import fitted
from annot.converters.parsing.text_files import head
from annot.converters.reading.class_lists import (
    ClassList,
    given_classes,
    nearest_class_list,
    read_class_list,
)
from annot.converters.reading.draft import Draft
from annot.converters.reading.image_records import ImageRecord
from annot.converters.reading.repeats import merge_repeats
from annot.converters.reading.sideways import settle_sideways
from annot.files.names import folders_above_layout
from annot.findings import MISSING_IMAGE
from annot.notes import Note
from annot.schema import extras, tables
from annot.schema.authors import AUTHOR
from annot.schema.box_formats import BoxFormat, box_areas, reaches_outside
from annot.schema.dataset import Dataset
from annot.schema.manifest import Manifest, Origin
from annot.schema.row_tables import category_table
from annot.schema.rows import Category

MISSING = Note(MISSING_IMAGE, "image file", "not found; --image-dir says where the images are")
REMOTE = Note("remote-image", "image", "given as a URL and not fetched; --download fetches them")
UNLABELLED = Note(
    "unlabelled-image", "image", "without labels read as unlabelled, not as empty", "info"
)
UNLISTED_IMAGE = Note(
    "unlisted-image", "image", "that no label file names left out", drops_images=True
)
UNLISTED_CLASS = Note("class-not-listed", "class", "missing from the class list added at its end")
EMPTY_FILE = Note("file-not-read", "empty JSONL file", "passed over")
PLACEHOLDER = Note(
    "class-placeholder", "unused placeholder", "in the class list left out of the classes", "info"
)
ZERO_AREA = Note("zero-area", "box", "with zero area kept")
OUTSIDE = Note("out-of-bounds", "box", "reaching outside the image kept")


def assemble(draft: Draft) -> Dataset:
    dataset = draft.loaded or _build(draft)
    if draft.source.reference is not None:
        dataset = fitted(dataset, draft.source.reference, draft.options)
    notes = draft.notes
    xyxy = dataset.boxes(BoxFormat.XYXY)
    notes.add_boxes(ZERO_AREA, dataset, box_areas(xyxy) == 0)
    # A model's boxes often do, and are scored as they are.
    predicted = dataset.has("score") & (draft.source.reference is not None)
    notes.add_boxes(OUTSIDE, dataset, reaches_outside(xyxy, dataset.frames_wh) & ~predicted)
    absent, remote = (np.asarray(dataset.images[name].is_null()) for name in ("file", "url"))
    if draft.source.reference is None:  # else it is the reference that has the images
        notes.add_images(
            MISSING, dataset, absent & remote & ~np.isin(np.arange(len(dataset)), draft.moved_away)
        )
        notes.add_images(REMOTE, dataset, absent & ~remote)
    notes.add_images(UNLABELLED, dataset, ~dataset.labelled)
    for file in draft.source.tree.with_suffix(".jsonl"):
        draft.note(EMPTY_FILE, file, count=int(not head(draft.source.tree.path(file)).strip()))
    if draft.options.image_dir is None and len(draft.images) and not absent.all():
        strays = draft.images.unclaimed()
        folders = {os.path.dirname(image.file) for image in draft.images if strays and image.file}
        for stray in strays:
            draft.note(
                UNLISTED_IMAGE, stray.relative, count=int(os.path.dirname(stray.path) in folders)
            )
    errors = sorted(draft.errors, key=lambda error: (error.file or "", error.line or 0))
    return dataset.with_findings([*errors, *draft.findings, *dataset.findings, *notes.findings()])


def _build(draft: Draft) -> Dataset:
    draft.flush()
    boxes = pa.concat_tables(draft.batches or [tables.ANNOTATIONS.empty_table()])
    draft.batches.clear()
    for name in boxes.column_names:  # one at a time, each freeing its pieces
        boxes = tables.with_columns(boxes, **{name: boxes[name]})
    counts = np.bincount(boxes["image_id"].to_numpy(), minlength=len(draft.images))
    for row in np.flatnonzero(counts == 0).tolist():
        # With all its boxes skipped, an image would pass for background.
        if draft.images[row].boxes_seen > 0 or row in draft.damaged:
            draft.images[row].labelled = False
    images, boxes = merge_repeats(draft, boxes)
    _tell_apart(images, draft.source.tree.own_splits)
    categories, order = _categories(draft, boxes["category_id"].to_numpy())
    boxes = tables.with_columns(boxes, category_id=order[boxes["category_id"].to_numpy()])
    tree, format = draft.source.tree, draft.format
    origin = Origin(tree.name, format.name, str(draft.box_format), draft.convention)
    manifest = Manifest((origin,), (), {format.family: draft.extras} if draft.extras else {})
    scored = boxes["score"].null_count < len(boxes)
    dataset = Dataset(
        _image_table(draft, images, scored),
        boxes,
        category_table(categories),
        manifest,
        format=format.name,
    )
    return settle_sideways(draft, images, dataset)


def _tell_apart(images: list[ImageRecord], splits: frozenset[str]) -> None:
    """`day/images/a.jpg` and `night/images/a.jpg` need the folders above their layout."""
    if len({image.path for image in images}) == len(images):
        return
    uses = Counter((image.split, image.path) for image in images)
    for image in images:
        if uses[image.split, image.path] > 1 and (
            above := folders_above_layout(image.found_as, splits)
        ):
            image.path = f"{above}/{image.path}"


def _image_table(draft: Draft, images: list[ImageRecord], scored: bool) -> pa.Table:
    plain = ("path", "split", "labelled", "file", "url", "source_id")
    columns = {name: list(map(attrgetter(name), images)) for name in plain}
    columns["width"] = [image.size and image.size[0] for image in images]
    columns["height"] = [image.size and image.size[1] for image in images]
    columns["source_format"] = [draft.format.name] * len(images)
    columns["label_file"] = [draft.source.tree.shown(image.label_file) for image in images]
    columns["extras"] = [_packed_extras(draft, image, scored) for image in images]
    return tables.build_table(tables.IMAGES, columns)


def _packed_extras(draft: Draft, image: ImageRecord, scored: bool) -> str | None:
    """Without scores, boxes are taken for a person's anyway."""
    if image.author == "model" or (image.author == "person" and scored):
        own = {draft.format.family: image.extras} if image.extras else {}
        return extras.pack(own | {extras.OWN: {AUTHOR: image.author}})
    return draft.pack(image.extras)


def _categories(draft: Draft, used_ids: Ints) -> tuple[list[Category], Ints]:
    """The classes in order, and the new index of each of the draft's."""
    used = set(np.flatnonzero(np.bincount(used_ids)).tolist())
    found = sorted(name for name, index in draft.classes.items() if index in used)
    listed = [] if draft.indexed else _listed_names(draft, found)
    for name in found if listed else ():
        if name not in listed:
            draft.notes.add(UNLISTED_CLASS, detail=name)
    names = list(dict.fromkeys([*listed, *draft.declared, *found]))
    position = {name: index for index, name in enumerate(names)}
    order = np.array([position.get(name, -1) for name in draft.classes], dtype=np.int64)
    categories = [draft.declared.get(name) or Category(name) for name in names]
    if listed:  # the user's order is the numbering that they want
        categories = [replace(category, source_id=None) for category in categories]
    return categories, order


def _listed_names(draft: Draft, used: list[str]) -> list[str]:
    """The order that a class list gives to labels that are names."""
    tree, listed, all_are_meant = draft.source.tree, ClassList(()), False
    if draft.options.classes is not None:
        listed = given_classes(draft.options.classes)
        all_are_meant = listed.names[:1] != ["__ignore__"]  # which opens LabelMe's list
    elif not draft.declared and (file := nearest_class_list(tree, "")):
        with draft.record(file):
            listed, all_are_meant = read_class_list(tree.path(file)), bool(tree.marker)
    if all_are_meant:
        return listed.names
    unused = listed.placeholders.intersection(listed.names).difference(used)
    for name in sorted(unused):
        draft.notes.add(PLACEHOLDER, detail=name)
    return [name for name in listed.names if name not in unused]
