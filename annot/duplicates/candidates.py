"""Choosing the pairs of similar images that are worth a close comparison."""

from collections.abc import Iterator, Sequence
from itertools import batched, chain, combinations
from typing import NamedTuple

import numpy as np

from annot.arrays import Floats, Ints
from annot.duplicates.confirmation import are_distinct, disputed_boxes
from annot.duplicates.groups import connected_components, group_members
from annot.duplicates.image_set import IMAGES_PER_TASK, CopyPair, ImageSet
from annot.duplicates.scenes import Scene, SceneImage, load_scene_image
from annot.duplicates.thumbnails import (
    MAX_COPY_DISTANCE,
    THUMBNAILS_PER_BATCH,
    SimilarPairs,
    best_transforms,
)
from annot.runtime.parallel import in_threads

# In a scene of up to this many images, every pair is tried.
_MAX_SMALL_SCENE = 3
# Images whose label keys are this close have the same labels, but for rounding.
_LABEL_KEY_TOLERANCE = 0.002
# Each image is paired with up to this many later ones that have the same labels.
_LABEL_PARTNERS = 2

_RowPair = tuple[int, int]


class Candidate(NamedTuple):
    """These sort with the likeliest copy first. `distance` is that of `Scene`, or 0 in a small one."""

    labels_differ: bool
    distance: float
    pair: CopyPair
    from_fixed_camera: bool


def find_candidates(images: ImageSet, similar_pairs: SimilarPairs) -> Iterator[Candidate]:
    scene_ids = connected_components(len(images), similar_pairs.firsts, similar_pairs.seconds)
    # Each image's closest thumbnail is always tried: a chain of scenes has no one background.
    closest_by_scene: dict[int, list[_RowPair]] = {}
    for first, second in _closest_thumbnails(similar_pairs, len(images)):
        closest_by_scene.setdefault(int(scene_ids[first]), []).append((first, second))

    for members_of_scene in group_members(scene_ids):
        rows = members_of_scene.tolist()
        scene_id = rows[0]
        if len(rows) <= _MAX_SMALL_SCENE:
            for pair in images.with_matching_thumbnails(list(combinations(rows, 2))):
                yield Candidate(_labels_differ(images, pair), 0, pair, from_fixed_camera=False)
        elif scene_id in closest_by_scene:
            yield from _in_large_scene(images, rows, closest_by_scene[scene_id])


def _closest_thumbnails(similar_pairs: SimilarPairs, image_count: int) -> Iterator[_RowPair]:
    """For each image, the closest of the earlier ones, if that is as close as a copy."""
    firsts, seconds, distances = similar_pairs
    min_distances = np.full(image_count, MAX_COPY_DISTANCE)
    np.minimum.at(min_distances, seconds, distances)
    closest = np.flatnonzero(distances == min_distances[seconds])
    closest = closest[np.unique(seconds[closest], return_index=True)[1]]  # the first of a tie
    return zip(firsts[closest].tolist(), seconds[closest].tolist())


def _in_large_scene(
    images: ImageSet, rows: list[int], closest_thumbnails: list[_RowPair]
) -> Iterator[Candidate]:
    """Pairs that are alike in thumbnail, residual or labels, unless they are separate exposures."""
    transforms = _align_with_first(images, rows)
    scene = _load_scene(images, rows, transforms)
    labels = list(map(images.labels.on_image, rows, transforms))

    alike = chain(scene.nearest_pairs(), _pairs_with_same_labels(labels))
    proposed = chain(closest_thumbnails, ((rows[first], rows[second]) for first, second in alike))
    pairs = images.with_matching_thumbnails(sorted({(min(each), max(each)) for each in proposed}))
    if not pairs:
        return

    from_fixed_camera = scene.find_witnesses(
        lambda first, second: are_distinct(images, rows[first], rows[second])
    )
    index_of = {row: index for index, row in enumerate(rows)}
    for pair in pairs:
        first, copy = index_of[pair.first], index_of[pair.copy]
        boxes = np.vstack([labels[first][0], labels[copy][0]])
        if not scene.are_separate_exposures(first, copy, boxes):
            distance = scene.distance(first, copy)
            yield Candidate(_labels_differ(images, pair), distance, pair, from_fixed_camera)


def _align_with_first(images: ImageSet, rows: list[int]) -> list[int]:
    """For each image, the transform that turns it like the first."""
    first = images.thumbnails[rows[:1]]
    transforms = []
    for batch in batched(rows, THUMBNAILS_PER_BATCH):
        transforms += best_transforms(images.thumbnails[list(batch)], first).tolist()
    return transforms


def _load_scene(images: ImageSet, rows: list[int], transforms: list[int]) -> Scene:
    def load(batch: Sequence[tuple[int, int]]) -> list[SceneImage]:
        return [load_scene_image(images.file(row), transform) for row, transform in batch]

    loaded = in_threads(load, batched(zip(rows, transforms), IMAGES_PER_TASK))
    return Scene(list(chain.from_iterable(loaded)))


def _pairs_with_same_labels(labels: list[tuple[Floats, Ints]]) -> Iterator[tuple[int, int]]:
    """Indices into `labels`. Images without boxes are not paired."""
    keys = np.array([_label_key(boxes, classes) for boxes, classes in labels])
    by_key = keys.argsort(kind="stable")
    by_key = by_key[keys[by_key] != 0]
    for step in range(1, _LABEL_PARTNERS + 1):
        firsts, seconds = by_key[:-step], by_key[step:]
        same = keys[seconds] - keys[firsts] <= _LABEL_KEY_TOLERANCE
        yield from zip(firsts[same].tolist(), seconds[same].tolist())


def _label_key(xyxy_normalized: Floats, classes: Ints) -> float:
    """A number that is the same for the same labels in any order, and 0 for none.

    The weights are irrational, so that other labels seldom give the same sum.
    """
    return float((xyxy_normalized @ np.sqrt([2, 3, 5, 7]) + np.pi * (1 + classes)).sum())


def _labels_differ(images: ImageSet, pair: CopyPair) -> bool:
    return len(disputed_boxes(images.labels, pair)) > 0
