"""From a filled draft to a validated dataset and its findings."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa

from annot.converters.common.class_lists import given_classes, nearest_class_list, read_class_list
from annot.converters.common.draft import Draft
from annot.converters.common.image_records import ImageRecord
from annot.converters.common.notes import Note
from annot.schema import tables
from annot.schema.box_formats import BoxFormat, Ints, box_areas
from annot.schema.dataset import Dataset
from annot.schema.manifest import Manifest, Source
from annot.schema.row_tables import category_table
from annot.schema.rows import Category
from annot.schema.splits import NO_SPLIT, ordered_splits

TWO_SPLITS = Note(
    "image-in-two-splits", "image", "listed in two splits kept in the first of train, val, test"
)
REPEATED = Note("image-repeated", "image", "listed twice read as one, with the boxes of both")
REPEATED_BOXES = Note(
    "box-repeated", "box", "of images listed twice read once", "info", drops_boxes=True
)
MISSING = Note("missing-image", "image file", "not found; --image-dir says where the images are")
REMOTE = Note("remote-image", "image", "given as a URL and not fetched; --download fetches them")
UNLABELLED = Note(
    "unlabelled-image", "image", "without labels read as unlabelled, not as empty", "info"
)
UNLISTED_CLASS = Note("class-not-listed", "class", "missing from the class list added at its end")
ZERO_AREA = Note("zero-area", "box", "with zero area kept")
OUTSIDE = Note("out-of-bounds", "box", "reaching outside the image kept")
# COCO's two decimals put x + w up to 0.01 past the edge.
_NOISE = 0.02


def assemble(draft: Draft) -> Dataset:
    dataset = draft.loaded or _build(draft)
    notes = draft.notes
    xyxy, sizes = dataset.boxes(BoxFormat.XYXY), dataset.sizes_wh[dataset.image_ids]
    notes.add_boxes(ZERO_AREA, dataset, box_areas(xyxy) == 0)
    outside = (xyxy[:, :2] < -_NOISE) | (xyxy[:, 2:] > sizes + _NOISE)
    notes.add_boxes(OUTSIDE, dataset, outside.any(axis=1))
    absent, remote = (np.asarray(dataset.images[name].is_null()) for name in ("file", "url"))
    notes.add_images(MISSING, dataset, absent & remote)
    notes.add_images(REMOTE, dataset, absent & ~remote)
    notes.add_images(UNLABELLED, dataset, ~np.asarray(dataset.images["labelled"]))
    errors = sorted(draft.errors, key=lambda error: (error.file or "", error.line or 0))
    return dataset.with_findings([*errors, *notes.findings()])


def _build(draft: Draft) -> Dataset:
    draft.flush()
    boxes = pa.concat_tables([tables.ANNOTATIONS.empty_table(), *draft.batches])
    draft.batches.clear()
    counts = np.bincount(boxes["image_id"].to_numpy(), minlength=len(draft.images))
    for image in draft.images:
        # With all its boxes skipped, an image would pass for background.
        if (image.boxes_seen > 0 or image.row in draft.damaged) and not counts[image.row]:
            image.labelled = False
    images, boxes = _merge_repeats(draft, boxes)
    categories, order = _categories(draft, boxes["category_id"].to_numpy())
    boxes = tables.with_columns(boxes, category_id=order[boxes["category_id"].to_numpy()])
    tree, format = draft.source.tree, draft.format
    origin = Source(tree.name, format.name, str(draft.box_format), draft.convention)
    manifest = Manifest((origin,), (), {format.family: draft.extras} if draft.extras else {})
    return Dataset(_image_table(draft, images), boxes, category_table(categories), manifest)


def _image_table(draft: Draft, images: list[ImageRecord]) -> pa.Table:
    plain = ("path", "split", "labelled", "file", "url", "source_id")
    columns = {name: [getattr(image, name) for image in images] for name in plain}
    columns["width"] = [image.size and image.size[0] for image in images]
    columns["height"] = [image.size and image.size[1] for image in images]
    columns["source_format"] = [None if draft.format.name == "images" else draft.format.name] * len(
        images
    )
    columns["label_file"] = [draft.source.tree.shown(image.label_file) for image in images]
    columns["extras"] = [draft.pack(image.extras) for image in images]
    return tables.build_table(tables.IMAGES, columns)


def _merge_repeats(draft: Draft, boxes: pa.Table) -> tuple[list[ImageRecord], pa.Table]:
    """Settle the records that found one and the same image file."""
    uses = Counter(image.file for image in draft.images)
    sharing: dict[str, list[ImageRecord]] = {}
    for image in draft.images:
        if image.file is not None and uses[image.file] > 1:
            sharing.setdefault(image.file, []).append(image)
    if not sharing:
        return draft.images.records, boxes

    owners = boxes["image_id"].to_numpy()
    involved = np.flatnonzero(np.isin(owners, [i.row for group in sharing.values() for i in group]))
    held: dict[int, list[tuple[int, tuple[float, ...]]]] = {}
    described = boxes.select(["category_id", *tables.CORNERS]).take(involved).to_pylist()
    for row, box in zip(involved.tolist(), described):
        held.setdefault(int(owners[row]), []).append((row, tuple(box.values())))

    target, keep = np.arange(len(draft.images)), np.ones(len(boxes), bool)
    for group in sharing.values():
        best = max(group, key=lambda image: image.claim)
        best_boxes = {box for _, box in held.get(best.row, [])}
        same = []
        for image in group:
            own_boxes = {box for _, box in held.get(image.row, [])}
            if image.claim == best.claim or (own_boxes and own_boxes == best_boxes):
                same.append(image)
            else:  # a namesake in another folder, whose own file is missing
                image.file, image.size = None, image.declared_size
                if draft.box_format.full_scale and image.size is None:
                    for row, _ in held.get(image.row, []):
                        keep[row], image.labelled = False, False
                        draft.error(
                            image.label_file, boxes["line"][row].as_py(), image.size_complaint(), 1
                        )
        rank = ordered_splits(image.split for image in same)
        first, *rest = sorted(same, key=lambda image: rank.index(image.split))
        seen = {box for _, box in held.get(first.row, [])}
        for image in rest:
            target[image.row], first.labelled = first.row, first.labelled or image.labelled
            detail = f"{image.path} in {first.split or NO_SPLIT} and {image.split or NO_SPLIT}"
            note = REPEATED if image.split == first.split else TWO_SPLITS
            draft.note(
                note, image.label_file, image.line, image.path if note is REPEATED else detail
            )
            for row, box in held.get(image.row, []):
                if box in seen:
                    keep[row] = False
                    draft.notes.add(REPEATED_BOXES)
            seen.update(box for _, box in held.get(image.row, []))
    stays = target == np.arange(len(target))
    boxes = tables.with_columns(boxes, image_id=(stays.cumsum() - 1)[target][owners]).filter(keep)
    return [image for image in draft.images if stays[image.row]], boxes


def _categories(draft: Draft, used_ids: Ints) -> tuple[list[Category], Ints]:
    """The classes in order, and the new index of each of the draft's."""
    listed: list[str] = []
    tree = draft.source.tree
    if draft.options.classes is not None:
        listed = given_classes(draft.options.classes)
    elif not draft.declared and (file := nearest_class_list(tree, "")):
        with draft.record(file):
            listed = read_class_list(tree.path(file))
    used = set(np.unique(used_ids).tolist())
    found = sorted(name for name, index in draft.classes.items() if index in used)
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
