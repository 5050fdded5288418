"""Merging datasets: classes by name, and each image once."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from annot.arrays import Ints
from annot.converters.options import Data, ReadOptions
from annot.errors import UsageError
from annot.matching import MATCH_IOU
from annot.notes import Note, Notes
from annot.prepare.accepting import keep_accepted
from annot.prepare.inputs import PerInput, read_inputs
from annot.prepare.outcome import record_operation
from annot.prepare.same_images import first_occurrences
from annot.prepare.similar_names import similar_names
from annot.runtime.progress import track
from annot.schema.box_formats import PIXEL_ROUNDING, box_iou, same_box
from annot.schema.concatenation import concatenate
from annot.schema.dataset import Dataset
from annot.schema.manifest import Manifest
from annot.schema.rows import Annotation, Sample
from annot.schema.rules import SCORE
from annot.schema.splits import ordered_splits
from annot.schema.tables import FLAGS

SAME_IMAGE = Note(
    "images-joined",
    "image",
    "that an earlier dataset has too joined to it",
    "info",
    drops_images=True,
)
SAME_BOX = Note(
    "box-repeated",
    "box",
    "that two datasets give the same image kept once",
    "info",
    drops_boxes=True,
)
CONFLICT = Note(
    "labels-conflict", "place", "that two datasets label differently kept with both boxes"
)
TWO_SPLITS = Note(
    "image-in-two-splits", "image", "in two splits kept in the first of train, val, test"
)
UPDATED = Note("labels-updated", "image", "given the later dataset's labels", "info")
REPLACED = Note(
    "boxes-replaced",
    "earlier box",
    "that the later labels lack or change taken out",
    "info",
    drops_boxes=True,
)
SIMILAR = Note(
    "similar-classes", "class", "named nearly like another; `annot remap --rename` joins them"
)
UNSPLIT = Note(
    "images-without-split",
    "image",
    "without a split, which `annot train` trains on and `annot split` assigns",
    "info",
)

# What a box can have beside its corners, and a format can lack.
_OPTIONAL_FIELDS = (*FLAGS, "polygons", "rle", "keypoints", "rotation")


def merge(
    *data: Data,
    update: bool = False,
    accept_from: float | None = None,
    image_dir: PerInput = None,
    classes: PerInput = None,
    reading: ReadOptions = ReadOptions(),
) -> Dataset:
    """Merge datasets. An image that several have, by content, gets the union of their boxes.

    With `update` it gets the labels of the last one that has any for it, and keeps its name and
    split. A box that did not change keeps the fields that the later format could not hold.

    Beside labels, predictions are left out and their images are unlabelled. `accept_from` is the
    score from which they are taken as labels instead.

    `image_dir` and `classes` each take a list with a path or None for each dataset, or one path
    for the datasets that lack their own.
    """
    if not data:
        raise UsageError("Give the datasets to merge.")
    if accept_from is not None and not SCORE.holds(accept_from):
        raise UsageError(SCORE.complaint("accept_from", accept_from))
    datasets = read_inputs(data, reading, image_dir, classes)
    notes = Notes()
    merged = concatenate(keep_accepted(datasets, accept_from, notes))
    merged = _join_images(merged, first_occurrences(datasets, update), update, notes)
    for _, description in similar_names(merged):
        notes.add(SIMILAR, detail=description)
    if len(merged.splits) > 1:
        notes.add_images(UNSPLIT, merged, merged.in_split(None) & merged.labelled)
    merged = merged.with_manifest(_merge_manifests([dataset.manifest for dataset in datasets]))
    merged = merged.with_findings(finding for dataset in datasets for finding in dataset.findings)
    return record_operation(merged, notes, "merge", update=update, accept_from=accept_from)


def _join_images(dataset: Dataset, first_rows: Ints, update: bool, notes: Notes) -> Dataset:
    """Join each image to its first occurrence. Only the images involved are built as rows."""
    repeated = first_rows != np.arange(len(dataset))
    notes.add_images(SAME_IMAGE, dataset, repeated)
    if not repeated.any():
        return dataset
    involved = np.union1d(np.flatnonzero(repeated), first_rows[repeated])
    samples = dict(zip(involved.tolist(), dataset.select_images(involved)))
    combine = _update_labels if update else _unite_labels
    for row in track(np.flatnonzero(repeated).tolist(), "Merging"):
        first = int(first_rows[row])
        samples[first] = combine(samples[first], samples.pop(row), notes)

    # The joined images are appended, and then selected in the place of their first occurrences.
    rows = np.arange(len(dataset))
    rows[list(samples)] = len(dataset) + np.arange(len(samples))
    joined = Dataset.from_samples(samples.values(), dataset.classes)
    return concatenate([dataset, joined]).select_images(rows[~repeated])


def _merge_manifests(manifests: Sequence[Manifest]) -> Manifest:
    """Where several have extras of one format, the first one's are kept."""
    return Manifest(
        tuple(source for each in manifests for source in each.sources),
        tuple(operation for each in manifests for operation in each.operations),
        {format: fields for each in reversed(manifests) for format, fields in each.extras.items()},
        inputs=tuple(path for each in manifests for path in each.inputs),
    )


