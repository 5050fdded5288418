"""Checking the data before it costs a training run."""

import numpy as np

from annot.checks.api import run_checks
from annot.checks.options import CheckOptions
from annot.checks.spec import CheckContext
from annot.errors import DataError
from annot.logs import log_findings, logger
from annot.notes import Note, Notes
from annot.runs import RunData
from annot.schema.dataset import Dataset

_SERIOUS_CHECKS = (
    "outside-image,unreadable-image,similar-classes,class-absent,related-across-splits"
)
LEAKED = Note("leakage-left-out", "training image", "with a copy in val or test not used")
ALL_LEAKED = Note(
    "leakage",
    "training image",
    "with a copy in val or test: that is all of them, so the scores mean little",
)


def check_box_format(dataset: Dataset, trust_boxes: bool) -> None:
    """Boxes that were read in the wrong format teach nothing, so they stop the run."""
    for finding in run_checks(
        CheckContext(dataset), CheckOptions(select="box-convention")
    ).findings:
        if not trust_boxes:
            raise DataError(
                f"Not training, as {finding.message}. Look at them with `annot inspect`. Name the "
                "format with --box-format, or pass --trust-boxes if they are right."
            )
        logger.warning("%s; see `annot check`", finding.message)


def preflight(data: RunData) -> RunData:
    """Warn of what would spoil the run. Leave out what cannot be decoded, or would inflate a score."""
    dataset = data.used_part()
    subject = CheckContext(dataset)
    for group in run_checks(subject, CheckOptions(select=_SERIOUS_CHECKS)).groups:
        more = f" and {len(group.findings) - 1:,} more" if len(group.findings) > 1 else ""
        logger.warning("%s%s; see `annot check`", group.findings[0].message, more)
    unreadable = np.isin(np.arange(len(dataset)), list(subject.duplicates.decode_errors))
    if not all((~unreadable & dataset.in_split(split)).any() for split in ("train", "val")):
        raise DataError("No image of train, or none of val, can be decoded.")

    train = dataset.in_split("train")
    groups = subject.duplicates.groups
    leaked = train & np.isin(groups, groups[~train])
    other_boxes_remain = (train & ~unreadable & ~leaked)[dataset.image_ids].any()
    notes = Notes()
    notes.add_images(LEAKED if other_boxes_remain else ALL_LEAKED, dataset, leaked)
    log_findings(notes.findings())

    left_out = {"unreadable-image": unreadable}
    if other_boxes_remain:
        left_out[LEAKED.code] = leaked
    rows_in_whole = np.flatnonzero(data.used)
    for reason, images in left_out.items():
        data = data.without(np.isin(np.arange(len(data.whole)), rows_in_whole[images]), reason)
    return data
