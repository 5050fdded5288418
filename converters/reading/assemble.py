"""From a filled draft to a validated dataset and its findings."""

import os
from collections import Counter
from dataclasses import replace
from operator import attrgetter

import numpy as np
import pyarrow as pa

from annot.arrays import Ints
from annot.converters.joining.reference import adapt_to_truth
from annot.converters.parsing.text_files import read_head
from annot.converters.reading.class_lists import (
    LABELME_FIRST_LINE,
    ClassList,
    nearest_class_list,
    read_class_list,
    read_given_class_list,
)
from annot.converters.reading.draft import FinishedDraft
from annot.converters.reading.image_records import ImageRecord
from annot.converters.reading.log import RecordGuard
from annot.converters.reading.repeats import merge_repeats
from annot.converters.reading.sideways import settle_sideways
from annot.files.names import folders_above_layout
from annot.files.tree import FileTree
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


def assemble(draft: FinishedDraft) -> Dataset:
    dataset = _build_dataset(draft) if draft.stored is None else draft.stored
    if draft.source.reference is not None:
        dataset = adapt_to_truth(dataset, draft.source.reference, draft.source.options)
    _note_odd_boxes(draft, dataset)
    _note_missing_images(draft, dataset)
    draft.log.notes.add_images(UNLABELLED, dataset, ~dataset.labelled)
    _note_unused_files(draft, dataset)
    return dataset.with_findings(draft.log.findings(dataset.findings))


def _note_odd_boxes(draft: FinishedDraft, dataset: Dataset) -> None:
    xyxy = dataset.boxes(BoxFormat.XYXY)
    draft.log.notes.add_boxes(ZERO_AREA, dataset, box_areas(xyxy) == 0)
    outside = reaches_outside(xyxy, dataset.frames_wh)
    if draft.source.reference is not None:
        outside &= ~dataset.has("score")  # a model's boxes often do, and are scored as they are
    draft.log.notes.add_boxes(OUTSIDE, dataset, outside)


def _note_missing_images(draft: FinishedDraft, dataset: Dataset) -> None:
    if draft.source.reference is not None:  # then it is the reference that has the images
        return
    no_file = np.asarray(dataset.images["file"].is_null())
    has_url = np.asarray(dataset.images["url"].is_valid())
    reported = np.isin(np.arange(len(dataset)), draft.reported_missing)
    draft.log.notes.add_images(MISSING, dataset, no_file & ~has_url & ~reported)
    draft.log.notes.add_images(REMOTE, dataset, no_file & has_url)


def _note_unused_files(draft: FinishedDraft, dataset: Dataset) -> None:
    tree = draft.source.tree
    for file in tree.with_suffix(".jsonl"):
        if not read_head(tree.path(file)).strip():
            draft.log.note(EMPTY_FILE, file)
    has_files = dataset.images["file"].null_count < len(dataset)
    if draft.source.options.image_dir is not None or not len(draft.images) or not has_files:
        return
    if unclaimed := draft.images.unclaimed():
        folders = {os.path.dirname(image.file) for image in draft.images if image.file}
        for each in unclaimed:
            if os.path.dirname(each.path) in folders:
                draft.log.note(UNLISTED_IMAGE, each.relative)


def _build_dataset(draft: FinishedDraft) -> Dataset:
    counts = np.bincount(draft.boxes["image_id"].to_numpy(), minlength=len(draft.images))
    for row in np.flatnonzero(counts == 0).tolist():
        if draft.images[row].lost_boxes:  # it would pass for background
            draft.images[row].labelled = False
    images, boxes = merge_repeats(draft)
    _make_paths_distinct(images, draft.source.tree.known_split_folders)
    class_ids = boxes["category_id"].to_numpy()
    categories, indices = _order_classes(draft, class_ids)
    boxes = tables.with_columns(boxes, category_id=indices[class_ids])
    format = draft.format
    origin = Origin(draft.source.tree.name, format.name, str(draft.box_format), draft.convention)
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


def _make_paths_distinct(images: list[ImageRecord], splits: frozenset[str]) -> None:
    """`day/images/a.jpg` and `night/images/a.jpg` need the folders above their layout."""
    if len({image.path for image in images}) == len(images):
        return
    uses = Counter((image.split, image.path) for image in images)
    for image in images:
        if uses[image.split, image.path] == 1:
            continue
        if above := folders_above_layout(image.found_as, splits):
            image.path = f"{above}/{image.path}"


def _image_table(draft: FinishedDraft, images: list[ImageRecord], scored: bool) -> pa.Table:
    plain = ("path", "split", "labelled", "file", "url", "source_id")
    columns = {name: list(map(attrgetter(name), images)) for name in plain}
    columns["width"] = [image.size[0] if image.size else None for image in images]
    columns["height"] = [image.size[1] if image.size else None for image in images]
    columns["source_format"] = [draft.format.name] * len(images)
    columns["label_file"] = [draft.source.tree.display_path(image.label_file) for image in images]
    columns["extras"] = [_packed_extras(draft, image, scored) for image in images]
    return tables.build_table(tables.IMAGES, columns)


def _packed_extras(draft: FinishedDraft, image: ImageRecord, scored: bool) -> str | None:
    fields = {draft.format.family: image.extras} if image.extras else {}
    # Without scores, boxes are taken for a person's anyway.
    if image.author == "model" or (image.author == "person" and scored):
        fields[extras.OWN] = {AUTHOR: image.author}
    return extras.pack(fields) if fields else None


def _order_classes(draft: FinishedDraft, class_ids: Ints) -> tuple[list[Category], Ints]:
    """The classes in their final order, and the index there of each of the draft's ids."""
    classes = draft.classes
    draft_names = classes.names
    used = sorted(draft_names[index] for index in np.flatnonzero(np.bincount(class_ids)).tolist())
    listed = [] if classes.indexed else _listed_names(draft, used)
    names = list(dict.fromkeys([*listed, *classes.declared, *used]))
    categories = [classes.declared.get(name) or Category(name) for name in names]
    if listed:
        for name in sorted(set(used).difference(listed)):
            draft.log.note(UNLISTED_CLASS, detail=name)
        # The user's order is the numbering that they want.
        categories = [replace(category, source_id=None) for category in categories]
    position = {name: index for index, name in enumerate(names)}
    return categories, np.array([position.get(name, -1) for name in draft_names], dtype=np.int64)


def _label_map(tree: FileTree) -> str | None:
    files = [file for file in tree.with_suffix(".pbtxt") if "label" in file.lower()]
    return files[0] if len(files) == 1 else None


def _listed_names(draft: FinishedDraft, used: list[str]) -> list[str]:
    """The order that a class list gives to labels that are names."""
    tree = draft.source.tree
    class_list = ClassList(())
    keep_placeholders = False
    if draft.source.options.classes is not None:
        class_list = read_given_class_list(draft.source.options.classes)
        keep_placeholders = class_list.names[:1] != [LABELME_FIRST_LINE]
    elif not draft.classes.declared and (file := nearest_class_list(tree, "") or _label_map(tree)):
        with RecordGuard(draft.log, file):
            class_list = read_class_list(tree.path(file))
            keep_placeholders = bool(tree.marker)  # annot lists only real classes
    if keep_placeholders:
        return class_list.names
    unused = class_list.placeholders.intersection(class_list.names).difference(used)
    for name in sorted(unused):
        draft.log.note(PLACEHOLDER, detail=name)
    return [name for name in class_list.names if name not in unused]
