"""Putting a dataset into FiftyOne, once. What is there already is never overwritten."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from annot.converters.reading import read
from annot.converters.writing import write
from annot.logs import unlogged
from annot.media.scratch import is_scratch
from annot.schema.dataset import Dataset
from annot.schema.errors import OutputError
from annot.viewer.contents import Contents
from annot.viewer.database import home
from annot.viewer.documents import sample_documents
from annot.viewer.layout import declare_fields, save_views


def fingerprint(contents: Contents) -> str:
    truth, evaluation = contents.whole, contents.evaluation
    digest = hashlib.sha256(repr(evaluation and evaluation.threshold).encode())
    digest.update(contents.image_rows.tobytes())
    files = [file and not is_scratch(file) and file for file in truth.images["file"].to_pylist()]
    digest.update(msgspec.json.encode([files, truth.categories.to_pydict()]))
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

    key = fingerprint(contents)
    name = name or f"{stem[:60]}-{key[:8]}"
    if fo.dataset_exists(name):
        existing = fo.load_dataset(name)
        if existing.info.get("annot") != key:
            whose = (
                "holds other data, and perhaps your edits"
                if "annot" in existing.info
                else "was not made by annot"
            )
            raise OutputError(f"The FiftyOne dataset {name!r} {whose}. Choose another --name.")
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
    dataset.info = {
        "annot": key,
        "format": contents.whole.format,
        "loaded": np.packbits(loaded).tobytes().hex(),
    }
    try:
        dataset.name = name
    except ValueError as error:
        raise OutputError(f"FiftyOne does not take the name {name!r}: {error}") from None
    dataset.persistent = True
    return dataset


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
            write(whole, folder, "annot", images="copy" if fleeting else "none")
        return list(read(folder, "annot").images["file"].to_pylist()) if fleeting else files
