"""Putting a dataset into FiftyOne, once. What is there already is never overwritten."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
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
from annot.viewer.fields import MARK_FIELDS, TRUTH, Document, label_list, labels_in, list_path
from annot.viewer.layout import configure_app, declare_fields, declare_skeleton
from annot.viewer.patches import PatchSync
from annot.viewer.previews import file_fields
from annot.viewer.views import save_views

# FiftyOne limits the length of a name, which is a prefix and the start of the fingerprint.
_MAX_PREFIX_LENGTH = 60
_KEY_LENGTH_IN_NAME = 8
_KEY_LENGTH_IN_FOLDER = 16
_RENEWED_FIELDS = ("filepath", "original", "findings", "suspicion")


def load_dataset(contents: Contents, name: str | None, prefix: str) -> Any:
    """The FiftyOne dataset. Without a `name`, one is made of `prefix` and the data's fingerprint."""
    import fiftyone as fo

    info = _fingerprints(contents) | {
        "losses": losses_to_json(contents.whole.findings),
        "format": contents.format,
        "marks": _marks_key(contents),
    }
    name = name or _default_name(prefix[:_MAX_PREFIX_LENGTH], contents, info)
    if fo.dataset_exists(name):
        return _reopen(fo.load_dataset(name), contents, info)
    return _create(name, contents, info)


def _reopen(dataset: Any, contents: Contents, info: dict[str, Any]) -> Any:
    if not _holds(dataset, contents, info):
        if "annot" in dataset.info:
            problem = "holds other data, and perhaps your edits"
        else:
            problem = "was not made by annot"
        raise OutputError(
            f"The FiftyOne dataset {dataset.name!r} {problem}. Choose another --name."
        )
    if any(dataset.info.get(key) != info[key] for key in ("annot", "marks")):
        _fill(dataset, contents, info, loaded_rows(dataset))
    dataset.info = dataset.info | info
    dataset.save()
    return dataset


def _create(name: str, contents: Contents, info: dict[str, Any]) -> Any:
    import fiftyone as fo

    # It gets its name only when it is whole. Until then FiftyOne counts it as temporary.
    dataset = fo.Dataset()
    _fill(dataset, contents, info, set())
    declare_skeleton(dataset, contents)
    dataset.default_classes = list(contents.truth.class_names)
    dataset.info = dataset.info | info
    try:
        dataset.name = name
    except ValueError as error:
        raise OutputError(f"FiftyOne does not take the name {name!r}: {error}") from None
    dataset.persistent = True
    return dataset


def _fill(dataset: Any, contents: Contents, info: dict[str, Any], loaded: set[int]) -> None:
    """Add the images that have not been `loaded` yet, and give the others new files and marks."""
    files = _store_original(contents.whole, info["annot"])
    samples = list(sample_documents(contents, file_fields(files, contents.image_rows.tolist())))
    with quiet():
        declare_fields(dataset, contents)
        if loaded:
            _renew(dataset, {each["image_row"]: each for each in samples})
        now = datetime.now(UTC)
        common = {"_dataset_id": dataset._doc.id, "created_at": now, "last_modified_at": now}
        present = loaded | set(dataset.distinct("image_row"))
        if new := [each | common for each in samples if each["image_row"] not in present]:
            dataset._sample_collection.insert_many(new)
        rows = [*present, *(each["image_row"] for each in new)]
        is_loaded = np.isin(np.arange(len(contents.whole)), rows)
        dataset.info["loaded"] = np.packbits(is_loaded).tobytes().hex()
        configure_app(dataset, contents)
        save_views(dataset, contents)
    dataset.reload()


def _renew(dataset: Any, samples: dict[int, Document]) -> None:
    """The labels, the predictions, every tag and every mark that has one stay as they are."""
    PatchSync(dataset).run()
    collection = dataset._sample_collection
    marks = list(filter(dataset.has_field, MARK_FIELDS))
    for old in collection.find({"image_row": {"$in": list(samples)}}, ["image_row", *marks]):
        new = samples[old["image_row"]]
        renewed = {key: new.get(key) for key in _RENEWED_FIELDS if dataset.has_field(key)}
        for field in marks:
            tagged = [each for each in labels_in(old, field) if each.get("tags")]
            places = [each["bounding_box"] for each in tagged]
            others = [each for each in labels_in(new, field) if each["bounding_box"] not in places]
            renewed[field] = label_list(field, tagged + others)
        renewed["last_modified_at"] = datetime.now(UTC)
        collection.update_one({"_id": old["_id"]}, {"$set": renewed})
    # annot 0.1.0 stored a null for each box without a score, which the App shows in captions.
    collection.update_many(
        {f"{list_path(TRUTH)}.confidence": {"$type": "null"}},
        {"$unset": {f"{list_path(TRUTH)}.$[box].confidence": ""}},
        array_filters=[{"box.confidence": None}],
    )


def _marks_key(contents: Contents) -> str:
    """It changes with what the audit is asked for."""
    audit = contents.audit
    return repr(audit and (audit.min_score, len(audit.aligned.truth)))


def _fingerprints(contents: Contents) -> dict[str, Any]:
    return {
        "annot": _fingerprint(contents, with_files=True),
        "labels": _fingerprint(contents, with_files=False),
    }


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
    if contents.scored is None:
        return None
    if contents.custom_threshold:
        return contents.scored.threshold
    return contents.scored.best_f1.threshold


def _file_key(file: str | None) -> str | bool | None:
    """A temporary file has another path in every process."""
    return False if file and is_scratch(file) else file


def _holds(dataset: Any, contents: Contents, info: dict[str, Any]) -> bool:
    """Whether a FiftyOne dataset was made of this data, perhaps before its images were moved."""
    if "marks" not in dataset.info:  # annot 0.1.0 loaded only the images that `eval` scores
        info = _fingerprints(contents.scored_part())
    if dataset.info.get("annot") == info["annot"]:
        return True
    if dataset.info.get("labels") != info["labels"]:
        return False
    samples = dataset._sample_collection.find({}, ["filepath", "original"])
    return not all(os.path.isfile(each.get("original") or each["filepath"]) for each in samples)


def _default_name(prefix: str, contents: Contents, info: dict[str, Any]) -> str:
    """That of an earlier review of this data, or else one that is free."""
    import fiftyone as fo

    taken = [name for name in fo.list_datasets() if name.rpartition("-")[0] == prefix]
    for name in taken:
        if _holds(fo.load_dataset(name), contents, info):
            return str(name)
    name = f"{prefix}-{info['annot'][:_KEY_LENGTH_IN_NAME]}"
    return f"{prefix}-{info['annot'][:_KEY_LENGTH_IN_FOLDER]}" if name in taken else name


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
