"""Merging datasets: classes by name, and each image once."""

import hashlib
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace
from os.path import getsize

import numpy as np

from annot.converters.common.notes import Note, Notes
from annot.media.progress import track
from annot.prepare.outcome import recorded
from annot.schema.box_formats import box_iou
from annot.schema.dataset import Dataset
from annot.schema.errors import UsageError
from annot.schema.manifest import Manifest
from annot.schema.rows import Annotation, Category, Sample
from annot.schema.splits import ordered_splits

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
# Within this many pixels, two boxes are one that went through two formats.
_TOLERANCE = 0.51


def merge(*datasets: Dataset, update: bool = False) -> Dataset:
    """An image that several have, by content, gets the union of their boxes.

    With `update` it gets the labels of the last one that has any for it, and keeps its name and
    split. A box that did not change keeps the fields that the later format could not hold.
    """
    if not datasets:
        raise UsageError("Give the datasets to merge.")
    notes, merged = Notes(), list[Sample]()
    places: dict[Hashable, list[int]] = {}
    parts = [list(dataset) for dataset in datasets]
    sizes = Counter(size for part in parts for size in {getsize(s.file) for s in part if s.file})
    for part in parts:
        earlier = {key: list(rows) for key, rows in places.items()}
        for sample in track(part, "Merging"):
            key = _identity(sample, sizes)
            twins = (
                earlier.get(key)
                or (sample.file is None and update and earlier.get(sample.path))
                or []
            )
            named = [row for row in twins if merged[row].path == sample.path]
            if twins:
                row = (named or twins)[0]
                merged[row] = (_updated if update else _united)(merged[row], sample, notes)
            else:
                for each in {key, sample.path}:
                    places.setdefault(each, []).append(len(merged))
                merged.append(sample)
    classes: dict[str, Category] = {}
    for category in (each for dataset in datasets for each in dataset.classes):
        taken = category.source_id in {each.source_id for each in classes.values()}
        classes.setdefault(category.name, replace(category, source_id=None) if taken else category)
    manifests = [dataset.manifest for dataset in datasets]
    manifest = Manifest(
        tuple(source for each in manifests for source in each.sources),
        tuple(operation for each in manifests for operation in each.operations),
        {family: fields for each in reversed(manifests) for family, fields in each.extras.items()},
    )
    findings = [finding for dataset in datasets for finding in dataset.findings]
    result = replace(
        Dataset.from_samples(merged, list(classes.values())), format=datasets[0].format
    )
    return recorded(
        result.with_manifest(manifest).with_findings(findings), notes, "merge", update=update
    )


def _identity(sample: Sample, sizes: Counter[int]) -> Hashable:
    """The content where there is a file. Without one, a name alone does not make two images one."""
    if sample.file is None:
        return object()
    if sizes[getsize(sample.file)] == 1:
        return sample.file
    with open(sample.file, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _twin(box: Annotation, among: Sequence[Annotation]) -> Annotation | None:
    alike = (each for each in among if each.label == box.label)
    return next(
        (e for e in alike if np.abs(np.subtract(e.box.xyxy, box.box.xyxy)).max() <= _TOLERANCE),
        None,
    )


def _united(first: Sample, second: Sample, notes: Notes) -> Sample:
    added = [each for each in second.annotations if _twin(each, first.annotations) is None]
    own = [each for each in first.annotations if _twin(each, second.annotations) is None]
    notes.add(SAME_BOX, count=len(second.annotations) - len(added))
    corners = (np.reshape([each.box.xyxy for each in side], (-1, 4)) for side in (added, own))
    notes.add(CONFLICT, detail=first.path, count=int((box_iou(*corners) >= 0.5).any(axis=1).sum()))
    splits = ordered_splits([first.split, second.split])
    notes.add(TWO_SPLITS, detail=first.path, count=int(len(splits) == 2 and None not in splits))
    labelled = first.labelled or second.labelled
    return replace(
        first, annotations=(*first.annotations, *added), split=splits[0], labelled=labelled
    )


def _updated(first: Sample, second: Sample, notes: Notes) -> Sample:
    if not second.labelled:
        notes.add(SAME_BOX, count=len(second.annotations))
        return first
    left, objects = list(first.annotations), []
    for each in second.annotations:
        if twin := _twin(each, left):
            left.remove(twin)
        objects.append(_with_news(twin, each) if twin else replace(each, source_id=None))
    notes.add(SAME_BOX, count=len(first.annotations) - len(left))
    # Few formats hold crowd regions, so their absence is no verdict on them.
    crowds = (
        []
        if any(each.crowd for each in second.annotations)
        else [each for each in left if each.crowd]
    )
    notes.add(REPLACED, detail=first.path, count=len(left) - len(crowds))
    notes.add(UPDATED, detail=first.path)
    return replace(first, annotations=(*objects, *crowds), labelled=True)


def _with_news(old: Annotation, new: Annotation) -> Annotation:
    """The old box, with any flag or shape that only the new one has."""
    fields = (
        "crowd",
        "difficult",
        "truncated",
        "occluded",
        "polygons",
        "rle",
        "keypoints",
        "rotation",
    )
    return replace(
        old,
        **{
            name: getattr(new, name)
            for name in fields
            if getattr(new, name) and not getattr(old, name)
        },
    )
