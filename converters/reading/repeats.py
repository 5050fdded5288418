"""Settling the records that found one and the same image file."""

from collections import Counter

import numpy as np
import pyarrow as pa

from annot.converters.reading.draft import FinishedDraft
from annot.converters.reading.image_records import ImageRecord
from annot.files.urls import without_secrets
from annot.notes import Note
from annot.schema import tables
from annot.schema.splits import NO_SPLIT, ordered_splits

TWO_SPLITS = Note(
    "image-in-two-splits", "image", "listed in two splits kept in the first of train, val, test"
)
REPEATED = Note("image-repeated", "image", "listed twice read as one, with the boxes of both")
REPEATED_BOXES = Note(
    "box-repeated", "box", "of images listed twice read once", "info", drops_boxes=True
)


def merge_repeats(draft: FinishedDraft) -> tuple[list[ImageRecord], pa.Table]:
    """An image that is listed twice becomes one. Another image of that name loses the file."""
    uses = Counter([image.file for image in draft.images])
    sharing: dict[str, list[ImageRecord]] = {}
    for image in draft.images:
        if image.file is not None and uses[image.file] > 1:
            sharing.setdefault(image.file, []).append(image)
    if not sharing:
        return list(draft.images), draft.boxes
    merger = _Merger(draft, [image.row for group in sharing.values() for image in group])
    for group in sharing.values():
        owners = merger.owners_among(group)
        for image in group:
            if all(image is not owner for owner in owners):
                merger.take_file_from(image)
        rank = ordered_splits(image.split for image in owners)
        owners.sort(key=lambda image: rank.index(image.split))
        for image in owners[1:]:
            merger.merge(image, owners[0])
    return merger.result()


class _Merger:
    def __init__(self, draft: FinishedDraft, rows: list[int]) -> None:
        self._draft = draft
        self._boxes = boxes = draft.boxes
        self._merged_into = np.arange(len(draft.images))
        self._keep = np.ones(len(boxes), bool)
        # For each image that shares a file: the class and corners of its boxes, by their rows.
        self._boxes_of: dict[int, dict[int, tuple[float, ...]]] = {row: {} for row in rows}
        involved = np.flatnonzero(np.isin(boxes["image_id"].to_numpy(), rows))
        described = boxes.select(["image_id", "category_id", *tables.CORNERS]).take(involved)
        for row, box in zip(involved.tolist(), described.to_pylist()):
            image, *description = box.values()
            self._boxes_of[image][row] = tuple(description)

    def owners_among(self, group: list[ImageRecord]) -> list[ImageRecord]:
        """Those with the best priority, if they name one image, and any with the very same boxes."""
        priority = max(image.priority for image in group)
        best = [image for image in group if image.priority == priority]
        if len({(image.path, image.url and without_secrets(image.url)) for image in best}) > 1:
            return []
        boxes = set(self._boxes_of[best[0].row].values())
        return [
            image
            for image in group
            if image.priority == priority
            or (boxes and set(self._boxes_of[image.row].values()) == boxes)
        ]

    def take_file_from(self, image: ImageRecord) -> None:
        image.file = None
        image.size = image.declared_size
        image.sideways = 0
        if self._draft.box_format.full_scale:  # its boxes were scaled by the other image's size
            for row in self._boxes_of[image.row]:
                self._keep[row] = False
                image.labelled = False
                line = self._boxes["line"][row].as_py()
                self._draft.log.error(image.label_file, line, image.why_size_is_unknown(), boxes=1)

    def merge(self, image: ImageRecord, into: ImageRecord) -> None:
        self._merged_into[image.row] = into.row
        into.labelled |= image.labelled
        if image.author != into.author:
            into.author = None
        if image.split == into.split:
            self._draft.log.note(REPEATED, image.label_file, image.line, image.path)
        else:
            splits = f"{into.split or NO_SPLIT} and {image.split or NO_SPLIT}"
            self._draft.log.note(
                TWO_SPLITS, image.label_file, image.line, f"{image.path} in {splits}"
            )
        known = set(self._boxes_of[into.row].values())
        for row, box in self._boxes_of[image.row].items():
            if box in known:
                self._keep[row] = False
                self._draft.log.note(REPEATED_BOXES)
        self._boxes_of[into.row] |= self._boxes_of[image.row]

    def result(self) -> tuple[list[ImageRecord], pa.Table]:
        stays = self._merged_into == np.arange(len(self._merged_into))
        new_rows = (stays.cumsum() - 1)[self._merged_into]
        image_ids = new_rows[self._boxes["image_id"].to_numpy()]
        boxes = tables.with_columns(self._boxes, image_id=image_ids).filter(self._keep)
        return [image for image in self._draft.images if stays[image.row]], boxes
