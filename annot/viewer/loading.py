"""Putting a dataset into FiftyOne, once. What is there already is never overwritten."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from annot.converters.native.losses import stored_losses
from annot.converters.options import WriteOptions
from annot.converters.reading.api import read
from annot.converters.writing.api import write
from annot.errors import OutputError
from annot.evaluation.options import AS_GIVEN
from annot.files.scratch import is_scratch
from annot.logs import unlogged
from annot.schema.dataset import Dataset
from annot.viewer.contents import Contents
from annot.viewer.database import home
from annot.viewer.documents import sample_documents
from annot.viewer.layout import declare_fields, save_views


def fingerprint(contents: Contents, *, with_files: bool = True) -> str:
    """Without the files, it stays the same when the images are moved."""
    truth, evaluation = contents.whole, contents.evaluation
    # Only a threshold that the user gave tells two reviews of the same predictions apart.
    given = evaluation and evaluation.threshold_source == AS_GIVEN
    threshold = evaluation and (evaluation.threshold if given else evaluation.best_f1[1])
    digest = hashlib.sha256(repr(threshold).encode())
    digest.update(contents.image_rows.tobytes())
    files = [file and not is_scratch(file) and file for file in truth.images["file"].to_pylist()]
    digest.update(msgspec.json.encode([files if with_files else [], truth.categories.to_pydict()]))
    digest.update(
        msgspec.json.encode(truth.images.drop_columns(["file", "label_file"]).to_pydict())
    )
    for dataset in (truth, evaluation.paired.predictions) if evaluation else (truth,):
        for name in dataset.annotations.drop_columns("line").column_names:
            column = dataset.annotations[name]
            plain = pa.types.is_primitive(column.type)
            digest.update(
                column.to_numpy().tobytes() if plain else msgspec.json.encode(column.to_pylist())
            )
    return digest.hexdigest()


def load(contents: Contents, name: str | None, stem: str) -> Any:
    """The FiftyOne dataset. Without a `name`, one is made of `stem` and the data's fingerprint."""
    import fiftyone as fo

    key, labels_key = fingerprint(contents), fingerprint(contents, with_files=False)
    info = {"annot": key, "labels": labels_key, "losses": stored_losses(contents.whole.findings)}
    name = name or _earlier_name(stem[:60], info) or f"{stem[:60]}-{key[:8]}"
    if fo.dataset_exists(name):
        existing = fo.load_dataset(name)
        if not _holds(existing, info):
            whose = (
                "holds other data, and perhaps your edits"
                if "annot" in existing.info
                else "was not made by annot"
            )
            raise OutputError(f"The FiftyOne dataset {name!r} {whose}. Choose another --name.")
        if existing.info["annot"] != key:
            _point_at(existing, _keep_original(contents.whole, key))
        existing.info |= info
        existing.save()
        return existing

    # It gets its name only when it is whole. Until then FiftyOne counts it as temporary.
    dataset = fo.Dataset()
    with _quiet():
        declare_fields(dataset, contents)
        stamps = {
            "_dataset_id": dataset._doc.id,
            **dict.fromkeys(("created_at", "last_modified_at"), dataset.created_at),
        }
        samples = [
            each | stamps
            for each in sample_documents(contents, _keep_original(contents.whole, key))
        ]
        dataset._sample_collection.insert_many(samples)
        save_views(dataset, contents)
    dataset.default_classes = list(contents.truth.class_names)
    loaded = np.isin(np.arange(len(contents.whole)), [each["image_row"] for each in samples])
    dataset.info = info | {
        "format": contents.whole.format,
        "loaded": np.packbits(loaded).tobytes().hex(),
    }
    try:
        dataset.name = name
    except ValueError as error:
        raise OutputError(f"FiftyOne does not take the name {name!r}: {error}") from None
    dataset.persistent = True
    return dataset


def _holds(dataset: Any, info: dict[str, Any]) -> bool:
    """Whether a FiftyOne dataset was made of this data, perhaps before its images were moved."""
    if dataset.info.get("annot") == info["annot"]:
        return True
    same_labels = dataset.info.get("labels") == info["labels"]
    return bool(same_labels) and not all(map(os.path.isfile, dataset.values("filepath")))


def _earlier_name(stem: str, info: dict[str, Any]) -> str | None:
    import fiftyone as fo

    names = (name for name in fo.list_datasets() if name.rpartition("-")[0] == stem)
    return next((name for name in names if _holds(fo.load_dataset(name), info)), None)


def _point_at(dataset: Any, files: list[str | None]) -> None:
    """Give the samples their images' new files. Tags and edits stay."""
    rows, paths = dataset.values(["image_row", "filepath"])
    moved = [path if row is None else files[row] or path for row, path in zip(rows, paths)]
    dataset.set_values("filepath", moved)


@contextmanager
def _quiet() -> Iterator[None]:
    import fiftyone as fo
    from fiftyone.core.utils import SetAttributes, SuppressLogging

    with SuppressLogging(), SetAttributes(fo.config, show_progress_bars=False):
        yield


def loaded_rows(dataset: Any) -> set[int]:
    """The images of the original that were made into samples."""
    bits = np.unpackbits(np.frombuffer(bytes.fromhex(dataset.info["loaded"]), np.uint8))
    return set(np.flatnonzero(bits).tolist())


def original_folder(key: str) -> Path:
    return home() / "datasets" / key[:16]


def _keep_original(whole: Dataset, key: str) -> list[str | None]:
    """Store the labels for `pull`, and give the image files, which must outlive this process."""
    files = whole.images["file"].to_pylist()
    fleeting, folder = any(file and is_scratch(file) for file in files), original_folder(key)
    with unlogged():
        if not folder.exists():
            # Reviews can share these labels, so each keeps its own losses in FiftyOne.
            writing = WriteOptions(images="copy" if fleeting else "none")
            write(whole.with_findings(()), folder, "annot", writing=writing)
        return list(read(folder, "annot").images["file"].to_pylist()) if fleeting else files
