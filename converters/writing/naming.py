"""Names of classes, splits and images that a format and every file system can take."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import count

from annot.converters.reading.class_lists import is_class_list
from annot.converters.writing.job import Job
from annot.files.names import folded, is_layout, portable, split_folder, split_suffix
from annot.notes import Note, loss
from annot.schema import tables
from annot.schema.dataset import Dataset
from annot.schema.splits import split_name

CLASS_RENAMED = loss("class-renamed", "class", "renamed to suit the format")
SPLIT_RENAMED = loss("split-renamed", "split", "renamed to suit a file name")
IMAGE_RENAMED = loss("image-renamed", "image", "renamed, as its name was taken or not portable")


def fit_names(job: Job) -> None:
    dataset = job.dataset
    classes = _distinct(
        dataset.class_names,
        [job.format.class_name(name) for name in dataset.class_names],
        lambda row, name: name,
        lambda name, number: f"{name}_{number}",
    )
    if _report(job, CLASS_RENAMED, dataset.class_names, classes):
        dataset = replace(dataset, categories=tables.with_columns(dataset.categories, name=classes))

    old_splits = [name for name in dataset.splits if name is not None]
    wanted = [
        split_name(portable(job.format.split_name(name))) or f"{name}_" for name in old_splits
    ]
    new_splits = _distinct(old_splits, wanted, lambda row, name: folded(name), "{}_{}".format)
    splits = dataset.images["split"].to_pylist()
    if _report(job, SPLIT_RENAMED, old_splits, new_splits):
        splits = list(map(dict(zip(old_splits, new_splits)).get, splits))
        dataset = dataset.with_images(split=splits)

    paths = dataset.images["path"].to_pylist()
    new_paths = _image_paths(job, paths, splits)
    if _report(job, IMAGE_RENAMED, paths, new_paths):
        dataset = dataset.with_images(path=new_paths)
    job.dataset = dataset


def _image_paths(job: Job, paths: list[str], splits: list[str | None]) -> list[str]:
    label_files, own_splits = job.format.label_files, set(map(split_folder, {None, *splits}))

    @cache
    def folder(name: str) -> str:
        # A folder called `images` or `train` would be read back, and by YOLO tools, as layout.
        parts = map(portable, name.split("/")) if name else ()
        return "".join(f"{part}_/" if is_layout(part, own_splits) else f"{part}/" for part in parts)

    def cleaned(path: str) -> str:
        above, _, name = path.rpartition("/")
        name = portable(name)
        if label_files != "per split" and is_class_list(f"{split_suffix(name)[0]}.txt"):
            name = _numbered(name, 1)
        return folder(above) + name

    def key(row: int, path: str) -> Hashable:
        split = None if label_files == "per image, splits together" else splits[row]
        return split, folded(path if label_files == "per split" else split_suffix(path)[0])

    return _distinct(paths, list(map(cleaned, paths)), key, _numbered)


def distinct_stems(dataset: Dataset) -> list[str]:
    """A portable name of its own for each image, without a suffix, whatever its split."""
    stems = [
        "/".join(map(portable, split_suffix(p)[0].split("/")))
        for p in dataset.images["path"].to_pylist()
    ]
    return _distinct(stems, stems, lambda row, stem: folded(stem), "{}_{}".format)


def _numbered(path: str, number: int) -> str:
    stem, suffix = split_suffix(path)
    return f"{stem}_{number}{suffix}"


def _distinct(
    old: Sequence[str],
    wanted: list[str],
    key: Callable[[int, str], Hashable],
    numbered: Callable[[str, int], str],
) -> list[str]:
    """Number the names that clash. A name that needed no change has the first call on its key."""
    keys = [key(row, name) for row, name in enumerate(wanted)]
    taken = set(keys)
    if len(taken) == len(keys):
        return wanted
    names, numbers = list(wanted), dict[Hashable, Iterator[int]]()
    for row in sorted(range(len(old)), key=lambda row: old[row] != wanted[row]):
        if keys[row] in numbers:
            free = (numbered(wanted[row], number) for number in numbers[keys[row]])
            names[row] = next(name for name in free if key(row, name) not in taken)
            taken.add(key(row, names[row]))
        else:
            numbers[keys[row]] = count(2)
    return names


def _report(job: Job, note: Note, old: Sequence[str], new: Sequence[str]) -> bool:
    changes = [(None, None, f"{a!r} -> {b!r}") for a, b in zip(old, new) if a != b]
    job.notes.add_many(note, len(changes), changes)
    return bool(changes)
