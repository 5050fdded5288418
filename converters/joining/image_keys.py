"""Which of the truth's images predictions mean by an id, a stem or a file name."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from annot.arrays import Floats, Ints
from annot.converters.joining import evidence
from annot.converters.joining.names import folders_agree
from annot.converters.parsing.values import is_integer_id
from annot.errors import AmbiguityError, DataError
from annot.files.finder import stem_key, stem_keys
from annot.files.names import dataset_path, fold_case
from annot.findings import list_text
from annot.schema.dataset import Dataset
from annot.schema.splits import NO_SPLIT

IMAGES_READ = "image-keys-read"

KeyKind = Literal["ids", "names", "positions"]
"""`positions` are the ids that the truth would get in COCO. They count only if boxes confirm them."""
Candidates = Sequence[Sequence[int]]
"""For each key of the predictions, the truth's images that it fits."""
IouFunction = Callable[[Ints], Floats]
"""Given the truth's image for each key, the IoU of some of the predicted boxes with the truth."""

# A mapping competes if it places at least this share of the keys that the best one places.
_MIN_RELATIVE_COVERAGE = 0.5


class ImageNames:
    """Looks up the truth's images by file name or stem."""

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
        """The rows of the images that this name can mean: those with the whole path, if any."""
        if is_stem and is_integer_id(name):
            return self._by_number.get(name, [])
        path = dataset_path(name, frozenset())
        rows = next(filter(None, map(self._by_stem.get, stem_keys(path, is_stem))), [])
        rows = [row for row in rows if folders_agree(path, self._paths[row])]
        exact = [row for row in rows if fold_case(self._paths[row]) == fold_case(path)]
        return exact or rows


class ImageMapping(NamedTuple):
    """One way to read the keys. `rows` has the truth's image for each key, or -1.

    A key that fits images of several splits is taken to mean the one in `split`.
    """

    kind: KeyKind
    split: str | None
    rows: Ints

    @property
    def placed(self) -> int:
        return int((self.rows >= 0).sum())


def choose_image_mapping(
    candidates: Mapping[KeyKind, Candidates],
    truth: Dataset,
    ious_of: IouFunction,
    split: str | None,
    likely_split: str | None = None,
) -> ImageMapping | None:
    """The one way to read the keys; None if no key fits an image.

    `split` is the user's choice, and `likely_split` what the name of the file suggests.
    """
    splits: list[str | None] = truth.images["split"].to_pylist()
    mappings = _distinct_mappings(candidates, splits)
    min_placed = _MIN_RELATIVE_COVERAGE * max((each.placed for each in mappings), default=0)
    plausible = [each for each in mappings if each.placed and each.placed >= min_placed]
    if len(plausible) == 1 and plausible[0].kind != "positions":
        return plausible[0]
    confirmed = _confirmed_by_boxes(plausible, len(truth), ious_of)
    if split is not None and any(each.split == split for each in mappings):
        if confirmed and confirmed.split not in (None, split):
            raise DataError(
                f"No image of {split} was predicted. The predictions have names or ids that "
                f"{split} has too, but their boxes are those of {confirmed.split}."
            )
        plausible = [each for each in mappings if each.placed and each.split in (None, split)]
        confirmed = _confirmed_by_boxes(plausible, len(truth), ious_of)
    if confirmed:
        return confirmed
    stated = [each for each in plausible if each.kind != "positions"]
    if not stated:
        return None
    chosen = _choose_without_boxes(stated, splits, likely_split)
    _refuse_if_another_fits(chosen, stated, ious_of)
    return chosen


def _distinct_mappings(
    candidates: Mapping[KeyKind, Candidates], splits: list[str | None]
) -> list[ImageMapping]:
    """For each kind of key, a mapping for each of the splits that share a key."""
    distinct: dict[bytes, ImageMapping] = {}
    for kind, by_key in candidates.items():
        sharing = dict.fromkeys(splits[row] for rows in by_key if len(rows) > 1 for row in rows)
        for split in list(sharing) or [None]:
            rows = np.array([_single_row(each, splits, split) for each in by_key], np.int64)
            distinct.setdefault(rows.tobytes(), ImageMapping(kind, split, rows))
    return list(distinct.values())


def _single_row(rows: Sequence[int], splits: list[str | None], split: str | None) -> int:
    if len(rows) > 1:
        rows = [row for row in rows if splits[row] == split]
    return rows[0] if len(rows) == 1 else -1


def _confirmed_by_boxes(
    mappings: list[ImageMapping], image_count: int, ious_of: IouFunction
) -> ImageMapping | None:
    """The mapping under which the boxes lie on the truth, and under no other."""
    if len(mappings) == 1 and image_count == 1:
        return mappings[0]
    all_ious = [ious_of(each.rows) for each in mappings]
    if len(mappings) == 1:
        # A mapping without a competitor has to beat chance: itself, shifted by one image.
        all_ious.append(ious_of((mappings[0].rows + 1) % image_count))
    for mapping, ious in zip(mappings, all_ious):
        if all(evidence.fits_better(ious, other) for other in all_ious if other is not ious):
            return mapping
    return None


def _choose_without_boxes(
    mappings: list[ImageMapping], splits: list[str | None], likely_split: str | None
) -> ImageMapping:
    """Prefer more keys placed, then ids to names, then a single split, then the likely split."""

    def priority(mapping: ImageMapping) -> tuple[int, bool, bool, bool]:
        touched = {splits[row] for row in mapping.rows.tolist() if row >= 0}
        is_likely = likely_split is not None and mapping.split == likely_split
        return mapping.placed, mapping.kind == "ids", len(touched) == 1, is_likely

    highest = max(map(priority, mappings))
    best = [each for each in mappings if priority(each) == highest]
    if len(best) > 1:
        raise _ambiguous_split_error(best)
    return best[0]


def _refuse_if_another_fits(
    chosen: ImageMapping, mappings: list[ImageMapping], ious_of: IouFunction
) -> None:
    """Too few boxes to decide by may still be enough for doubt."""

    def fits(mapping: ImageMapping) -> bool:
        return bool((ious_of(mapping.rows) >= evidence.SAME_OBJECT).all())

    better = [each for each in mappings if each is not chosen and fits(each)]
    if not better or fits(chosen):
        return
    if better[0].kind == chosen.kind:
        raise _ambiguous_split_error([chosen, *better])
    raise AmbiguityError(
        "The predictions' image ids fit both the ids and the names of the ground truth's "
        "images. Choose with --image-ids names or --image-ids ids."
    )


def _ambiguous_split_error(mappings: list[ImageMapping]) -> AmbiguityError:
    return AmbiguityError(
        "The predicted images have names or ids that more than one split of the ground truth "
        f"has ({', '.join(each.split or NO_SPLIT for each in mappings)}). Choose with --split."
    )


def refuse_ambiguous_names(keys: Sequence[str], candidates: Candidates, truth: Dataset) -> None:
    """Images of one name in several folders of a split cannot be told apart by that name."""
    for key, rows in zip(keys, candidates):
        if len(rows) < 2:
            continue
        images = truth.images.select(["path", "split"]).take(rows).to_pydict()
        if len(set(images["split"])) < len(rows):
            raise AmbiguityError(
                f"The predicted image {key} fits several images of the ground truth "
                f"({list_text(images['path'])}). Give the predictions the whole path of each image; "
                "in a results list, as file_name."
            )
