"""The last step of every operation."""

from typing import Any

from annot.logs import log_findings
from annot.notes import Notes
from annot.schema.dataset import Dataset


def record_operation(result: Dataset, notes: Notes, name: str, /, **settings: Any) -> Dataset:
    """The result with the operation in its manifest, and the notes logged and among its findings."""
    findings = notes.findings()
    log_findings(findings)
    given = {
        key: value for key, value in settings.items() if value is not None and value is not False
    }
    manifest = result.manifest.after(name, **given)
    return result.with_findings([*result.findings, *findings]).with_manifest(manifest)
