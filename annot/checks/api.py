"""Running the checks."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa

from annot.checks import boxes, classes, convention, files
from annot.checks.options import CheckOptions
from annot.checks.spec import Check, CheckContext, Violation
from annot.converters.options import Data, ReadOptions
from annot.errors import UsageError
from annot.findings import Finding, Severity, count_text
from annot.logs import findings_not_logged
from annot.notebook import titled_table
from annot.runs import Run
from annot.schema.dataset import Dataset
from annot.settings import Names, name_list
from annot.summary import read_data_or_run

CHECKS = (*convention.CHECKS, *files.CHECKS, *boxes.CHECKS, *classes.CHECKS)
# What reading finds and repairs, which the dataset no longer shows: severity, title and advice.
FROM_READING: dict[str, tuple[Severity, str, str]] = {
    "invalid-record": ("error", "record cannot be read", "Fix it by hand."),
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
_SEVERITY_ORDER = {"error": 0, "warning": 1, "info": 2}


class FindingGroup(NamedTuple):
    """The findings of one code. Those of reading have no rows in the dataset, and so no `violations`."""

    code: str
    severity: Severity
    title: str
    advice: str
    findings: list[Finding]
    violations: list[Violation]


@dataclass(frozen=True, repr=False)
class CheckResult:
    """The groups, errors first. Each finding is one violation, with its file and line."""

    dataset: Dataset
    groups: list[FindingGroup]

    @cached_property
    def findings(self) -> list[Finding]:
        return [finding for group in self.groups for finding in group.findings]

    def count(self, severity: Severity) -> int:
        return sum(len(group.findings) for group in self.groups if group.severity == severity)

    @property
    def totals(self) -> str:
        errors, warnings = self.count("error"), self.count("warning")
        return f"{count_text(errors, 'error')}, {count_text(warnings, 'warning')}"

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
        return f"<CheckResult: {self.totals}>"

    def _repr_html_(self) -> str:
        rows = [
            {
                "severity": group.severity,
                "code": group.code,
                "count": len(group.findings),
                "first": group.findings[0].message,
                "advice": group.advice,
            }
            for group in self.groups
        ]
        return titled_table(repr(self), rows)


def check(
    data: Data | Run,
    *,
    settings: CheckOptions = CheckOptions(),
    reading: ReadOptions = ReadOptions(skip_invalid=True),
) -> CheckResult:
    """Find faults in files, boxes, classes and splits. Of a run, check the images that it used.

    Records that cannot be read are among the findings.
    """
    with findings_not_logged():
        dataset = read_data_or_run(data, reading)
    return run_checks(CheckContext(dataset), settings)


def run_checks(context: CheckContext, options: CheckOptions) -> CheckResult:
    dataset = context.dataset
    check_codes = {each.code for each in CHECKS}
    known = check_codes | set(FROM_READING) | {finding.code for finding in dataset.findings}
    selected = _parse_codes(options.select, known) or known
    codes = selected - _parse_codes(options.ignore, known)
    groups = [
        _run_check(each, context)
        for each in CHECKS
        if each.code in codes and not (options.quick and each.decodes)
    ]
    groups += _reading_groups(dataset, codes - check_codes)
    groups.sort(key=lambda group: _SEVERITY_ORDER[group.severity])
    return CheckResult(dataset, [group for group in groups if group.findings])


def _parse_codes(names: Names | None, known: set[str]) -> set[str]:
    """Spaces separate codes as commas do."""
    codes = {code for name in name_list(names) for code in name.lower().split()}
    if unknown := codes - known:
        raise UsageError(
            f"There is no check {min(unknown)!r}. The checks are: {', '.join(sorted(known))}."
        )
    return codes


def _run_check(check: Check, context: CheckContext) -> FindingGroup:
    dataset = context.dataset
    violations = list(check.find(context))
    source = dataset.manifest.sources[0].path if dataset.manifest.sources else None
    images = pa.array([each.image for each in violations], pa.int64())
    box_rows = pa.array([each.box for each in violations], pa.int64())
    label_files = dataset.images["label_file"].take(images).to_pylist()
    lines = dataset.annotations["line"].take(box_rows).to_pylist()
    findings = [
        Finding(check.code, check.severity, f"{check.title}: {each.detail}", file or source, line)
        for each, file, line in zip(violations, label_files, lines)
    ]
    return FindingGroup(check.code, check.severity, check.title, check.advice, findings, violations)


def _reading_groups(dataset: Dataset, codes: set[str]) -> list[FindingGroup]:
    """The errors and warnings of reading. Those of `FROM_READING` are listed place by place."""
    groups: dict[str, FindingGroup] = {}
    for finding in dataset.findings:
        code = finding.code
        if code not in codes or finding.severity == "info":
            continue
        severity, title, advice = FROM_READING.get(code, (finding.severity, finding.message, ""))
        group = groups.setdefault(code, FindingGroup(code, severity, title, advice, [], []))
        if code in FROM_READING and len(finding.places) == finding.count:
            for file, line, detail in finding.places:
                message = f"{title}: {detail}" if detail else title
                group.findings.append(Finding(code, severity, message, file, line))
        else:
            group.findings.append(replace(finding, severity=severity))
    return list(groups.values())
