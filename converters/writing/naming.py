"""Names of classes, splits and images that a format and every file system can take."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import count

from annot.converters.reading.class_lists import is_class_list
from annot.converters.writing.job import Job, image_stems
from annot.files.names import (
    fold_case,
    folder_for_split,
    is_layout_folder,
    portable_name,
    stem_and_suffix,
)
from annot.notes import Note, loss
from annot.schema import tables
from annot.schema.dataset import Dataset
from annot.schema.splits import split_name

_CLASS_RENAMED = loss("class-renamed", "class", "renamed to suit the format")
_SPLIT_RENAMED = loss("split-renamed", "split", "renamed to suit a file name")
_IMAGE_RENAMED = loss("image-renamed", "image", "renamed, as its name was taken or not portable")


def fit_names(job: Job) -> None:
    _rename_classes(job)
    _rename_splits(job)
    _rename_images(job)


def _rename_classes(job: Job) -> None:
    old = job.dataset.class_names
    wanted = list(map(job.format.class_name, old))
    new = _make_unique(old, wanted, key=lambda row, name: name)
    if _report_renamed(job, _CLASS_RENAMED, old, new):
        categories = tables.with_columns(job.dataset.categories, name=new)
        job.dataset = replace(job.dataset, categories=categories)


def _rename_splits(job: Job) -> None:
    old = [name for name in job.dataset.splits if name is not None]
    # A name that would be read back as no split at all gains an underscore.
    wanted = [split_name(portable_name(job.format.split_name(name))) or f"{name}_" for name in old]
    new = _make_unique(old, wanted, key=lambda row, name: fold_case(name))
    if _report_renamed(job, _SPLIT_RENAMED, old, new):
        renamed = dict(zip(old, new))
        splits = job.dataset.images["split"].to_pylist()
        job.dataset = job.dataset.with_images(split=list(map(renamed.get, splits)))


def _rename_images(job: Job) -> None:
    old = job.dataset.images["path"].to_pylist()
    splits = job.dataset.images["split"].to_pylist()
    split_folders = set(map(folder_for_split, {None, *splits}))
    has_label_file_each = job.format.label_files != "per split"
    splits_share_names = job.format.label_files == "per image, splits together"

    @cache
    def safe_folder(name: str) -> str:
        # A folder called `images` or `train` would be read back, and by YOLO tools, as layout.
        parts = map(portable_name, name.split("/")) if name else ()
        return "".join(
            f"{part}_/" if is_layout_folder(part, split_folders) else f"{part}/" for part in parts
        )

    def safe_path(path: str) -> str:
        folder, _, name = path.rpartition("/")
        name = portable_name(name)
        # The label file of `classes.jpg` would be taken for the list of classes.
        if has_label_file_each and is_class_list(f"{stem_and_suffix(name)[0]}.txt"):
            name = _number_before_suffix(name, 1)
        return safe_folder(folder) + name

    def key(row: int, path: str) -> Hashable:
        split = None if splits_share_names else splits[row]
        return split, fold_case(stem_and_suffix(path)[0] if has_label_file_each else path)

    new = _make_unique(old, list(map(safe_path, old)), key, _number_before_suffix)
    if _report_renamed(job, _IMAGE_RENAMED, old, new):
        job.dataset = job.dataset.with_images(path=new)


def distinct_stems(dataset: Dataset) -> list[str]:
    """A portable name of its own for each image, without a suffix, whatever its split."""
    names = ["/".join(map(portable_name, stem.split("/"))) for stem in image_stems(dataset)]
    return _make_unique(names, names, key=lambda row, name: fold_case(name))


def _number_at_end(name: str, number: int) -> str:
    return f"{name}_{number}"


def _number_before_suffix(path: str, number: int) -> str:
    stem, suffix = stem_and_suffix(path)
    return f"{stem}_{number}{suffix}"


def _make_unique(
    old: Sequence[str],
    wanted: list[str],
    key: Callable[[int, str], Hashable],
    add_number: Callable[[str, int], str] = _number_at_end,
) -> list[str]:
    """Number the wanted names whose keys clash. Of those, one that equals its old name keeps it."""
    keys = [key(row, name) for row, name in enumerate(wanted)]
    taken = set(keys)
    if len(taken) == len(keys):
        return wanted
    names = list(wanted)
    next_numbers: dict[Hashable, Iterator[int]] = {}
    unchanged_first = sorted(range(len(old)), key=lambda row: old[row] != wanted[row])
    for row in unchanged_first:
        if keys[row] in next_numbers:
            numbered = (add_number(wanted[row], number) for number in next_numbers[keys[row]])
            names[row] = next(name for name in numbered if key(row, name) not in taken)
            taken.add(key(row, names[row]))
        else:
            next_numbers[keys[row]] = count(2)
    return names


def _report_renamed(job: Job, note: Note, old: Sequence[str], new: Sequence[str]) -> bool:
    """Whether any name changed."""
    changes = [(None, None, f"{was!r} -> {now!r}") for was, now in zip(old, new) if was != now]
    job.notes.add_many(note, len(changes), changes)
    return bool(changes)
