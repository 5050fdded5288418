"""What differs between two labellings of the same images, and how well they agree."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from annot.converters.joining.partners import class_partners, image_partners
from annot.converters.joining.reference import fitted_aloud, with_numbers_named
from annot.converters.options import Data, ReadOptions
from annot.converters.reading.api import read_with
from annot.errors import DataError
from annot.findings import listed
from annot.logs import log_findings, unlogged
from annot.matching import Boxes, same_objects
from annot.schema.box_formats import DECIMAL_ROUNDING, BoxFormat, same_box
from annot.schema.dataset import Dataset


@dataclass(frozen=True, repr=False)
class Difference:
    """Each change has `image`, `action`, and the box `before` and `after`, as xyxy.

    On the `images_compared`, which both have labelled, `agreement` is the share of all boxes that
    have a partner of their class at IoU 0.5 or more (an F1), and `mean_iou` is over those partners.
    An image that one has left unlabelled is only named: its boxes are no changes.
    """

    changes: list[dict[str, Any]]
    images_removed: list[str]
    images_added: list[str]
    unchanged: int
    agreement: float | None
    mean_iou: float | None
    images_compared: int
    labelled_only_in_first: list[str]
    labelled_only_in_second: list[str]

    def __bool__(self) -> bool:
        one_sided = self.labelled_only_in_first or self.labelled_only_in_second
        return bool(self.changes or self.images_removed or self.images_added or one_sided)

    @property
    def counts(self) -> dict[str, int]:
        return dict(Counter(change["action"] for change in self.changes))

    def __repr__(self) -> str:
        agreement = "unknown" if self.agreement is None else f"{self.agreement:.3f}"
        return f"<Difference: {self.counts}, agreement {agreement}>"


def diff(
    first: Data,
    second: Data,
    tolerance: float = DECIMAL_ROUNDING,
    *,
    reading: ReadOptions = ReadOptions(),
) -> Difference:
    """Images are joined by path and classes by name. A box that moved far is removed and added.

    Either may be predictions, which are joined as in `evaluate`.
    """
    try:
        before = read_with(first, reading)
    except DataError as error:
        # A results list, or YOLO files without images, can only be read by the other side.
        try:
            with unlogged():
                after = read_with(second, reading)
            before = _read_beside(first, after, reading)
        except DataError:
            raise error from None
        log_findings(after.findings)
    else:
        after = _read_beside(second, before, reading)
        before = with_numbers_named(before, after, image_partners(before, after), reading)
    return differences(before, after, tolerance)


def _read_beside(data: Data, other: Dataset, options: ReadOptions) -> Dataset:
    if not isinstance(data, Dataset):
        return read_with(data, replace(options, reference=options.reference or other))
    return read_with(fitted_aloud(data, other, options), options)


def differences(first: Dataset, second: Dataset, tolerance: float) -> Difference:
    partners, paths = image_partners(first, second), first.images["path"].to_pylist()
    other_paths = second.images["path"].to_pylist()
    if len(first) and (partners < 0).all():
        raise DataError(
            f"The two share no image. One has {listed(paths)}; the other {listed(other_paths)}."
        )
    joined = np.flatnonzero(partners >= 0)
    in_first, in_second = first.labelled[joined], second.labelled[partners[joined]]
    unseen, compared = joined[~(in_first & in_second)], int((in_first & in_second).sum())
    first = first.select_annotations(~np.isin(first.image_ids, unseen))
    second = second.select_annotations(~np.isin(second.image_ids, partners[unseen]))
    # An image that only the first has gets a number that no image of the second has.
    images = np.where(partners < 0, len(second), partners)[first.image_ids]
    classes = class_partners(first, second)[first.category_ids]
    before, after = Boxes(first.boxes(BoxFormat.XYXY), images, classes), Boxes.of(second)
    mine, theirs, ious = same_objects(before, after)
    relabelled = classes[mine] != after.classes[theirs]
    moved = ~same_box(before.only(mine).xyxy, after.only(theirs).xyxy, tolerance)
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
    agreement = 2 * len(agreeing) / shared if shared else 1.0
    return Difference(
        changes,
        [path for path, partner in zip(paths, partners.tolist()) if partner < 0],
        images_added,
        int((~changed).sum()),
        agreement if compared else None,
        float(agreeing.mean()) if len(agreeing) else None,
        compared,
        [paths[row] for row in joined[in_first & ~in_second].tolist()],
        [paths[row] for row in joined[in_second & ~in_first].tolist()],
    )
