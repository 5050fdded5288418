"""What differs between two labellings of the same images, and how well they agree."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from annot.arrays import Ints, Mask
from annot.converters.joining.names import match_classes, match_images
from annot.converters.joining.reference import adapt_and_log, name_class_numbers
from annot.converters.options import Data, ReadOptions
from annot.converters.reading.api import ensure_dataset
from annot.differences.changes import Change, box_records, make_change
from annot.errors import DataError
from annot.findings import list_text
from annot.logs import findings_not_logged, log_findings
from annot.matching import Boxes, Overlaps, same_objects
from annot.schema.box_formats import DECIMAL_ROUNDING, BoxFormat, same_box
from annot.schema.dataset import Dataset


@dataclass(frozen=True, repr=False)
class Difference:
    """Each change has `image`, `action`, and the box `before` and `after`, as xyxy.

    On the `images_compared`, which both have labelled, `agreement` is the share of all boxes that
    have a partner of their class at IoU 0.5 or more (an F1), and `mean_iou` is over those partners.
    An image that one has left unlabelled is only named: its boxes are no changes.
    """

    changes: list[Change]
    images_removed: list[str]
    images_added: list[str]
    unchanged: int
    agreement: float | None
    mean_iou: float | None
    images_compared: int
    labelled_only_in_first: list[str]
    labelled_only_in_second: list[str]

    def __bool__(self) -> bool:
        return bool(
            self.changes
            or self.images_removed
            or self.images_added
            or self.labelled_only_in_first
            or self.labelled_only_in_second
        )

    @property
    def counts(self) -> dict[str, int]:
        return dict(Counter(change["action"] for change in self.changes))

    def to_dict(self) -> dict[str, Any]:
        """What `annot diff A B --json` prints."""
        return vars(self) | {"counts": self.counts}

    def __repr__(self) -> str:
        agreement = "unknown" if self.agreement is None else f"{self.agreement:.3f}"
        return f"<Difference: {self.counts}, agreement {agreement}>"


def diff(
    first: Data,
    second: Data,
    tolerance: float = DECIMAL_ROUNDING,
    *,
    reading: ReadOptions = ReadOptions(skip_invalid=True),
) -> Difference:
    """Images are joined by path and classes by name. A box that moved far is removed and added.

    A box may move by `tolerance` pixels unreported. Either dataset may be predictions, which are
    joined as in `evaluate`.
    """
    try:
        before = ensure_dataset(first, reading)
    except DataError as error:
        # A results list, or YOLO files without images, can only be read with the other dataset's help.
        try:
            with findings_not_logged():
                after = ensure_dataset(second, reading)
            before = _read_with_reference(first, after, reading)
        except DataError:
            raise error from None
        log_findings(after.findings)
    else:
        after = _read_with_reference(second, before, reading)
        before = name_class_numbers(before, after, match_images(before, after), reading)
    return compare_labels(before, after, tolerance)


def _read_with_reference(data: Data, reference: Dataset, options: ReadOptions) -> Dataset:
    if not isinstance(data, Dataset):
        return ensure_dataset(data, replace(options, reference=options.reference or reference))
    return ensure_dataset(adapt_and_log(data, reference, options), options)


def compare_labels(first: Dataset, second: Dataset, tolerance: float) -> Difference:
    """`diff`, for datasets that have been read."""
    first_paths, second_paths = first.images["path"].to_pylist(), second.images["path"].to_pylist()
    second_rows = match_images(first, second)
    if len(first) and (second_rows < 0).all():
        raise DataError(
            f"The two share no image. One has {list_text(first_paths)}; "
            f"the other {list_text(second_paths)}."
        )
    shared = np.flatnonzero(second_rows >= 0)
    first_rows = np.full(len(second), -1)
    first_rows[second_rows[shared]] = shared

    # An image that either has left unlabelled is not compared.
    in_first, in_second = first.labelled[shared], second.labelled[second_rows[shared]]
    skipped = shared[~(in_first & in_second)]
    first = first.select_annotations(~np.isin(first.image_ids, skipped))
    second = second.select_annotations(~np.isin(second.image_ids, second_rows[skipped]))
    matches, relabelled, moved = _match_boxes(first, second, second_rows, tolerance)
    changed = relabelled | moved

    images_compared = len(shared) - len(skipped)
    boxes_compared = int(
        (second_rows[first.image_ids] >= 0).sum() + (first_rows[second.image_ids] >= 0).sum()
    )
    agreeing_ious = matches.ious[~relabelled]
    agreement = 2 * len(agreeing_ious) / boxes_compared if boxes_compared else 1.0
    return Difference(
        changes=_list_changes(first, second, first_rows, matches, changed),
        images_removed=list(compress(first_paths, second_rows < 0)),
        images_added=list(compress(second_paths, first_rows < 0)),
        unchanged=int((~changed).sum()),
        agreement=agreement if images_compared else None,
        mean_iou=float(agreeing_ious.mean()) if len(agreeing_ious) else None,
        images_compared=images_compared,
        labelled_only_in_first=[first_paths[row] for row in shared[in_first & ~in_second]],
        labelled_only_in_second=[first_paths[row] for row in shared[in_second & ~in_first]],
    )


def _match_boxes(
    first: Dataset, second: Dataset, second_rows: Ints, tolerance: float
) -> tuple[Overlaps, Mask, Mask]:
    """The boxes that are the same object, which of them changed class, and which moved."""
    # An image that only the first has gets a number that no image of the second has.
    images = np.where(second_rows < 0, len(second), second_rows)[first.image_ids]
    classes = match_classes(first, second)[first.category_ids]
    before, after = Boxes(first.boxes(BoxFormat.XYXY), images, classes), Boxes.of(second)
    matches = same_objects(before, after)
    before, after = before.only(matches.first), after.only(matches.second)
    return matches, before.classes != after.classes, ~same_box(before.xyxy, after.xyxy, tolerance)


def _list_changes(
    first: Dataset, second: Dataset, first_rows: Ints, matches: Overlaps, changed: Mask
) -> list[Change]:
    """In the order of the first's images, and then of those that only the second has."""
    removed = np.delete(np.arange(len(first.annotations)), matches.first)
    added = np.delete(np.arange(len(second.annotations)), matches.second)
    old_rows = np.concatenate([matches.first[changed], removed])
    before = box_records(first, [*old_rows.tolist(), *[None] * len(added)])
    after = box_records(
        second, [*matches.second[changed].tolist(), *[None] * len(removed), *added.tolist()]
    )
    # Images are numbered through both datasets. One that both have goes by its row in the first.
    paths = first.images["path"].to_pylist() + second.images["path"].to_pylist()
    numbers = np.where(first_rows >= 0, first_rows, len(first) + np.arange(len(second)))
    images = np.concatenate([first.image_ids[old_rows], numbers[second.image_ids[added]]])
    return [
        make_change(paths[images[index]], before[index], after[index])
        for index in np.argsort(images, kind="stable").tolist()
    ]
