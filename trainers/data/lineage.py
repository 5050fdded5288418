"""The images that a model's earlier runs used, so that further training keeps their splits."""

import os
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path

import msgspec
import numpy as np
import pyarrow.parquet as pq

from annot.duplicates.image_set import ImageLabels
from annot.duplicates.related import original_name
from annot.duplicates.search import Duplicates
from annot.errors import DataError
from annot.files.fingerprints import Fingerprint, fingerprint
from annot.output.staging import staged_additions
from annot.prepare.options import DEFAULT_SHARES
from annot.runs import DATA_DIR, MODEL_DIR, is_run, load_run_data, open_run
from annot.schema.dataset import Dataset

LINEAGE_FILE = "lineage.json"
SPLITS = list(DEFAULT_SHARES)

Splits = list[str | None]


class UsedImage(msgspec.Struct, frozen=True):
    """An image that a run used. Where it is stored, `file` is relative to the run."""

    path: str
    split: str
    file: str | None
    fingerprint: Fingerprint | None


def lineage_of(model: str | None) -> list[UsedImage]:
    """The images of the run that `model` names, and of the runs that it started from."""
    run = _run_folder(model) if model else None
    if run is None:
        return []
    data = load_run_data(open_run(run))
    columns = (data.whole.images[name].to_pylist() for name in ("path", "split", "file"))
    images = []
    for path, split, file, content, used in zip(*columns, stored_fingerprints(run), data.used):
        if used and split in SPLITS:
            if content is None and file:
                content = fingerprint(file)
            images.append(UsedImage(path, split, file, content))
    listed = {(each.path, each.split, each.fingerprint) for each in images}
    older = _load_lineage(run)
    return images + [e for e in older if (e.path, e.split, e.fingerprint) not in listed]


def _run_folder(model: str) -> Path | None:
    """The run that `--model` names, by its folder or by the model in it."""
    folder = Path(model)
    if folder.name == MODEL_DIR and not is_run(folder):
        folder = folder.parent
    return folder if is_run(folder) else None


def stored_fingerprints(run: Path) -> list[Fingerprint | None]:
    """Those of all a run's images when it started. A run of version 1 has none."""
    table = pq.read_table(run / DATA_DIR / "images.parquet")
    if "file_size" not in table.column_names:
        return [None] * len(table)
    pairs = zip(table["file_size"].to_pylist(), table["file_checksum"].to_pylist())
    return [None if size is None else Fingerprint(size, checksum) for size, checksum in pairs]


def _load_lineage(run: Path) -> list[UsedImage]:
    file = run / LINEAGE_FILE
    if not file.exists():
        return []
    try:
        stored = msgspec.json.decode(file.read_bytes(), type=list[UsedImage])
    except (OSError, ValueError) as error:
        raise DataError(f"{file}: {error}") from None
    return [
        msgspec.structs.replace(each, file=str(run / each.file)) if each.file else each
        for each in stored
    ]


def save_lineage(lineage: Sequence[UsedImage], run: Path) -> None:
    """The earlier runs may be gone by the time that another starts from this one."""
    stored = [
        msgspec.structs.replace(each, file=_relative(each.file, run)) if each.file else each
        for each in lineage
    ]
    with staged_additions(run) as folder:
        (folder / LINEAGE_FILE).write_bytes(msgspec.json.encode(stored) + b"\n")


def _relative(file: str, run: Path) -> str:
    try:
        return Path(os.path.relpath(os.path.realpath(file), run.resolve())).as_posix()
    except ValueError:  # another drive
        return file


def earlier_splits(dataset: Dataset, lineage: Sequence[UsedImage]) -> Splits:
    """The split that each image, or a copy of it, had in earlier runs. Of several, train counts.

    The surest and cheapest clues come first, and each is asked only about the images left over.
    """
    splits: Splits = [None] * len(dataset)
    if not lineage:
        return splits
    paths, files = (dataset.images[name].to_pylist() for name in ("path", "file"))
    contents = list(map(fingerprint, files))

    # The same name and content.
    keys = list(zip(paths, contents))
    splits = _fill(splits, keys, [((each.path, each.fingerprint), each.split) for each in lineage])
    if None not in splits:
        return splits

    # The same content under another name.
    known_keys = set(keys)
    absent = [each for each in lineage if (each.path, each.fingerprint) not in known_keys]
    splits = _fill(splits, contents, [(e.fingerprint, e.split) for e in absent if e.fingerprint])
    if None not in splits:
        return splits

    # A duplicate, which only a file that is still as the run had it can show.
    known_contents = set(contents)
    absent = [each for each in absent if each.fingerprint not in known_contents]
    intact = [each for each in absent if each.file and fingerprint(each.file) == each.fingerprint]
    splits = _fill_from_duplicates(splits, dataset, intact)

    # A file that was saved anew in place is still the image that the run used.
    by_location = [(os.path.realpath(each.file), each.split) for each in absent if each.file]
    splits = _fill(splits, map(os.path.realpath, files), by_location)

    # A name is all that ties a tile to its photograph, or an image to a file that is gone.
    # Other pictures may share it, so it never overrules the data's own split.
    by_name = _split_by_key([(original_name(each.path), each.split) for each in absent])
    compared = {each.path for each in intact}
    for row in np.flatnonzero(dataset.in_split(None)).tolist():
        if not splits[row] and paths[row] not in compared:
            splits[row] = by_name.get(original_name(paths[row]))
    return splits


def _fill_from_duplicates(splits: Splits, dataset: Dataset, earlier: list[UsedImage]) -> Splits:
    files = [*dataset.images["file"].to_pylist(), *(each.file for each in earlier)]
    labels = ImageLabels.of(dataset)
    # The earlier images go in as images without boxes.
    labels = labels._replace(offsets=np.pad(labels.offsets, (0, len(earlier)), mode="edge"))
    groups = Duplicates(files, labels).groups.tolist()
    every_split = [*splits, *(each.split for each in earlier)]
    known = [(group, split) for group, split in zip(groups, every_split) if split]
    return _fill(splits, groups, known)


def _fill(
    splits: Splits, keys: Iterable[Hashable], known: Sequence[tuple[Hashable, str]]
) -> Splits:
    """Give each image that has no split yet the one that `known` has for its key."""
    by_key = _split_by_key(known)
    return [split or by_key.get(key) for split, key in zip(splits, keys)]


def _split_by_key(known: Sequence[tuple[Hashable, str]]) -> dict[Hashable, str]:
    """For each key, the first of train, val and test that it has."""
    return dict(sorted(known, key=lambda pair: SPLITS.index(pair[1]), reverse=True))
