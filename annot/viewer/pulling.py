"""Bringing a review back from FiftyOne: edits, `remove` tags and `accept` tags."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from annot.converters.native.images import SINCE_STORING
from annot.converters.native.losses import restored_losses
from annot.converters.options import ReadOptions
from annot.converters.reading.api import read
from annot.errors import DataError, SchemaError
from annot.findings import Finding, listed
from annot.logs import log_findings, unlogged
from annot.notes import Note, Notes, loss
from annot.schema.box_formats import FLOAT_NOISE, BoxFormat, same_box
from annot.schema.dataset import Dataset
from annot.schema.rows import Annotation, Box, Sample
from annot.viewer.database import connect
from annot.viewer.documents import (
    FIXES,
    FLAG_FIELDS,
    KEYPOINTS,
    OUTLINES,
    PREDICTIONS,
    TRUTH,
    UNSURE,
    Document,
    list_path,
)
from annot.viewer.loading import loaded_rows, original_folder
from annot.viewer.shape_edits import drawn_outline, with_keypoints, with_outline

_BOXES_REMOVED = Note("boxes-removed", "box", "removed in the review", "info", drops_boxes=True)
_IMAGES_REMOVED = Note(
    "images-removed", "image", "deleted in the review", "info", drops_images=True
)
_STRANGERS = loss("samples-left-out", "sample", "that annot did not load left out")
_OUTLINE_LOST = loss(
    "outline-dropped", "box", "edited in the review lost the mask, polygon or rotation that it had"
)
_NO_ACCOUNT = Finding(
    "losses-unknown",
    "warning",
    "This review was loaded by annot 0.1.0, which did not note skipped records or the images that a "
    "run left out; `annot diff DATA OUT` shows whether any are missing",
)


@dataclass(frozen=True)
class Review:
    """The dataset as reviewed. Each change has `image`, `action`, and the box `before` and `after`."""

    dataset: Dataset
    changes: list[dict[str, Any]]


def pull(
    name: str, *, image_dir: str | os.PathLike[str] | None = None, skip_invalid: bool = False
) -> Review:
    """The whole dataset that `view` loaded under this name, with what was done to it in the App.

    `image_dir` says where the images are, if they have been moved since.
    """
    connect()
    import fiftyone as fo

    if not fo.dataset_exists(name) or "annot" not in fo.load_dataset(name).info:
        ours = [each for each in fo.list_datasets() if "annot" in fo.load_dataset(each).info]
        raise DataError(
            f"annot has loaded no FiftyOne dataset {name!r}. It has: {listed(ours, 20) or 'none'}."
        )
    reviewed = fo.load_dataset(name)
    folder = original_folder(reviewed.info["annot"])
    reading = ReadOptions(
        image_dir=Path(image_dir) if image_dir else None, skip_invalid=skip_invalid
    )
    with unlogged():
        original = read(folder, "annot", reading=reading)
    samples, changes, notes = list(original), list[dict[str, Any]](), Notes()
    fields = [
        field
        for field in (TRUTH, OUTLINES, KEYPOINTS, FIXES, PREDICTIONS, UNSURE)
        if reviewed.has_field(field)
    ]
    rows, *columns = reviewed.values(["image_row", *map(list_path, fields)], _raw=True)
    for row, *boxes in zip(rows, *columns):
        if row is not None:
            try:
                editor = _Editor(samples[row], int(original.offsets[row]), changes, notes)
                samples[row] = editor.apply(dict(zip(fields, boxes)))
            except SchemaError as error:
                raise DataError(f"A box of {samples[row].path} cannot be taken: {error}") from None
    notes.add(_STRANGERS, count=rows.count(None))
    deleted = loaded_rows(reviewed) - set(rows)
    changes += [
        {"image": samples[row].path, "action": "image removed", "before": None, "after": None}
        for row in sorted(deleted)
    ]
    for row in sorted(deleted):
        notes.add(_IMAGES_REMOVED, detail=samples[row].path)
        notes.add(_BOXES_REMOVED, detail=samples[row].path, count=len(samples[row].annotations))
    samples = [sample for row, sample in enumerate(samples) if row not in deleted]
    added = sorted(
        {each.label for sample in samples for each in sample.annotations}
        - set(original.class_names)
    )
    dataset = Dataset.from_samples(samples, [*original.classes, *added])
    earlier = (
        restored_losses(reviewed.info["losses"]) if "losses" in reviewed.info else [_NO_ACCOUNT]
    )
    since = [each for each in original.findings if each.code in SINCE_STORING]
    findings = (*earlier, *since, *notes.findings())
    log_findings(findings)
    dataset = replace(dataset, format=reviewed.info["format"], findings=findings)
    return Review(
        dataset.with_manifest(original.manifest.after("pull", name=name, changes=len(changes))),
        changes,
    )


class _Editor:
    """One image's boxes, by their rows in the original, as the review changes them."""

    def __init__(
        self, sample: Sample, first_row: int, changes: list[dict[str, Any]], notes: Notes
    ) -> None:
        self._sample, self._changes, self._notes = sample, changes, notes
        self._before = dict(enumerate(sample.annotations, first_row))
        self._after: dict[int, Annotation] = {}
        self._added: list[Annotation] = []
        self._size = sample.width or 0, sample.height or 0

    def apply(self, fields: dict[str, list[Document] | None]) -> Sample:
        for box in fields.pop(TRUTH) or ():
            if not _tagged(box, "remove"):
                # A box that was duplicated in the App has its model's row, and is new all the same.
                self._take(
                    box, None if box.get("row") in self._after else box.get("row"), flags=True
                )
        for field in (OUTLINES, KEYPOINTS):
            if field in fields:
                self._take_shapes(
                    field, [each for each in fields.pop(field) or () if not _tagged(each, "remove")]
                )
        for box in (
            each for boxes in fields.values() for each in boxes or () if _tagged(each, "accept")
        ):
            if box.get("removes"):
                self._after.pop(box["replaces"], None)
            else:
                self._take(box, box.get("replaces"), flags=False)
        for row, before in self._before.items():
            self._record(before, self._after.get(row))
        for each in self._added:
            self._record(None, each)
        objects = (*(self._after[row] for row in self._before if row in self._after), *self._added)
        return replace(
            self._sample, annotations=objects, labelled=self._sample.labelled or bool(objects)
        )

    def _take_shapes(self, field: str, shapes: list[Document]) -> None:
        shown: dict[int, Document] = {}
        for each in shapes:
            if each.get("row") in self._before and each["row"] not in shown:
                shown[each["row"]] = each
            elif field == OUTLINES:
                self._added.append(drawn_outline(each, self._size))
            else:
                raise SchemaError("keypoints were drawn that belong to no box")
        edited = with_outline if field == OUTLINES else with_keypoints
        for row, now in self._after.items():
            self._after[row] = edited(self._before[row], now, shown.get(row), self._size)

    def _take(self, box: Document, row: int | None, *, flags: bool) -> None:
        place = Box.from_format(box["bounding_box"], BoxFormat.XYWH_NORMALIZED, self._size)
        raised: dict[str, Any] = {
            flag: bool(box.get(field)) for flag, field in FLAG_FIELDS.items() if flags
        }
        if row is None or row not in self._before:
            new = Annotation(box["label"], place, **raised)
            if new not in self._added:  # a prediction and the fix that was made of it
                self._added.append(new)
            return
        old = self._after.get(row, self._before[row])
        if not same_box(place.xyxy, old.box.xyxy, FLOAT_NOISE):
            # An outline that was drawn for the old box would be stale.
            old = replace(old, box=place, area=None, polygons=None, rle=None, rotation=None)
        self._after[row] = replace(old, label=box["label"], **raised)

    def _record(self, before: Annotation | None, after: Annotation | None) -> None:
        if before == after:
            return
        action = "added" if before is None else "removed"
        if after is None:
            self._notes.add(_BOXES_REMOVED, detail=self._sample.path)
        elif before:
            shapes = [
                (each.polygons, each.rle, each.rotation, each.keypoints) for each in (before, after)
            ]
            bared = any(shapes[0][:3]) and not any(shapes[1][:3])
            if (bared and before.box != after.box) or (before.rle and not after.rle):
                self._notes.add(_OUTLINE_LOST, detail=self._sample.path)
            done = {
                "relabelled": before.label != after.label,
                "moved" + ", without its outline" * bared: before.box != after.box,
                "reshaped": shapes[0] != shapes[1] and not (bared and before.box != after.box),
            }
            action = " and ".join(word for word, happened in done.items() if happened) or "flagged"
        boxes = {
            key: each and {"label": each.label, "xyxy": each.box.xyxy}
            for key, each in (("before", before), ("after", after))
        }
        self._changes.append({"image": self._sample.path, "action": action, **boxes})


def _tagged(box: Document, tag: str) -> bool:
    return any(each.strip().lower() == tag for each in box.get("tags") or ())
