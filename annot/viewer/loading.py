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

from annot.converters.native.losses import losses_to_json
from annot.converters.options import WriteOptions
from annot.converters.reading.api import read
from annot.converters.writing.api import write
from annot.errors import OutputError
from annot.files.scratch import any_scratch, is_scratch
from annot.logs import findings_not_logged
from annot.schema.dataset import Dataset
from annot.viewer.contents import Contents
from annot.viewer.database import home
from annot.viewer.documents import sample_documents
from annot.viewer.layout import declare_fields, save_views

# FiftyOne limits the length of a name, which is a prefix and the start of the fingerprint.
_MAX_PREFIX_LENGTH = 60
_KEY_LENGTH_IN_NAME = 8
_KEY_LENGTH_IN_FOLDER = 16


def load_dataset(contents: Contents, name: str | None, prefix: str) -> Any:
    """The FiftyOne dataset. Without a `name`, one is made of `prefix` and the data's fingerprint."""
    import fiftyone as fo

    key = _fingerprint(contents, with_files=True)
    info = {
        "annot": key,
        "labels": _fingerprint(contents, with_files=False),
        "losses": losses_to_json(contents.whole.findings),
    }
    if not name:
        prefix = prefix[:_MAX_PREFIX_LENGTH]
        name = _earlier_name(prefix, info) or f"{prefix}-{key[:_KEY_LENGTH_IN_NAME]}"
    if fo.dataset_exists(name):
        return _reopen(fo.load_dataset(name), contents, info)
    return _create(name, contents, info)


def _reopen(dataset: Any, contents: Contents, info: dict[str, Any]) -> Any:
    if not _holds(dataset, info):
        if "annot" in dataset.info:
            problem = "holds other data, and perhaps your edits"
        else:
            problem = "was not made by annot"
        raise OutputError(
            f"The FiftyOne dataset {dataset.name!r} {problem}. Choose another --name."
        )
    if dataset.info["annot"] != info["annot"]:
        _update_file_paths(dataset, _store_original(contents.whole, info["annot"]))
    dataset.info |= info
    dataset.save()
    return dataset


def _create(name: str, contents: Contents, info: dict[str, Any]) -> Any:
    import fiftyone as fo

    # It gets its name only when it is whole. Until then FiftyOne counts it as temporary.
    dataset = fo.Dataset()
    with quiet():
        declare_fields(dataset, contents)
        common = {
            "_dataset_id": dataset._doc.id,
            "created_at": dataset.created_at,
            "last_modified_at": dataset.created_at,
        }
        files = _store_original(contents.whole, info["annot"])
        samples = [each | common for each in sample_documents(contents, files)]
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


def _fingerprint(contents: Contents, *, with_files: bool) -> str:
    """Without the files, it stays the same when the images are moved.

    Stored reviews are found by it, so what goes into it must not change.
    """
    whole = contents.whole
    digest = hashlib.sha256(repr(_threshold_key(contents)).encode())
    digest.update(contents.image_rows.tobytes())
    files = list(map(_file_key, whole.images["file"].to_pylist())) if with_files else []
    digest.update(msgspec.json.encode([files, whole.categories.to_pydict()]))
    images = whole.images.drop_columns(["file", "label_file"])
    digest.update(msgspec.json.encode(images.to_pydict()))
    datasets = [whole]
    if contents.evaluation:
        datasets.append(contents.evaluation.aligned.predictions)
    for dataset in datasets:
        for column in dataset.annotations.drop_columns("line").columns:
            if pa.types.is_primitive(column.type):
                digest.update(column.to_numpy().tobytes())
            else:
                digest.update(msgspec.json.encode(column.to_pylist()))
    return digest.hexdigest()


def _threshold_key(contents: Contents) -> float | None:
    """Only a threshold that the user chose tells two reviews of the same predictions apart."""
    if contents.evaluation is None:
        return None
    if contents.custom_threshold:
        return contents.evaluation.threshold
    return contents.evaluation.best_f1.threshold


def _file_key(file: str | None) -> str | bool | None:
    """A temporary file has another path in every process."""
    return False if file and is_scratch(file) else file


def _holds(dataset: Any, info: dict[str, Any]) -> bool:
    """Whether a FiftyOne dataset was made of this data, perhaps before its images were moved."""
    if dataset.info.get("annot") == info["annot"]:
        return True
    same_labels = dataset.info.get("labels") == info["labels"]
    return bool(same_labels) and not all(map(os.path.isfile, dataset.values("filepath")))


def _earlier_name(prefix: str, info: dict[str, Any]) -> str | None:
    import fiftyone as fo

    names = (name for name in fo.list_datasets() if name.rpartition("-")[0] == prefix)
    return next((name for name in names if _holds(fo.load_dataset(name), info)), None)


def _update_file_paths(dataset: Any, files: list[str | None]) -> None:
    """Give the samples their images' new files. Tags and edits stay."""
    rows, paths = dataset.values(["image_row", "filepath"])
    for index, row in enumerate(rows):
        if row is not None and files[row]:
            paths[index] = files[row]
    dataset.set_values("filepath", paths)


@contextmanager
def quiet() -> Iterator[None]:
    import fiftyone as fo
    from fiftyone.core.utils import SetAttributes, SuppressLogging

    with SuppressLogging(), SetAttributes(fo.config, show_progress_bars=False):
        yield


def loaded_rows(dataset: Any) -> set[int]:
    """The images of the original that were made into samples."""
    bits = np.unpackbits(np.frombuffer(bytes.fromhex(dataset.info["loaded"]), np.uint8))
    return set(np.flatnonzero(bits).tolist())


def original_folder(key: str) -> Path:
    return home() / "datasets" / key[:_KEY_LENGTH_IN_FOLDER]


def _store_original(whole: Dataset, key: str) -> list[str | None]:
    """Store the labels for `pull`, and give the image files, which must outlive this process."""
    files = whole.images["file"].to_pylist()
    temporary = any_scratch(files)
    folder = original_folder(key)
    with findings_not_logged():
        if not folder.exists():
            # Reviews can share these labels, so each keeps its own losses in FiftyOne.
            writing = WriteOptions(images="copy" if temporary else "none")
            write(whole.with_findings(()), folder, "annot", writing=writing)
        return list(read(folder, "annot").images["file"].to_pylist()) if temporary else files
