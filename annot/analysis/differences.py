"""What differs between two labellings of the same images, and how well they agree."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from annot.analysis.matching import TOLERANCE, Boxes, same_objects
from annot.schema.box_formats import BoxFormat
from annot.schema.dataset import Dataset
from annot.schema.errors import DataError
from annot.schema.findings import listed
from annot.schema.join import class_partners, image_partners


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
    # An image that only the first has gets a number that no image of the second has.
    images = np.where(partners < 0, len(second), partners)[first.image_ids]
    classes = class_partners(first, second)[first.category_ids]
    before, after = Boxes(first.boxes(BoxFormat.XYXY), images, classes), Boxes.of(second)
    mine, theirs, ious = same_objects(before, after)
    relabelled = classes[mine] != after.classes[theirs]
    sides = zip(before.xyxy.T, after.xyxy.T)
    moved = np.any([np.abs(old[mine] - new[theirs]) > tolerance for old, new in sides], axis=0)
    changed = relabelled | moved
    removed = np.delete(np.arange(len(classes)), mine)
    added = np.delete(np.arange(len(after.classes)), theirs)
    added_images = np.delete(np.arange(len(second)), partners[partners >= 0])
    # Changes are listed by image: those of the first, then those that only the second has.
    places = np.empty(len(second), np.int64)
    places[partners[partners >= 0]] = np.flatnonzero(partners >= 0)
    places[added_images] = len(first) + np.arange(len(added_images))
    images_added = [other_paths[row] for row in added_images.tolist()]
    paired = np.where(relabelled[changed], "relabelled", "moved").tolist()
    rows = [
        *zip(
            first.image_ids[mine[changed]].tolist(),
            paired,
            mine[changed].tolist(),
            theirs[changed].tolist(),
        ),
        *((int(first.image_ids[row]), "removed", row, None) for row in removed.tolist()),
        *((int(places[second.image_ids[row]]), "added", None, row) for row in added.tolist()),
    ]
    names = [*paths, *images_added]
    changes = [
        {
            "image": names[place],
            "action": action,
            "before": None if old is None else first.describe_box(old),
            "after": None if new is None else second.describe_box(new),
        }
        for place, action, old, new in sorted(rows, key=lambda row: row[0])
    ]
    shared = int((images < len(second)).sum() + (places[second.image_ids] < len(first)).sum())
    agreeing = ious[~relabelled]
    return Difference(
        changes,
        [path for path, partner in zip(paths, partners.tolist()) if partner < 0],
        images_added,
        int((~changed).sum()),
        2 * len(agreeing) / shared if shared else 1.0,
        float(agreeing.mean()) if len(agreeing) else None,
    )
