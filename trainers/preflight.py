"""Checking the data before it costs a training run."""

import numpy as np

from annot.checks.checking import check_subject
from annot.checks.options import CheckOptions
from annot.checks.spec import Subject
from annot.logs import logger
from annot.schema.dataset import Dataset
from annot.schema.errors import DataError
from annot.schema.findings import counted

_GRAVE = "box-convention,outside-image,leakage,unreadable-image,similar-classes,class-absent"


def preflight(dataset: Dataset) -> Dataset:
    """Warn of what would spoil the run or its score, and leave out images that cannot be decoded."""
    subject = Subject(dataset)
    for group in check_subject(subject, CheckOptions(select=_GRAVE)).groups:
        if group.code == "leakage":
            copies = counted(len(group.findings), "image")
            logger.warning(
                "%s of val or test also in another split, which will inflate the score; see `annot check`",
                copies,
            )
        else:
            more = f" and {len(group.findings) - 1:,} more" * (len(group.findings) > 1)
            logger.warning("%s%s; see `annot check`", group.findings[0].message, more)
    sound = dataset.select_images(~np.isin(np.arange(len(dataset)), list(subject.likeness.faults)))
    if not {"train", "val"} <= set(sound.splits):
        raise DataError("No image of train, or none of val, can be decoded.")
    return sound
