"""Bringing a review back from FiftyOne: edits, `remove` tags and `accept` tags."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from annot.converters.native.images import IMAGE_CHANGE_CODES
from annot.converters.native.losses import losses_from_json
from annot.converters.options import ReadOptions, WriteOptions
from annot.converters.reading.api import read
from annot.converters.writing.api import Report, output_format, write_dataset
from annot.differences.changes import Change
from annot.errors import DataError
from annot.findings import Finding, list_text
from annot.logs import findings_not_logged, log_findings
from annot.output.destination import reserve_output
from annot.schema.dataset import Dataset
from annot.schema.row_tables import with_new_labels
from annot.viewer.database import connect
from annot.viewer.edits import Unapplied
from annot.viewer.loading import original_folder
from annot.viewer.patches import PatchSync
from annot.viewer.reviewed import ReviewedImages

_MAX_NAMES_LISTED = 20
_LOSSES_UNKNOWN = Finding(
    "losses-unknown",
    "warning",
    "This review was loaded by annot 0.1.0, which did not note skipped records or the images that a "
    "run left out; `annot diff DATA OUT` shows whether any are missing",
)


@dataclass(frozen=True)
class Review:
    """The dataset as reviewed. Each change has `image`, `action`, and the box `before` and `after`.

    `unapplied` has the tags and edits that changed nothing, each with `image`, `box` and `reason`.
    `report` tells what was written to `out`.
    """

    dataset: Dataset
    changes: list[Change]
    report: Report | None = None
    unapplied: list[Unapplied] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        """What `annot pull --json` prints."""
        written = {} if self.report is None else self.report.to_dict()
        return written | {"changes": self.changes, "unapplied": self.unapplied}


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
    PatchSync(reviewed).run()
    images = ReviewedImages(reviewed, original)
    samples, changes = images.samples, images.changes
    findings = (
        *_earlier_losses(reviewed),
        *(each for each in original.findings if each.code in IMAGE_CHANGE_CODES),
        *images.notes.findings(),
    )
    log_findings(findings)
    dataset = replace(
        Dataset.from_samples(samples, with_new_labels(original.classes, samples)),
        format=reviewed.info["format"],
        findings=findings,
    )
    manifest = original.manifest.after("pull", name=name, changes=len(changes))
    return Review(dataset.with_manifest(manifest), changes, unapplied=images.unapplied)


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
