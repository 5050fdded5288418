"""Joining two datasets by image path and class name, never by id."""

import posixpath
from collections import Counter
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from annot.arrays import Ints, Mask
from annot.schema.dataset import Dataset

# A split counts as predicted if its share of predicted images is more than this much of the highest.
_MIN_RELATIVE_SHARE = 0.5


def _stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0].casefold()


# What identifies an image, from the strictest key to the loosest.
_KEYS: tuple[Callable[[str, str | None], Hashable], ...] = (
    lambda path, split: (split, path),
    lambda path, split: (split, posixpath.splitext(path)[0]),
    lambda path, split: path,
    lambda path, split: (split, _stem(path)),
    lambda path, split: _stem(path),
)


def match_images(dataset: Dataset, other: Dataset) -> Ints:
    """For each image of `dataset`, its row in `other`, or -1.

    Looser keys, down to the bare stem, count only where they single out one image in each dataset
    and do not contradict what both say of its folder.
    """
    table, other_table = (each.images.select(["path", "split"]) for each in (dataset, other))
    if table.equals(other_table):
        return np.arange(len(dataset))
    paths, splits = table.to_pydict().values()
    other_paths, other_splits = other_table.to_pydict().values()
    matches = np.full(len(paths), -1)
    for key in _KEYS:
        if (matches >= 0).all():
            break
        rows = _rows_by_unique_key(list(map(key, paths, splits)))
        other_rows = _rows_by_unique_key(list(map(key, other_paths, other_splits)))
        taken = set(matches.tolist())
        for value in rows.keys() & other_rows.keys():
            row, other_row = rows[value], other_rows[value]
            both_free = matches[row] < 0 and other_row not in taken
            if both_free and folders_agree(paths[row], other_paths[other_row]):
                matches[row] = other_row
    return matches


def _rows_by_unique_key(keys: list[Hashable]) -> dict[Hashable, int]:
    counts = Counter(keys)
    return {key: row for row, key in enumerate(keys) if counts[key] == 1}


def folders_agree(first: str, second: str) -> bool:
    """Whether two paths have the same folders, from the file upwards, as far as both go."""
    if first == second:
        return True
    first_folders, second_folders = first.split("/")[:-1], second.split("/")[:-1]
    return all(a == b for a, b in zip(reversed(first_folders), reversed(second_folders)))


def predicted_splits(truth: Dataset, predicted: Mask) -> list[str | None]:
    """The splits that predictions on these images are for.

    A split is left out if its share of predicted images is at most half that of another. Images
    without objects do not count against it, since many formats name only those with a detection.
    """
    expected = predicted | (np.diff(truth.offsets) > 0)
    shares = {
        split: predicted[expected & truth.in_split(split)].mean()
        for split in truth.splits
        if predicted[truth.in_split(split)].any()
    }
    cutoff = _MIN_RELATIVE_SHARE * max(shares.values(), default=0)
    return [split for split, share in shares.items() if share > cutoff]


def match_classes(dataset: Dataset, other: Dataset) -> Ints:
    """For each class of `dataset`, its row in `other`, or -1."""
    rows = {name: row for row, name in enumerate(other.class_names)}
    return np.array([rows.get(name, -1) for name in dataset.class_names], dtype=np.int64)


# Many checkpoints trained on COCO kept the names that Pascal VOC and Darknet have for its classes.
_OLDER_COCO_NAMES = {
    "aeroplane": "airplane",
    "motorbike": "motorcycle",
    "sofa": "couch",
    "tvmonitor": "tv",
    "doughnut": "donut",
    "hairdryer": "hairdrier",
}


def _normalize(name: str) -> str:
    """Equal for names that differ in case or word breaks, or as COCO's older and newer ones do."""
    joined = "".join(name.casefold().replace("_", " ").replace("-", " ").split())
    return _OLDER_COCO_NAMES.get(joined, joined)


def find_class_rows(names: Sequence[str], others: Sequence[str]) -> list[int | None]:
    """Where each name is among the others, in any spelling. Several may get the same place."""
    rows: dict[str, int] = {}
    for row, name in enumerate(others):
        rows.setdefault(_normalize(name), row)
    return [others.index(name) if name in others else rows.get(_normalize(name)) for name in names]


def match_spelling(names: Sequence[str], others: Sequence[str]) -> list[str]:
    """The names as the others spell them. A name that could be several of those stays as it is."""
    own_spellings = _by_normal_form(set(names).difference(others))
    other_spellings = _by_normal_form(set(others).difference(names))
    replacements = {
        spellings[0]: other_spellings[key][0]
        for key, spellings in own_spellings.items()
        if len(spellings) == 1 and len(other_spellings.get(key, ())) == 1
    }
    return [replacements.get(name, name) for name in names]


def _by_normal_form(names: set[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(_normalize(name), []).append(name)
    return groups