def _find_same_box(box: Annotation, among: Sequence[Annotation]) -> Annotation | None:
    candidates = [each for each in among if each.label == box.label]
    if not candidates:
        return None
    same = same_box([each.box.xyxy for each in candidates], box.box.xyxy, PIXEL_ROUNDING)
    return candidates[same.argmax()] if same.any() else None


def _unite_labels(first: Sample, second: Sample, notes: Notes) -> Sample:
    kept, only_first = [], []
    for box in first.annotations:
        if match := _find_same_box(box, second.annotations):
            kept.append(_fill_missing_fields(box, match))
        else:
            kept.append(box)
            only_first.append(box)
    only_second = [box for box in second.annotations if not _find_same_box(box, first.annotations)]
    notes.add(SAME_BOX, count=len(second.annotations) - len(only_second))
    if only_first and only_second:
        old = np.array([each.box.xyxy for each in only_first])
        new = np.array([each.box.xyxy for each in only_second])
        conflicting = (box_iou(new[:, None], old) >= MATCH_IOU).any(axis=1)
        notes.add(CONFLICT, detail=first.path, count=int(conflicting.sum()))
    splits = ordered_splits([first.split, second.split])
    if len(splits) == 2 and None not in splits:
        notes.add(TWO_SPLITS, detail=first.path)
    labelled = first.labelled or second.labelled
    return replace(first, annotations=(*kept, *only_second), split=splits[0], labelled=labelled)


def _update_labels(first: Sample, second: Sample, notes: Notes) -> Sample:
    if not second.labelled:
        return first
    unmatched = list(first.annotations)
    boxes = []
    for box in second.annotations:
        if match := _find_same_box(box, unmatched):
            unmatched.remove(match)
            boxes.append(replace(_fill_missing_fields(match, box), score=box.score))
        else:
            boxes.append(replace(box, source_id=None))
    notes.add(SAME_BOX, count=len(first.annotations) - len(unmatched))

    # Few formats hold crowd regions, so labels without any do not mean that they were removed.
    crowds = []
    if not any(box.crowd for box in second.annotations):
        crowds = [box for box in unmatched if box.crowd]
    notes.add(REPLACED, detail=first.path, count=len(unmatched) - len(crowds))
    notes.add(UPDATED, detail=first.path)
    split = first.split
    if split is None and not first.labelled:
        split = second.split
    return replace(first, annotations=(*boxes, *crowds), split=split, labelled=True)


def _fill_missing_fields(old: Annotation, new: Annotation) -> Annotation:
    """The old box, with any flag or shape that only the new one has."""
    missing = [name for name in _OPTIONAL_FIELDS if getattr(new, name) and not getattr(old, name)]
    return replace(old, **{name: getattr(new, name) for name in missing}) if missing else old
