"""Putting a dataset into FiftyOne, once. What is there already is never overwritten."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from annot.analysis.evaluation import Evaluation
from annot.analysis.verdicts import MISTAKES, Verdict
from annot.media.names import split_suffix
from annot.media.scratch import is_scratch, scratch_path
from annot.schema.box_formats import BoxFormat
from annot.schema.dataset import Dataset
from annot.schema.errors import OutputError
from annot.viewer.database import home
from annot.viewer.documents import KEYPOINTS, OUTLINES, PREDICTIONS, TRUTH, UNSURE, sample_documents


def fingerprint(truth: Dataset, evaluation: Evaluation | None) -> str:
    digest = hashlib.sha256(repr(evaluation and evaluation.threshold).encode())
    files = [file and not is_scratch(file) and file for file in truth.images["file"].to_pylist()]
    described = truth.images.select(["path", "split", "width", "height", "labelled"]).to_pydict()
    digest.update(msgspec.json.encode([files, described, truth.class_names]))
    for dataset in (truth, evaluation.paired.predictions) if evaluation else (truth,):
        digest.update(dataset.boxes(BoxFormat.XYXY).tobytes())
        for name in (
            "image_id",
            "category_id",
            "score",
            "crowd",
            "difficult",
            "truncated",
            "occluded",
        ):
            digest.update(dataset.annotations[name].to_numpy().tobytes())
        for name in ("polygons", "keypoints", "rotation"):
            digest.update(msgspec.json.encode(dataset.annotations[name].drop_null().to_pylist()))
    return digest.hexdigest()


def load(truth: Dataset, evaluation: Evaluation | None, name: str | None, stem: str) -> Any:
    """The FiftyOne dataset. Without a `name`, one is made of `stem` and the data's fingerprint."""
    import fiftyone as fo

    key = fingerprint(truth, evaluation)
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
        _declare_fields(dataset, truth, evaluation)
        folder = scratch_path()
        dataset.export(str(folder), fo.types.FiftyOneDataset, export_media=False)
        samples = list(sample_documents(_with_lasting_files(truth, key), evaluation))
        (folder / "samples.json").write_bytes(msgspec.json.encode({"samples": samples}))
        dataset.add_dir(str(folder), fo.types.FiftyOneDataset)
    if evaluation:
        _save_views(dataset, evaluation)
    dataset.default_classes, dataset.info = list(truth.class_names), {"annot": key}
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


def _with_lasting_files(dataset: Dataset, key: str) -> Dataset:
    """The App outlives this process, so images that were embedded or packed need a home."""
    folder, files = home() / "images" / key[:16], dataset.images["file"].to_pylist()
    for row, (file, path) in enumerate(zip(files, dataset.images["path"].to_pylist())):
        if file and is_scratch(file):
            folder.mkdir(parents=True, exist_ok=True)
            files[row] = str(shutil.copyfile(file, folder / f"{row}{split_suffix(path)[1]}"))
    return dataset.with_images(file=files)


def _declare_fields(dataset: Any, truth: Dataset, evaluation: Evaluation | None) -> None:
    import fiftyone as fo

    dataset.media_type = "image"
    dataset.add_sample_field("image", fo.StringField)
    boxes = [TRUTH, PREDICTIONS, UNSURE] if evaluation else [TRUTH]
    kinds = dict.fromkeys(boxes, fo.Detections)
    for name, kind, columns in (
        (OUTLINES, fo.Polylines, ("polygons", "rotation")),
        (KEYPOINTS, fo.Keypoints, ("keypoints",)),
    ):
        if any(truth.annotations[column].null_count < len(truth.annotations) for column in columns):
            kinds[name] = kind
    for name, kind in kinds.items():
        dataset.add_sample_field(name, fo.EmbeddedDocumentField, embedded_doc_type=kind)
    for flag in ("iscrowd", "difficult", "truncated", "occluded"):
        dataset.add_sample_field(f"{TRUTH}.detections.{flag}", fo.BooleanField)
    if evaluation:
        dataset.add_sample_field("mistakes", fo.IntField)
        for name in boxes:
            for attribute, kind in (
                ("verdict", fo.StringField),
                ("iou", fo.FloatField),
                ("partner", fo.StringField),
            ):
                dataset.add_sample_field(f"{name}.detections.{attribute}", kind)
        shown = [name for name in kinds if name != UNSURE]
        dataset.app_config.active_fields = fo.ActiveFields(
            paths=[*shown, "mistakes"], exclude=False
        )
        colors = [
            {"path": TRUTH, "fieldColor": "#00c853"},
            {"path": PREDICTIONS, "fieldColor": "#ff6d00"},
        ]
        dataset.app_config.color_scheme = fo.ColorScheme(color_by="field", fields=colors)
    else:
        dataset.app_config.color_scheme = fo.ColorScheme(color_by="value")
    dataset.save()


def _save_views(dataset: Any, evaluation: Evaluation) -> None:
    from fiftyone import ViewField

    for kind in MISTAKES:
        if evaluation.mistakes_per_image(kind).any():
            field = TRUTH if kind is Verdict.MISSED else PREDICTIONS
            dataset.save_view(
                kind.label, dataset.filter_labels(field, ViewField("verdict") == kind.label)
            )
