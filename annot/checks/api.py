"""Running the checks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa

from annot.checks import boxes, classes, convention, files
from annot.checks.options import CheckOptions
from annot.checks.spec import Case, Check, Subject
from annot.converters.options import Data, ReadOptions
from annot.converters.reading.api import read_with
from annot.errors import UsageError
from annot.findings import Finding, Severity, counted
from annot.logs import unlogged
from annot.notebook import titled_table
from annot.schema.dataset import Dataset
from annot.settings import Names, name_list

CHECKS = (*convention.CHECKS, *files.CHECKS, *boxes.CHECKS, *classes.CHECKS)
# What reading finds and repairs, which the dataset itself no longer shows.
FROM_READING: dict[str, tuple[Severity, str, str]] = {
    "invalid-record": ("error", "record cannot be read", "Mend it by hand."),
    "size-changed": (
        "error",
        "declared size is not the image's",
        "If the image was resized, its boxes are off. --fix writes the real size.",
    ),
    "exif-size": (
        "error",
        "EXIF orientation contradicts the labels",
        "Look at the boxes with `annot inspect`. --drawn-on overrules; --fix writes them upright.",
    ),
    "image-in-two-splits": (
        "error",
        "image listed in two splits",
        "--fix keeps it in the first of train, val and test.",
    ),
    "swapped-corners": ("warning", "corners in the wrong order", "--fix puts them in order."),
    "stale-filename": ("warning", "label names another image file", "--fix writes the right name."),
    "unlisted-image": ("warning", "image that no label file names", "Label it, or remove it."),
    "listed-not-found": ("warning", "listed name that leads nowhere", "--fix leaves it out."),
}
_RANKS = {"error": 0, "warning": 1, "info": 2}


class Group(NamedTuple):
    """The findings of one code. `cases` has their rows, where the dataset shows them."""

    code: str
    severity: Severity
    title: str
    advice: str
    findings: list[Finding]
    cases: list[Case]


@dataclass(frozen=True, repr=False)
class Checked:
    """The groups, gravest first. Each finding is one case, with its file and line."""

    dataset: Dataset
    groups: list[Group]

    @cached_property
    def findings(self) -> list[Finding]:
        return [finding for group in self.groups for finding in group.findings]

    def count(self, severity: Severity) -> int:
        return sum(len(group.findings) for group in self.groups if group.severity == severity)

    def to_dict(self) -> dict[str, Any]:
        findings = [
            each.to_dict() | {"advice": group.advice}
            for group in self.groups
            for each in group.findings
        ]
        return {
            "images": len(self.dataset),
            "boxes": len(self.dataset.annotations),
            "findings": findings,
        }

    def __repr__(self) -> str:
        return f"<Checked: {counted(self.count('error'), 'error')}, {counted(self.count('warning'), 'warning')}>"

    def _repr_html_(self) -> str:
        rows = [
            {
                "severity": g.severity,
                "code": g.code,
                "count": len(g.findings),
                "first": g.findings[0].message,
                "advice": g.advice,
            }
            for g in self.groups
        ]
        return titled_table(repr(self), rows)


def check(
    data: Data,
    *,
    settings: CheckOptions = CheckOptions(),
    reading: ReadOptions = ReadOptions(skip_invalid=True),
) -> Checked:
    """Check a dataset."""
    with unlogged():
        dataset = read_with(data, reading)
    return check_subject(Subject(dataset), settings)


def check_subject(subject: Subject, options: CheckOptions) -> Checked:
    dataset, own = subject.dataset, {each.code for each in CHECKS}
    known = own | set(FROM_READING) | {finding.code for finding in dataset.findings}
    selected, ignored = _codes(options.select, known) or known, _codes(options.ignore, known)
    wanted = [
        each
        for each in CHECKS
        if each.code in selected - ignored and not (options.quick and each.decodes)
    ]
    groups = [
        *(_run(each, subject) for each in wanted),
        *_from_reading(dataset, selected - ignored - own),
    ]
    return Checked(
        dataset,
        sorted((each for each in groups if each.findings), key=lambda each: _RANKS[each.severity]),
    )


def _codes(names: Names | None, known: set[str]) -> set[str]:
    codes = set(" ".join(name_list(names)).lower().split())
    if codes - known:
        raise UsageError(
            f"There is no check {min(codes - known)!r}. The checks are: {', '.join(sorted(known))}."
        )
    return codes


def _run(check: Check, subject: Subject) -> Group:
    dataset, cases = subject.dataset, list(check.find(subject))
    source = dataset.manifest.sources[0].path if dataset.manifest.sources else None
    files = dataset.images["label_file"].take(pa.array([each.image for each in cases], pa.int64()))
    lines = dataset.annotations["line"].take(pa.array([each.box for each in cases], pa.int64()))
    findings = [
        Finding(check.code, check.severity, f"{check.title}: {case.detail}", file or source, line)
        for case, file, line in zip(cases, files.to_pylist(), lines.to_pylist())
    ]
    return Group(check.code, check.severity, check.title, check.advice, findings, cases)


def _from_reading(dataset: Dataset, codes: set[str]) -> Iterator[Group]:
    groups: dict[str, Group] = {}
    for finding in dataset.findings:
        if finding.code in codes and finding.severity != "info":
            severity, title, advice = FROM_READING.get(
                finding.code, (finding.severity, finding.message, "")
            )
            group = groups.setdefault(
                finding.code, Group(finding.code, severity, title, advice, [], [])
            )
            each_place = (
                Finding(
                    finding.code, severity, f"{title}: {detail}" if detail else title, file, line
                )
                for file, line, detail in finding.places
            )
            whole = advice and len(finding.places) == finding.count
            group.findings.extend(each_place if whole else [replace(finding, severity=severity)])
    return iter(groups.values())
