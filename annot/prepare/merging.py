"""Merging datasets: classes by name, and each image once."""

import hashlib
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace
from os.path import getsize

import numpy as np

from annot.analysis.matching import MATCH_IOU
from annot.prepare.outcome import recorded
from annot.runtime.parallel import in_threads
from annot.runtime.progress import track
from annot.schema.box_formats import Ints, box_iou
from annot.schema.concatenation import concatenated
from annot.schema.dataset import Dataset
from annot.schema.errors import UsageError
from annot.schema.manifest import Manifest
from annot.schema.notes import Note, Notes
from annot.schema.rows import Annotation, Sample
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
    notes, whole = Notes(), concatenated(datasets)
    homes = _homes(datasets, update)
    stays = homes == np.arange(len(whole))
    involved = np.union1d(np.flatnonzero(~stays), homes[~stays])
    merged = dict(zip(involved.tolist(), whole.select_images(involved)))
    for row in track(np.flatnonzero(~stays).tolist(), "Merging"):
        home = int(homes[row])
        merged[home] = (_updated if update else _united)(merged[home], merged.pop(row), notes)
    if merged:
        rows = np.arange(len(whole))
        rows[list(merged)] = len(whole) + np.arange(len(merged))
        whole = concatenated([whole, Dataset.from_samples(merged.values(), whole.classes)])
        whole = whole.select_images(rows[stays])
    manifests = [dataset.manifest for dataset in datasets]
    manifest = Manifest(
        tuple(source for each in manifests for source in each.sources),
        tuple(operation for each in manifests for operation in each.operations),
        {family: fields for each in reversed(manifests) for family, fields in each.extras.items()},
    )
    findings = [finding for dataset in datasets for finding in dataset.findings]
    return recorded(
        whole.with_manifest(manifest).with_findings(findings), notes, "merge", update=update
    )


def _homes(datasets: Sequence[Dataset], update: bool) -> Ints:
    """For each image of each dataset, the one that it becomes a part of, which may be itself."""
    files = [dataset.images["file"].to_pylist() for dataset in datasets]
    contents, homes = _contents(files), list[int]()
    if not contents and not update:
        return np.arange(sum(map(len, datasets)))
    earlier: dict[Hashable, int] = {}
    for dataset, own in zip(datasets, files):
        added: dict[Hashable, int] = {}
        for path, file in zip(dataset.images["path"].to_pylist(), own):
            keys = [(contents[file], path), contents[file]] if file else []
            # Without a file, a name alone does not make two images one.
            wanted = keys or ([(None, path)] if update else [])
            home = next((earlier[key] for key in wanted if key in earlier), len(homes))
            for key in (*keys, (None, path)) if home == len(homes) else ():
                added.setdefault(key, home)
            homes.append(home)
        earlier = added | earlier
    return np.array(homes, dtype=np.int64)


def _contents(files: list[list[str | None]]) -> dict[str, Hashable]:
    """Equal for equal files. Only those whose size occurs in two datasets need reading."""
    sizes = {file: getsize(file) for own in files for file in own if file}
    uses = Counter(size for own in files for size in {sizes[file] for file in own if file})
    doubtful = [file for file, size in sizes.items() if uses[size] > 1]
    digests = track(in_threads(_digest, doubtful), "Comparing images", len(doubtful))
    return {file: file for file in sizes} | dict(zip(doubtful, digests))


def _digest(path: str) -> Hashable:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _twin(box: Annotation, among: Sequence[Annotation]) -> Annotation | None:
    for each in among:
        if each.label == box.label and (
            each.box == box.box
            or all(abs(a - b) <= _TOLERANCE for a, b in zip(each.box.xyxy, box.box.xyxy))
        ):
            return each
    return None


def _united(first: Sample, second: Sample, notes: Notes) -> Sample:
    added = [each for each in second.annotations if _twin(each, first.annotations) is None]
    own = [each for each in first.annotations if _twin(each, second.annotations) is None]
    notes.add(SAME_BOX, count=len(second.annotations) - len(added))
    if added and own:
        new, old = (np.array([each.box.xyxy for each in side]) for side in (added, own))
        disputed = (box_iou(new[:, None], old) >= MATCH_IOU).any(axis=1)
        notes.add(CONFLICT, detail=first.path, count=int(disputed.sum()))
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
