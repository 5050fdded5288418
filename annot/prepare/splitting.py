"""Splitting a dataset into train, val and test."""

from dataclasses import asdict
from typing import Any

from annot.prepare.options import SplitOptions
from annot.prepare.stratify import stratified_parts
from annot.schema.dataset import Dataset
from annot.schema.errors import DataError, UsageError
from annot.schema.splits import NO_SPLIT


def split(dataset: Dataset, **options: Any) -> Dataset:
    """A seeded split, stratified over classes. `options` are the fields of `SplitOptions`."""
    settings = SplitOptions(**options)
    shares = {"train": settings.train, "val": settings.val, "test": settings.test}
    if not (min(shares.values()) >= 0 and abs(sum(shares.values()) - 1) < 1e-6):
        given = ", ".join(f"{name} {share:g}" for name, share in shares.items())
        raise UsageError(f"The shares must be 0 or more and add up to 1; got {given}.")
    if len(dataset.splits) > 1 and not settings.replace:
        present = ", ".join(name or NO_SPLIT for name in dataset.splits)
        raise DataError(f"The data has splits already ({present}). Pass --replace to split anew.")
    names, parts = list(shares), stratified_parts(dataset, list(shares.values()), settings.seed)
    result = dataset.with_images(split=[names[part] for part in parts.tolist()])
    return result.with_manifest(dataset.manifest.after("split", **asdict(settings)))
