"""Which of the truth's images predictions mean by an id, a stem or a file name."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from annot.arrays import Floats, Ints
from annot.converters.joining import evidence
from annot.converters.joining.partners import folders_agree
from annot.converters.parsing.values import is_integer
from annot.errors import AmbiguityError, DataError
from annot.files.finder import stem_key, stem_keys
from annot.files.names import dataset_path, folded
from annot.findings import listed
from annot.schema.dataset import Dataset
from annot.schema.splits import NO_SPLIT

IMAGES_READ = "image-keys-read"

Kind = Literal["ids", "names", "positions"]
"""`positions` are the ids that the truth would get in COCO. They count only if boxes confirm them."""
Candidates = Sequence[Sequence[int]]
"""For each key of the predictions, the truth's images that it fits."""


class ImageNames:
    def __init__(self, truth: Dataset) -> None:
        self._paths: list[str] = truth.images["path"].to_pylist()
        self._by_stem: dict[str, list[int]] = {}
        for row, path in enumerate(self._paths):
            self._by_stem.setdefault(stem_key(path), []).append(row)

    @cached_property
    def _by_number(self) -> dict[str, list[int]]:
        """Ultralytics writes the stem `000139` as the number 139."""
        rows: dict[str, list[int]] = {}
        for stem in filter(str.isdecimal, self._by_stem):
            rows.setdefault(stem.lstrip("0") or "0", []).extend(self._by_stem[stem])
        return rows

    def fitting(self, name: str, is_stem: bool = False) -> list[int]:
        if is_stem and is_integer(name):
            return self._by_number.get(name, [])
        path = dataset_path(name, frozenset())
        rows = next(filter(None, map(self._by_stem.get, stem_keys(path, is_stem))), [])
        rows = [row for row in rows if folders_agree(path, self._paths[row])]
        return [row for row in rows if folded(self._paths[row]) == folded(path)] or rows


class Reading(NamedTuple):
    """`rows` has the truth's image for each key, or -1. A key that splits share is of `split`."""

    kind: Kind
    split: str | None
    rows: Ints

    @property
    def joined(self) -> int:
        return int((self.rows >= 0).sum())


def choose_reading(
    candidates: Mapping[Kind, Candidates],
    truth: Dataset,
    overlaps: Callable[[Ints], Floats],
    split: str | None,
    likely_split: str | None = None,
) -> Reading | None:
    """The one way to read the keys; None if no key fits an image.

    `overlaps` gives the IoU with the truth of some predicted boxes, under a reading's `rows`.
    `split` is the user's choice, and `likely_split` what the name of the file suggests.
    """
    splits: list[str | None] = truth.images["split"].to_pylist()
    readings: dict[bytes, Reading] = {}
    for kind, fits in candidates.items():
        for reading in _readings(kind, fits, splits):
            readings.setdefault(reading.rows.tobytes(), reading)
    most = max((each.joined for each in readings.values()), default=0)
    rivals = [each for each in readings.values() if each.joined and 2 * each.joined >= most]
    if len(rivals) == 1 and rivals[0].kind != "positions":
        return rivals[0]
    confirmed = _confirmed(rivals, len(truth), overlaps)
    if split is not None and any(each.split == split for each in readings.values()):
        if confirmed and confirmed.split not in (None, split):
            raise DataError(
                f"No image of {split} was predicted. The predictions have names or ids that "
                f"{split} has too, but their boxes are those of {confirmed.split}."
            )
        rivals = [each for each in readings.values() if each.split in (None, split) and each.joined]
        confirmed = _confirmed(rivals, len(truth), overlaps)
    if confirmed:
        return confirmed

    def merits(reading: Reading) -> tuple[int, bool, bool, bool]:
        touched = {splits[row] for row in reading.rows.tolist() if row >= 0}
        as_named = likely_split is not None and reading.split == likely_split
        return reading.joined, reading.kind == "ids", len(touched) == 1, as_named

    stated = [each for each in rivals if each.kind != "positions"]
    best = [each for each in stated if merits(each) == max(map(merits, stated))]
    if len(best) > 1:
        raise _shared_by_splits(best)
    if best:
        _refuse_better_rivals(best[0], stated, overlaps)
    return next(iter(best), None)


def _refuse_better_rivals(
    chosen: Reading, readings: list[Reading], overlaps: Callable[[Ints], Floats]
) -> None:
    """Too few boxes to decide by may still be enough for doubt."""

    def on_truth(reading: Reading) -> bool:
        return bool((overlaps(reading.rows) >= evidence.SAME_OBJECT).all())

    better = [each for each in readings if each is not chosen and on_truth(each)]
    if not better or on_truth(chosen):
        return
    if better[0].kind == chosen.kind:
        raise _shared_by_splits([chosen, *better])
    raise AmbiguityError(
        "The predictions' image ids fit both the ids and the names of the ground truth's "
        "images. Choose with --image-ids names or --image-ids ids."
    )


def _shared_by_splits(readings: list[Reading]) -> AmbiguityError:
    return AmbiguityError(
        "The predicted images have names or ids that more than one split of the ground truth "
        f"has ({', '.join(each.split or NO_SPLIT for each in readings)}). Choose with --split."
    )


def _readings(kind: Kind, candidates: Candidates, splits: list[str | None]) -> list[Reading]:
    shared = dict.fromkeys(splits[row] for rows in candidates if len(rows) > 1 for row in rows)

    def only_row(rows: Sequence[int], split: str | None) -> int:
        if len(rows) > 1:
            rows = [row for row in rows if splits[row] == split]
        return rows[0] if len(rows) == 1 else -1

    return [
        Reading(kind, split, np.array([only_row(rows, split) for rows in candidates], np.int64))
        for split in list(shared) or [None]
    ]


def _confirmed(
    rivals: list[Reading], images: int, overlaps: Callable[[Ints], Floats]
) -> Reading | None:
    """The reading whose boxes lie on the truth. One without a rival has to beat chance."""
    if len(rivals) == 1 and images == 1:
        return rivals[0]
    ious = [overlaps(each.rows) for each in rivals]
    if len(rivals) == 1:
        ious.append(overlaps((rivals[0].rows + 1) % images))
    for reading, own in zip(rivals, ious):
        if all(evidence.lies_closer(own, other) for other in ious if other is not own):
            return reading
    return None


def refuse_namesakes(keys: Sequence[str], candidates: Candidates, truth: Dataset) -> None:
    """Images of one name in several folders of a split cannot be told apart by that name."""
    for key, rows in zip(keys, candidates):
        if len(rows) < 2:
            continue
        images = truth.images.select(["path", "split"]).take(rows).to_pydict()
        if len(set(images["split"])) < len(rows):
            raise AmbiguityError(
                f"The predicted image {key} fits several images of the ground truth "
                f"({listed(images['path'])}). Give the predictions the whole path of each image; "
                "in a results list, as file_name."
            )
