"""Checks of image files, and of images that occur twice."""

from collections.abc import Iterator

import numpy as np

from annot.arrays import Ints, spans
from annot.checks.spec import Case, Subject, check
from annot.duplicates.groups import connected
from annot.duplicates.related import OF_ONE_PHOTO, ties
from annot.duplicates.thumbnails import turned_boxes
from annot.matching import Boxes, same_objects
from annot.schema.box_formats import BoxFormat
from annot.schema.splits import NO_SPLIT


@check(
    "missing-image",
    "error",
    "labelled image not found",
    "Say where the images are with --image-dir, or remove their labels.",
)
def missing(subject: Subject) -> Iterator[Case]:
    images = subject.dataset.images
    return subject.images(
        np.asarray(images["file"].is_null()) & np.asarray(images["url"].is_null())
    )


@check(
    "unlabelled-image",
    "warning",
    "image without labels",
    "Label it, or give it an empty label file if it shows nothing.",
)
def unlabelled(subject: Subject) -> Iterator[Case]:
    return subject.images(~subject.dataset.labelled)


@check(
    "unreadable-image", "error", "image cannot be decoded", "Copy or export it again.", decodes=True
)
def unreadable(subject: Subject) -> Iterator[Case]:
    return (
        Case(f"{subject.paths[row]} {why}", row)
        for row, why in sorted(subject.duplicates.faults.items())
    )


def _named(subject: Subject, row: int) -> str:
    return f"{subject.paths[row]} ({subject.splits[row] or NO_SPLIT})"


@check(
    "leakage",
    "error",
    "copies of one image in two splits",
    "Scores on them are too high. `annot split --replace` keeps copies together.",
    decodes=True,
)
def leakage(subject: Subject) -> Iterator[Case]:
    for row, home in _astray(subject, subject.duplicates.groups):
        yield Case(f"{_named(subject, row)} and {_named(subject, home)}", row, other_image=home)


def _astray(subject: Subject, groups: Ints) -> Iterator[tuple[int, int]]:
    """Each image whose group is at home in another split, with an image there. Train comes first."""
    splits, homes = subject.splits, dict[int, int]()
    placed = [(row, group) for row, group in enumerate(groups.tolist()) if splits[row] is not None]
    for row, group in placed:
        if group not in homes or splits[row] == "train" != splits[homes[group]]:
            homes[group] = row
    return ((row, homes[group]) for row, group in placed if splits[row] != splits[homes[group]])


@check(
    "related-across-splits",
    "warning",
    "images that belong together in two splits",
    "Scores on them may be too high. `annot split --replace` keeps them together where it can.",
    decodes=True,
)
def related(subject: Subject) -> Iterator[Case]:
    """Pieces of one photograph that are apart, and each place where a video changes its split."""
    if len(set(subject.splits) - {None}) < 2:
        return
    splits, copies = subject.splits, subject.duplicates.groups
    found = ties(subject.dataset, subject.duplicates)
    pieces = {tie.second: tie for tie in found if tie.relation in OF_ONE_PHOTO}
    pairs = np.array([tie[:2] for tie in pieces.values()], dtype=np.int64).reshape(-1, 2)
    apart = [
        (pieces.get(row) or pieces[home])._replace(first=home, second=row)
        for row, home in _astray(subject, connected(len(splits), *pairs.T))
    ]
    reported = set()
    for first, second, relation in (*apart, *(t for t in found if t.relation not in OF_ONE_PHOTO)):
        home, row = (second, first) if splits[second] == "train" else (first, second)
        across = len({splits[home], splits[row]} - {None}) == 2
        if across and copies[home] != copies[row] and row not in reported:
            reported.add(row)
            detail = f"{_named(subject, row)} and {_named(subject, home)} {relation}"
            yield Case(detail, row, other_image=home)


@check(
    "duplicate-image",
    "warning",
    "copy of an image in its split",
    "Remove it, unless it is meant as augmentation.",
    decodes=True,
)
def duplicates(subject: Subject) -> Iterator[Case]:
    for first, copy, turn, identical in subject.links:
        if len({subject.splits[first], subject.splits[copy]} - {None}) < 2:
            how = (
                "is identical to"
                if identical
                else "is a flipped or turned"
                if turn
                else "looks like"
            )
            yield Case(
                f"{subject.paths[copy]} {how} {subject.paths[first]}", copy, other_image=first
            )


@check(
    "duplicate-labels-differ",
    "warning",
    "copies of one image labelled differently",
    "Keep the one that is right.",
    decodes=True,
)
def disagreeing(subject: Subject) -> Iterator[Case]:
    dataset, labelled = subject.dataset, subject.dataset.labelled
    boxes = dataset.boxes(BoxFormat.XYXY_NORMALIZED)
    links = [each for each in subject.links if labelled[each.first] and labelled[each.copy]]
    sides, counts = [], []
    for images, turns in (
        ([each.first for each in links], [each.turn for each in links]),
        ([each.copy for each in links], [0] * len(links)),
    ):
        counts.append(np.diff(dataset.offsets)[images])
        rows = spans(dataset.offsets[images], counts[-1])
        xyxy = turned_boxes(boxes[rows], np.array(turns, dtype=np.int64).repeat(counts[-1])) * 1000
        sides.append(
            Boxes(xyxy, np.arange(len(links)).repeat(counts[-1]), dataset.category_ids[rows])
        )
    mine, theirs, _ = same_objects(*sides)
    alike = mine[sides[0].classes[mine] == sides[1].classes[theirs]]
    agreed = np.bincount(sides[0].images[alike], minlength=len(links))
    for at in np.flatnonzero(agreed < np.maximum(*counts)).tolist():
        first, copy = links[at][:2]
        detail = f"{agreed[at]} of {counts[0][at]} and {counts[1][at]} boxes agree"
        yield Case(
            f"{subject.paths[copy]} and {subject.paths[first]}: {detail}", copy, other_image=first
        )


CHECKS = (missing, unreadable, unlabelled, leakage, related, duplicates, disagreeing)
