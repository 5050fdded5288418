"""What a dataset has lost, which is stored with it and reported again by every write."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import msgspec

from annot.findings import MISSING_IMAGE, Finding, grouped_finding

_EARLIER = "Earlier: "


def losses_to_json(findings: Iterable[Finding]) -> list[dict[str, Any]]:
    """The findings that report labels left out or changed, as JSON values.

    Missing image files are not among them: they are looked for anew on each reading.
    """
    lasting = [
        each
        for each in findings
        if (each.loss or each.boxes_dropped or each.images_dropped) and each.code != MISSING_IMAGE
    ]
    skipped = [each for each in lasting if each.severity == "error"]
    kept = [each for each in lasting if each.severity != "error"]
    if skipped:
        kept.insert(0, _summary(skipped))
    return [
        replace(each, message=_EARLIER + each.message.removeprefix(_EARLIER)).to_dict()
        for each in kept
    ]


def _summary(skipped: list[Finding]) -> Finding:
    """One warning: the user agreed to skip these records, so they are not refused again."""
    return grouped_finding(
        "records-skipped",
        "warning",
        "record",
        "that could not be read left out",
        len(skipped),
        ((each.file, each.line, None) for each in skipped),
        loss=True,
        boxes_dropped=sum(each.boxes_dropped for each in skipped),
    )


def losses_from_json(stored: object) -> list[Finding]:
    return msgspec.convert(stored, list[Finding])
