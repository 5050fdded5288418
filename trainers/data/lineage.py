"""The images that a model has met in earlier runs, so that training on does not change their splits."""

import os
from collections.abc import Hashable, Sequence
from pathlib import Path

import msgspec
import numpy as np
import pyarrow.parquet as pq

from annot.duplicates.related import origin
from annot.duplicates.search import Duplicates, Labels
from annot.errors import DataError
from annot.files.fingerprints import Fingerprint, fingerprint
from annot.output.staging import added_files
from annot.prepare.options import USUAL_SHARES
from annot.runs import DATA, MODEL, is_run, open_run, run_data
from annot.schema.dataset import Dataset

LINEAGE = "lineage.json"
_SPLITS = list(USUAL_SHARES)


class Met(msgspec.Struct, frozen=True):
    """An image that a run used. Where it is stored, `file` is relative to the run."""

    path: str
    split: str
    file: str | None
    fingerprint: Fingerprint | None


def parent_run(model: str | None) -> Path | None:
    """The run that `--model` names, by its folder or by the model in it."""
    named = model or os.environ.get("ANNOT_MODEL")
    if not named:
        return None
    folder = Path(named)
    if folder.name == MODEL and not is_run(folder):
        folder = folder.parent
    return folder if is_run(folder) else None


def stored_fingerprints(run: Path) -> list[Fingerprint | None]:
    """Those of all a run's images when it started. A run of version 1 has none."""
    table = pq.read_table(run / DATA / "images.parquet")
    if "file_size" not in table.column_names:
        return [None] * len(table)
    pairs = zip(table["file_size"].to_pylist(), table["file_checksum"].to_pylist())
    return [None if size is None else Fingerprint(size, checksum) for size, checksum in pairs]


def lineage_of(model: str | None) -> list[Met]:
    """What the run that `model` names has used, and the runs that it started from."""
    run = parent_run(model)
    if run is None:
        return []
    data = run_data(open_run(run))
    columns = (data.whole.images[name].to_pylist() for name in ("path", "split", "file"))
    own = [
        Met(path, split, file, known or (fingerprint(file) if file else None))
        for path, split, file, known, used in zip(*columns, stored_fingerprints(run), data.used)
        if used and split in _SPLITS
    ]
    known = {(each.path, each.split, each.fingerprint) for each in own}
    older = (each for each in _load(run) if (each.path, each.split, each.fingerprint) not in known)
    return [*own, *older]


def _load(run: Path) -> list[Met]:
    file = run / LINEAGE
    try:
        stored = msgspec.json.decode(file.read_bytes(), type=list[Met]) if file.exists() else []
    except (OSError, ValueError) as error:
        raise DataError(f"{file}: {error}") from None
    return [
        msgspec.structs.replace(each, file=each.file and str(run / each.file)) for each in stored
    ]


def save_lineage(lineage: Sequence[Met], run: Path) -> None:
    """The earlier runs may be gone by the time that another starts from this one."""
    stored = [
        msgspec.structs.replace(each, file=each.file and _relative(each.file, run))
        for each in lineage
    ]
    with added_files(run) as folder:
        (folder / LINEAGE).write_bytes(msgspec.json.encode(stored) + b"\n")


def _relative(file: str, run: Path) -> str:
    try:
        return Path(os.path.relpath(os.path.realpath(file), run.resolve())).as_posix()
    except ValueError:  # another drive
        return file


def earlier_splits(dataset: Dataset, lineage: Sequence[Met]) -> list[str | None]:
    """The split in which the model met each image, or a copy of it. Of several, train counts."""
    if not lineage:
        return [None] * len(dataset)
    paths, files = (dataset.images[name].to_pylist() for name in ("path", "file"))
    prints = list(map(fingerprint, files))
    exact = _first_splits([((each.path, each.fingerprint), each.split) for each in lineage])
    found = [exact.get(key) for key in zip(paths, prints)]
    if None not in found:
        return found
    present = set(zip(paths, prints))
    absent = [each for each in lineage if (each.path, each.fingerprint) not in present]
    renamed = _first_splits([(each.fingerprint, each.split) for each in absent if each.fingerprint])
    found = [split or renamed.get(own) for split, own in zip(found, prints)]
    if None not in found:
        return found

    now = set(prints)
    absent = [each for each in absent if each.fingerprint not in now]
    kept = [each for each in absent if each.file and fingerprint(each.file) == each.fingerprint]
    labels = Labels.of(dataset)
    labels = labels._replace(offsets=np.pad(labels.offsets, (0, len(kept)), mode="edge"))
    groups = Duplicates([*files, *(each.file for each in kept)], labels).groups.tolist()
    met = zip(groups, [*found, *(each.split for each in kept)])
    copied = _first_splits([(group, split) for group, split in met if split])
    found = [split or copied.get(group) for split, group in zip(found, groups)]

    # A file that was saved anew in place is still the image that the run used.
    in_place = _first_splits([(os.path.realpath(e.file), e.split) for e in absent if e.file])
    found = [split or in_place.get(os.path.realpath(file)) for split, file in zip(found, files)]

    # A name is all that ties a tile to its photograph, or an image to a file that is gone.
    # Other pictures may share it, so it never overrules the data's own split.
    named = _first_splits([(origin(each.path), each.split) for each in absent])
    compared = {each.path for each in kept}
    for row in np.flatnonzero(dataset.in_split(None)).tolist():
        if not found[row] and paths[row] not in compared:
            found[row] = named.get(origin(paths[row]))
    return found


def _first_splits(keyed: Sequence[tuple[Hashable, str]]) -> dict[Hashable, str]:
    """For each key, the first of train, val and test that it has."""
    return dict(sorted(keyed, key=lambda pair: _SPLITS.index(pair[1]), reverse=True))
