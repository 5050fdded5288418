"""Merging datasets: classes by name, and each image once."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from annot.converters.options import Data, ReadOptions
from annot.converters.reading.api import read_with
from annot.errors import UsageError
from annot.matching import MATCH_IOU
from annot.notes import Note, Notes
from annot.prepare.accepting import as_labels
from annot.prepare.outcome import recorded
from annot.prepare.same_images import homes
from annot.prepare.similar_names import similar_names
from annot.runtime.progress import track
from annot.schema.box_formats import PIXEL_ROUNDING, box_iou, same_box
from annot.schema.concatenation import concatenated
from annot.schema.dataset import Dataset
from annot.schema.manifest import Manifest
from annot.schema.rows import Annotation, Sample
from annot.schema.rules import SCORE
from annot.schema.splits import ordered_splits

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
    "without a split, which `annot train` trains on and `annot split` deals",
    "info",
)


def merge(
    *data: Data,
    update: bool = False,
    accept_from: float | None = None,
    reading: ReadOptions = ReadOptions(),
) -> Dataset:
    """An image that several have, by content, gets the union of their boxes.

    With `update` it gets the labels of the last one that has any for it, and keeps its name and
    split. A box that did not change keeps the fields that the later format could not hold.

    Beside labels, predictions are left out and their images are unlabelled. `accept_from` is the
    score from which they are taken as labels instead.
    """
    if not data:
        raise UsageError("Give the datasets to merge.")
    if accept_from is not None and not SCORE.holds(accept_from):
        raise UsageError(SCORE.complaint("accept_from", accept_from))
    datasets, notes = [read_with(each, reading) for each in data], Notes()
    whole, targets = concatenated(as_labels(datasets, accept_from, notes)), homes(datasets, update)
    stays = targets == np.arange(len(whole))
    notes.add_images(SAME_IMAGE, whole, ~stays)
    involved = np.union1d(np.flatnonzero(~stays), targets[~stays])
    merged = dict(zip(involved.tolist(), whole.select_images(involved)))
    for row in track(np.flatnonzero(~stays).tolist(), "Merging"):
        home = int(targets[row])
        merged[home] = (_updated if update else _united)(merged[home], merged.pop(row), notes)
    if merged:
        rows = np.arange(len(whole))
        rows[list(merged)] = len(whole) + np.arange(len(merged))
        whole = concatenated([whole, Dataset.from_samples(merged.values(), whole.classes)])
        whole = whole.select_images(rows[stays])
    for _, both in similar_names(whole):
        notes.add(SIMILAR, detail=both)
    if len(whole.splits) > 1:
        notes.add_images(UNSPLIT, whole, whole.in_split(None) & whole.labelled)
    manifests = [dataset.manifest for dataset in datasets]
    manifest = Manifest(
        tuple(source for each in manifests for source in each.sources),
        tuple(operation for each in manifests for operation in each.operations),
        {family: fields for each in reversed(manifests) for family, fields in each.extras.items()},
        inputs=tuple(path for each in manifests for path in each.inputs),
    )
    findings = [finding for dataset in datasets for finding in dataset.findings]
    whole = whole.with_manifest(manifest).with_findings(findings)
    return recorded(whole, notes, "merge", update=update, accept_from=accept_from)


def _twin(box: Annotation, among: Sequence[Annotation]) -> Annotation | None:
    candidates = [each for each in among if each.label == box.label]
    if not candidates:
        return None
    same = same_box([each.box.xyxy for each in candidates], box.box.xyxy, PIXEL_ROUNDING)
    return candidates[same.argmax()] if same.any() else None


def _united(first: Sample, second: Sample, notes: Notes) -> Sample:
    added = [each for each in second.annotations if _twin(each, first.annotations) is None]
    twins = [(each, _twin(each, second.annotations)) for each in first.annotations]
    own = [each for each, twin in twins if twin is None]
    kept = [_with_news(each, twin) if twin else each for each, twin in twins]
    notes.add(SAME_BOX, count=len(second.annotations) - len(added))
    if added and own:
        new, old = (np.array([each.box.xyxy for each in side]) for side in (added, own))
        disputed = (box_iou(new[:, None], old) >= MATCH_IOU).any(axis=1)
        notes.add(CONFLICT, detail=first.path, count=int(disputed.sum()))
    splits = ordered_splits([first.split, second.split])
    notes.add(TWO_SPLITS, detail=first.path, count=int(len(splits) == 2 and None not in splits))
    labelled = first.labelled or second.labelled
    return replace(first, annotations=(*kept, *added), split=splits[0], labelled=labelled)


def _updated(first: Sample, second: Sample, notes: Notes) -> Sample:
    if not second.labelled:
        return first
    left, objects = list(first.annotations), []
    for each in second.annotations:
        if twin := _twin(each, left):
            left.remove(twin)
            objects.append(replace(_with_news(twin, each), score=each.score))
        else:
            objects.append(replace(each, source_id=None))
    notes.add(SAME_BOX, count=len(first.annotations) - len(left))
    # Few formats hold crowd regions, so their absence is no verdict on them.
    crowds = (
        []
        if any(each.crowd for each in second.annotations)
        else [each for each in left if each.crowd]
    )
    notes.add(REPLACED, detail=first.path, count=len(left) - len(crowds))
    notes.add(UPDATED, detail=first.path)
    split = first.split if first.labelled else first.split or second.split
    return replace(first, annotations=(*objects, *crowds), split=split, labelled=True)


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
    news = {
        name: getattr(new, name) for name in fields if getattr(new, name) and not getattr(old, name)
    }
    return replace(old, **news) if news else old
