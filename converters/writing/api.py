"""Writing a dataset in any format, whole or not at all."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from annot.converters.options import Data, ReadOptions, WriteOptions
from annot.converters.reading.api import ensure_dataset, inputs_of
from annot.converters.registry import format_names, get_format, writable_format
from annot.converters.spec import Format
from annot.converters.writing.fit import fit_to_format
from annot.converters.writing.job import Job
from annot.converters.writing.naming import fit_names
from annot.errors import DataError, LossError, OutputError, require_extra
from annot.files.marker import Marker
from annot.files.names import folder_for_split
from annot.findings import MISSING_IMAGE, Finding, count_text
from annot.logs import log_findings
from annot.output.destination import reserve_output
from annot.output.staging import staged_folder
from annot.runtime.garbage import paused_gc
from annot.schema.dataset import Dataset


@dataclass(frozen=True, repr=False)
class Report:
    """What was written, and what was lost. `findings` covers the reading of the dataset too."""

    path: Path
    format: str
    images: int
    boxes_in: int
    boxes_out: int
    splits: dict[str, int]
    findings: tuple[Finding, ...]
    next_step: str | None = None

    def to_dict(self) -> dict[str, Any]:
        findings = [finding.to_dict() for finding in self.findings]
        return {**vars(self), "path": str(self.path), "findings": findings}

    def __repr__(self) -> str:
        boxes = f"{count_text(self.boxes_in, 'box')} in, {self.boxes_out:,} out"
        title = (
            f"<Report of {self.format} in {self.path}: {count_text(self.images, 'image')}, {boxes}>"
        )
        return "\n  ".join([title, *map(str, self.findings)])


def write(
    dataset: Data,
    path: str | os.PathLike[str],
    format: str,
    *,
    writing: WriteOptions = WriteOptions(),
) -> Report:
    """Write into the folder `path`."""
    dataset = ensure_dataset(dataset, ReadOptions(skip_invalid=writing.skip_invalid))
    return write_dataset(dataset, Path(path), format, writing)


def write_dataset(
    dataset: Dataset, path: Path, format: str, options: WriteOptions, sources: Sequence[str] = ()
) -> Report:
    """`sources` are further files or folders that the output must not replace."""
    target = writable_format(format)
    assert target.write is not None
    if target.extra:
        require_extra(target.extra)
    with reserve_output(path, options.force, chain(sources, inputs_of(dataset))), paused_gc():
        job = prepare_job(dataset, target, options, path)
        written = job.dataset
        split_sizes = {
            folder_for_split(split): int(written.in_split(split).sum()) for split in written.splits
        }
        marker = Marker(target.name, list(split_sizes))
        try:
            with staged_folder(path, marker, job.checksums) as job.root:
                target.write(job)
                _refuse_losses(job, dataset)
                if dataset.all_predictions is not None:
                    from annot.converters.native.all_predictions import write_low_scores

                    write_low_scores(dataset, job.root)
        except OSError as error:
            raise OutputError(f"Nothing was written to {path}: {error}") from error
    log_findings(job.notes.findings())
    return Report(
        path=path,
        format=target.name,
        images=len(written),
        boxes_in=count_source_boxes(dataset),
        boxes_out=len(written.annotations),
        splits=split_sizes,
        findings=tuple(_all_findings(job, dataset)),
        next_step=job.next_step,
    )


def output_format(dataset: Dataset, to: str | None) -> str:
    """The format that was asked for, else the dataset's own if annot writes that, else COCO."""
    own = dataset.format
    return to or (own if own and own in format_names() and get_format(own).write else "coco")


def count_source_boxes(dataset: Dataset) -> int:
    """The boxes of the source: those that the dataset has, and those that it was made without."""
    return len(dataset.annotations) + sum(finding.boxes_dropped for finding in dataset.findings)


def prepare_job(dataset: Dataset, target: Format, options: WriteOptions, path: Path) -> Job:
    """A job whose dataset is what the target can hold of this one."""
    job = Job(dataset, target, options, path)
    if target.prepare:
        target.prepare(job)
    fit_to_format(job)
    fit_names(job)
    _refuse_losses(job, dataset)
    if not len(job.dataset):
        raise DataError(f"No image is left to write as {target.name}.", job.notes.findings())
    return job


def _all_findings(job: Job, dataset: Dataset) -> Iterator[Finding]:
    """Those of reading and writing. Where the labels are written alone, a missing image file is no loss."""
    for finding in (*dataset.findings, *job.notes.findings()):
        not_needed = finding.code == MISSING_IMAGE and job.options.images == "none"
        yield replace(finding, loss=False) if not_needed else finding


def _refuse_losses(job: Job, dataset: Dataset) -> None:
    losses = [each for each in _all_findings(job, dataset) if each.loss]
    if job.options.strict and losses:
        raise LossError(
            f"Nothing was written: --strict refuses {count_text(len(losses), 'kind')} of loss.",
            losses,
        )
