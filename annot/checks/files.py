"""Checks of image files, and of images that occur twice."""

from collections.abc import Iterator

import numpy as np

from annot.arrays import Ints, concatenated_ranges
from annot.checks.spec import CheckContext, Violation, define_check
from annot.duplicates.groups import connected_components
from annot.duplicates.related import SAME_PHOTO_RELATIONS, find_related_pairs
from annot.duplicates.transforms import transform_boxes
from annot.matching import Boxes, same_objects
from annot.schema.box_formats import BoxFormat
from annot.schema.splits import NO_SPLIT

# Copies can differ in size, so their boxes are compared as if each image were this many pixels square.
_COMMON_SIDE = 1000


@define_check(
    "missing-image",
    "error",
    "labelled image not found",
    "Say where the images are with --image-dir, or remove their labels.",
)
def missing_image(context: CheckContext) -> Iterator[Violation]:
    images = context.dataset.images
    return context.at_images(
        np.asarray(images["file"].is_null()) & np.asarray(images["url"].is_null())
    )


@define_check(
    "unlabelled-image",
    "warning",
    "image without labels",
    "Label it, or give it an empty label file if it shows nothing.",
)
def unlabelled_image(context: CheckContext) -> Iterator[Violation]:
    return context.at_images(~context.dataset.labelled)


@define_check(
    "unreadable-image", "error", "image cannot be decoded", "Copy or export it again.", decodes=True
)
def unreadable_image(context: CheckContext) -> Iterator[Violation]:
    for row, reason in sorted(context.duplicates.decode_errors.items()):
        yield Violation(f"{context.paths[row]} {reason}", row)


def _describe_pair(context: CheckContext, first: int, second: int) -> str:
    paths, splits = context.paths, context.splits
    return " and ".join(f"{paths[row]} ({splits[row] or NO_SPLIT})" for row in (first, second))


def _in_two_splits(context: CheckContext, first: int, second: int) -> bool:
    return len({context.splits[first], context.splits[second]} - {None}) == 2


def _outside_group_split(context: CheckContext, groups: Ints) -> Iterator[tuple[int, int]]:
    """Each image that is in another split than its group's anchor, with that anchor.

    The anchor is the group's first image in train, or else its first in any split.
    """
    splits = context.splits
    in_a_split = [(row, group) for row, group in enumerate(groups.tolist()) if splits[row]]
    anchors: dict[int, int] = {}
    for row, group in in_a_split:
        anchor = anchors.setdefault(group, row)
        if splits[row] == "train" and splits[anchor] != "train":
            anchors[group] = row
    for row, group in in_a_split:
        if splits[row] != splits[anchors[group]]:
            yield row, anchors[group]


@define_check(
    "leakage",
    "error",
    "copies of one image in two splits",
    "Scores on them are too high. `annot split --replace` keeps copies together.",
    decodes=True,
)
def leakage(context: CheckContext) -> Iterator[Violation]:
    for row, anchor in _outside_group_split(context, context.duplicates.groups):
        yield Violation(_describe_pair(context, row, anchor), row, other_image=anchor)


@define_check(
    "related-across-splits",
    "warning",
    "images that belong together in two splits",
    "Scores on them may be too high. `annot split --replace` keeps them together where it can.",
    decodes=True,
)
def related_across_splits(context: CheckContext) -> Iterator[Violation]:
    """Pieces of one photograph that are apart, and each place where a video changes its split."""
    if len(set(context.splits) - {None}) < 2:
        return
    copy_groups = context.duplicates.groups
    reported = set()
    for anchor, row, relation in _related_pairs(context):
        if context.splits[row] == "train":
            anchor, row = row, anchor
        are_copies = copy_groups[anchor] == copy_groups[row]  # `leakage` reports those
        if _in_two_splits(context, anchor, row) and not are_copies and row not in reported:
            reported.add(row)
            detail = f"{_describe_pair(context, row, anchor)} {relation}"
            yield Violation(detail, row, other_image=anchor)


def _related_pairs(context: CheckContext) -> Iterator[tuple[int, int, str]]:
    """Two rows and their relation. Pieces of one photograph are paired with its anchor."""
    relations = find_related_pairs(context.dataset, context.duplicates)
    pieces = {
        second: (first, relation)
        for first, second, relation in relations
        if relation in SAME_PHOTO_RELATIONS
    }
    firsts = np.array([first for first, _ in pieces.values()], dtype=np.int64)
    photographs = connected_components(
        len(context.dataset), firsts, np.array(list(pieces), dtype=np.int64)
    )
    for row, anchor in _outside_group_split(context, photographs):
        _, relation = pieces.get(row) or pieces[anchor]
        yield anchor, row, relation
    for first, second, relation in relations:
        if relation not in SAME_PHOTO_RELATIONS:
            yield first, second, relation


@define_check(
    "duplicate-image",
    "warning",
    "copy of an image in its split",
    "Remove it, unless it is meant as augmentation.",
    decodes=True,
)
def duplicate_image(context: CheckContext) -> Iterator[Violation]:
    for first, copy, transform, identical in context.duplicates.copy_pairs:
        if _in_two_splits(context, first, copy):  # `leakage` reports those
            continue
        if identical:
            relation = "is identical to"
        elif transform:
            relation = "is a flipped or turned"
        else:
            relation = "looks like"
        detail = f"{context.paths[copy]} {relation} {context.paths[first]}"
        yield Violation(detail, copy, other_image=first)


@define_check(
    "duplicate-labels-differ",
    "warning",
    "copies of one image labelled differently",
    "Keep the one that is right.",
    decodes=True,
)
def duplicate_labels_differ(context: CheckContext) -> Iterator[Violation]:
    dataset = context.dataset
    links = np.array([link[:3] for link in context.duplicates.copy_pairs], dtype=np.int64).reshape(
        -1, 3
    )
    firsts, copies, transforms = links[dataset.labelled[links[:, :2]].all(axis=1)].T
    normalized = dataset.boxes(BoxFormat.XYXY_NORMALIZED)
    box_counts = np.diff(dataset.offsets)

    def boxes_by_pair(images: Ints, transforms: Ints) -> Boxes:
        counts = box_counts[images]
        rows = concatenated_ranges(dataset.offsets[images], counts)
        xyxy = transform_boxes(normalized[rows], transforms.repeat(counts)) * _COMMON_SIDE
        return Boxes(xyxy, np.arange(len(images)).repeat(counts), dataset.category_ids[rows])

    first_boxes = boxes_by_pair(firsts, transforms)
    copy_boxes = boxes_by_pair(copies, np.zeros_like(transforms))
    first_rows, copy_rows, _ = same_objects(first_boxes, copy_boxes)
    same_class = first_boxes.classes[first_rows] == copy_boxes.classes[copy_rows]
    agreeing = np.bincount(first_boxes.images[first_rows[same_class]], minlength=len(firsts))
    for first, copy, agreed in zip(firsts.tolist(), copies.tolist(), agreeing.tolist()):
        if agreed < max(box_counts[first], box_counts[copy]):
            images = f"{context.paths[copy]} and {context.paths[first]}"
            detail = f"{agreed} of {box_counts[first]} and {box_counts[copy]} boxes agree"
            yield Violation(f"{images}: {detail}", copy, other_image=first)


CHECKS = (
    missing_image,
    unreadable_image,
    unlabelled_image,
    leakage,
    related_across_splits,
    duplicate_image,
    duplicate_labels_differ,
)
