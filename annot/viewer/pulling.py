"""Bringing a review back from FiftyOne: edits, `remove` tags and `accept` tags."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from annot.converters.native.images import IMAGE_CHANGE_CODES
from annot.converters.native.losses import losses_from_json
from annot.converters.options import ReadOptions, WriteOptions
from annot.converters.reading.api import read
from annot.converters.writing.api import Report, output_format, write_dataset
from annot.differences.changes import Change, make_change
from annot.errors import DataError, SchemaError
from annot.findings import Finding, list_text
from annot.logs import findings_not_logged, log_findings
from annot.notes import Note, Notes, loss
from annot.output.destination import reserve_output
from annot.schema.dataset import Dataset
from annot.schema.row_tables import with_new_labels
from annot.schema.rows import Sample
from annot.viewer.database import connect
from annot.viewer.documents import LABEL_FIELDS, Document, list_path
from annot.viewer.edits import BOXES_REMOVED, ImageEditor
from annot.viewer.loading import loaded_rows, original_folder

_MAX_NAMES_LISTED = 20
_IMAGES_REMOVED = Note(
    "images-removed", "image", "deleted in the review", "info", drops_images=True
)
_UNKNOWN_SAMPLES = loss("samples-left-out", "sample", "that annot did not load left out")
_LOSSES_UNKNOWN = Finding(
    "losses-unknown",
    "warning",
    "This review was loaded by annot 0.1.0, which did not note skipped records or the images that a "
    "run left out; `annot diff DATA OUT` shows whether any are missing",
)


@dataclass(frozen=True)
class Review:
    """The dataset as reviewed. Each change has `image`, `action`, and the box `before` and `after`.

    `report` tells what was written to `out`.
    """

    dataset: Dataset
    changes: list[Change]
    report: Report | None = None

    def to_dict(self) -> dict[str, Any]:
        """What `annot pull --json` prints."""
        written = {} if self.report is None else self.report.to_dict()
        return written | {"changes": self.changes}


def pull(
    name: str,
    *,
    out: str | os.PathLike[str] | None = None,
    to: str | None = None,
    image_dir: str | os.PathLike[str] | None = None,
    writing: WriteOptions = WriteOptions(),
) -> Review:
    """The whole dataset that `view` loaded under this name, with what was done to it in the App.

    With `out`, it is also written to that folder: in the format `to`, else in that of the data.
    `image_dir` says where the images are, if they have been moved since.
    """
    reading = ReadOptions(
        image_dir=Path(image_dir) if image_dir else None, skip_invalid=writing.skip_invalid
    )
    if out is None:
        return _read_review(name, reading)
    with reserve_output(Path(out), writing.force, reading.paths()):
        review = _read_review(name, reading)
        format = output_format(review.dataset, to)
        return replace(review, report=write_dataset(review.dataset, Path(out), format, writing))


def _read_review(name: str, reading: ReadOptions) -> Review:
    reviewed = _open_review(name)
    with findings_not_logged():
        original = read(original_folder(reviewed.info["annot"]), "annot", reading=reading)
    notes = Notes()
    samples, changes = _apply_review(reviewed, original, notes)
    findings = (
        *_earlier_losses(reviewed),
        *(each for each in original.findings if each.code in IMAGE_CHANGE_CODES),
        *notes.findings(),
    )
    log_findings(findings)
    dataset = replace(
        Dataset.from_samples(samples, with_new_labels(original.classes, samples)),
        format=reviewed.info["format"],
        findings=findings,
    )
    manifest = original.manifest.after("pull", name=name, changes=len(changes))
    return Review(dataset.with_manifest(manifest), changes)


def _open_review(name: str) -> Any:
    """The FiftyOne dataset."""
    connect()
    import fiftyone as fo

    if fo.dataset_exists(name) and "annot" in fo.load_dataset(name).info:
        return fo.load_dataset(name)
    reviews = [each for each in fo.list_datasets() if "annot" in fo.load_dataset(each).info]
    raise DataError(
        f"annot has loaded no FiftyOne dataset {name!r}. "
        f"It has: {list_text(reviews, _MAX_NAMES_LISTED) or 'none'}."
    )


def _earlier_losses(reviewed: Any) -> Sequence[Finding]:
    if "losses" not in reviewed.info:
        return [_LOSSES_UNKNOWN]
    return losses_from_json(reviewed.info["losses"])


def _apply_review(
    reviewed: Any, original: Dataset, notes: Notes
) -> tuple[list[Sample], list[Change]]:
    samples = dict(enumerate(original))
    changes = []
    deleted = loaded_rows(reviewed)
    unknown_samples = 0
    for row, fields in _sample_labels(reviewed):
        if row is None:
            unknown_samples += 1
            continue
        deleted.discard(row)
        editor = ImageEditor(samples[row], int(original.offsets[row]))
        try:
            samples[row] = editor.apply(fields)
        except SchemaError as error:
            raise DataError(f"A box of {samples[row].path} cannot be taken: {error}") from None
        changes += editor.list_changes(notes)
    notes.add(_UNKNOWN_SAMPLES, count=unknown_samples)
    for row in sorted(deleted):
        sample = samples.pop(row)
        changes.append(make_change(sample.path, None, None, "image removed"))
        notes.add(_IMAGES_REMOVED, detail=sample.path)
        notes.add(BOXES_REMOVED, detail=sample.path, count=len(sample.annotations))
    return list(samples.values()), changes


def _sample_labels(reviewed: Any) -> Iterator[tuple[int | None, dict[str, list[Document]]]]:
    """For each sample: its image's row in the original, if it has one, and its labels by field."""
    fields = list(filter(reviewed.has_field, LABEL_FIELDS))
    for row, *labels in zip(*reviewed.values(["image_row", *map(list_path, fields)], _raw=True)):
        yield row, {field: each or [] for field, each in zip(fields, labels)}
