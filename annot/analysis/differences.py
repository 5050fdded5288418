"""What differs between two labellings of the same images, and how well they agree."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from annot.schema.box_formats import BoxFormat, Floats, Ints, box_iou
from annot.schema.dataset import Dataset
from annot.schema.errors import DataError
from annot.schema.findings import listed
from annot.schema.join import class_partners, image_partners

TOLERANCE = 0.02
"""Pixels by which a box may differ through a format's rounding alone."""
_MATCH_IOU = 0.5


def match_boxes(
    first: Floats, second: Floats, first_classes: Ints, second_classes: Ints
) -> list[tuple[int, int, float]]:
    """Row, row and IoU of the xyxy boxes that are one object: of one class first, then the closest."""
    ious = np.where(
        np.abs(first[:, None] - second[None]).max(axis=2) <= TOLERANCE, 1, box_iou(first, second)
    )
    rows, columns = np.nonzero(ious >= _MATCH_IOU)
    order = np.lexsort((-ious[rows, columns], first_classes[rows] != second_classes[columns]))
    pairs: dict[int, int] = {}
    taken = set()
    for row, column in zip(rows[order].tolist(), columns[order].tolist()):
        if row not in pairs and column not in taken:
            pairs[row] = column
            taken.add(column)
    return [(row, column, float(ious[row, column])) for row, column in sorted(pairs.items())]


@dataclass(frozen=True, repr=False)
class Difference:
    """Each change has `image`, `action`, and the box `before` and `after`, as xyxy.

    On the images that both have, `agreement` is the share of all boxes that have a partner of
    their class at IoU 0.5 or more (an F1), and `mean_iou` is over those partners.
    """

    changes: list[dict[str, Any]]
    images_removed: list[str]
    images_added: list[str]
    unchanged: int
    agreement: float
    mean_iou: float | None

    def __bool__(self) -> bool:
        return bool(self.changes or self.images_removed or self.images_added)

    @property
    def counts(self) -> dict[str, int]:
        return dict(Counter(change["action"] for change in self.changes))

    def __repr__(self) -> str:
        return f"<Difference: {self.counts}, agreement {self.agreement:.3f}>"


def diff(first: Dataset, second: Dataset, tolerance: float = TOLERANCE) -> Difference:
    """Images are joined by path and classes by name. A box that moved far is removed and added."""
    partners, paths = image_partners(first, second), first.images["path"].to_pylist()
    other_paths = second.images["path"].to_pylist()
    if len(first) and (partners < 0).all():
        raise DataError(
            f"The two share no image. One has {listed(paths)}; the other {listed(other_paths)}."
        )
    boxes = first.boxes(BoxFormat.XYXY), second.boxes(BoxFormat.XYXY)
    classes = class_partners(first, second)[first.category_ids], second.category_ids
    changes: list[dict[str, Any]] = []
    ious: list[float] = []
    unchanged = shared = 0

    def record(path: str, action: str, before: int | None, after: int | None) -> None:
        described = (
            None
            if row is None
            else {"label": side.class_names[side.category_ids[row]], "xyxy": own[row].tolist()}
            for side, own, row in zip((first, second), boxes, (before, after))
        )
        changes.append(
            {"image": path, "action": action, **dict(zip(("before", "after"), described))}
        )

    added_images = np.setdiff1d(np.arange(len(second)), partners).tolist()
    for image, partner in (*enumerate(partners.tolist()), *((-1, row) for row in added_images)):
        mine = np.arange(*first.offsets[image : image + 2] if image >= 0 else (0,))
        theirs = np.arange(*second.offsets[partner : partner + 2] if partner >= 0 else (0,))
        path = paths[image] if image >= 0 else other_paths[partner]
        shared += (len(mine) + len(theirs)) * (min(image, partner) >= 0)
        pairs = match_boxes(boxes[0][mine], boxes[1][theirs], classes[0][mine], classes[1][theirs])
        gaps = np.abs(
            boxes[0][mine[[a for a, _, _ in pairs]]] - boxes[1][theirs[[b for _, b, _ in pairs]]]
        ).max(axis=1)
        for (a, b, iou), gap in zip(pairs, gaps.tolist()):
            relabelled = classes[0][mine[a]] != classes[1][theirs[b]]
            ious += [] if relabelled else [iou]
            if relabelled or gap > tolerance:
                record(path, "relabelled" if relabelled else "moved", mine[a], theirs[b])
            else:
                unchanged += 1
        for row in np.delete(mine, [a for a, _, _ in pairs]).tolist():
            record(path, "removed", row, None)
        for row in np.delete(theirs, [b for _, b, _ in pairs]).tolist():
            record(path, "added", None, row)
    return Difference(
        changes,
        [path for path, partner in zip(paths, partners) if partner < 0],
        [other_paths[row] for row in added_images],
        unchanged,
        2 * len(ious) / shared if shared else 1.0,
        float(np.mean(ious)) if ious else None,
    )
