"""Finishing an operation."""

from typing import Any

from annot.logs import log_findings
from annot.notes import Notes
from annot.schema.dataset import Dataset


def recorded(result: Dataset, notes: Notes, name: str, /, **settings: Any) -> Dataset:
    """The result with the operation in its manifest, and what it did among its findings."""
    log_findings(notes.findings())
    given = {
        key: value for key, value in settings.items() if value is not None and value is not False
    }
    return result.with_findings([*result.findings, *notes.findings()]).with_manifest(
        result.manifest.after(name, **given)
    )
