"""`annot check`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import annot
from annot.checks.options import CheckOptions
from annot.cli.arguments import Data, Reading, To, Writing
from annot.cli.command import Flags, Given, Result
from annot.cli.output import hold_output, result_of_report, write_output
from annot.errors import UsageError
from annot.findings import count_text, place
from annot.logs import findings_not_logged

if TYPE_CHECKING:
    from annot.checks.api import CheckResult, FindingGroup

_MAX_EXAMPLES = 5


def check(
    data: Data,
    fix: Annotated[
        bool, typer.Option("--fix", help="Write a copy with the safe repairs, and check that.")
    ] = False,
    out: Annotated[Path | None, typer.Option("--out", "-o", help="Where --fix writes.")] = None,
    to: To = None,
    list_all: Annotated[
        bool, typer.Option("--all", help="List every finding, not the first few of each kind.")
    ] = False,
    *,
    checks: Annotated[Given, Flags(CheckOptions, "Checks")],
    reading: Reading,
    writing: Writing,
) -> Result:
    """Find faults in files, boxes, classes and splits. Exits 1 if any is an error.

    Example: annot check coco --fix -o fixed
    """
    if fix != (out is not None):
        raise UsageError("--fix and -o go together: the source is never changed.")
    if out is None:
        return _result(annot.check(data, **checks, **reading), list_all)
    with hold_output(out, [data], reading, writing), findings_not_logged():
        report = write_output(annot.fix(data, **reading), [data], out, to, writing)
    checked = annot.check(out, image_dir=reading.get("image_dir"), **checks)
    return _result(checked, list_all, fixed=result_of_report(report))


def _result(checked: CheckResult, list_all: bool, fixed: Result | None = None) -> Result:
    def show() -> None:
        from annot.cli.terminal import plain, say

        if fixed:
            fixed.show()
            say()
        for group in checked.groups:
            _show_group(group, list_all)
        say(plain(f"{count_text(len(checked.dataset), 'image')} checked: {checked.totals}", "bold"))

    def fail() -> None:
        raise typer.Exit(1)

    document = checked.to_dict()
    if fixed:
        document["fixed"] = fixed.document
    return Result(document, show, fail if checked.count("error") else None)


def _show_group(group: FindingGroup, list_all: bool) -> None:
    from annot.cli.terminal import STYLES, plain, say

    heading = plain(f"{group.severity} {group.code}", STYLES[group.severity])
    say(heading, plain(f"  {group.title} ({len(group.findings):,})", "bold"))
    shown = group.findings if list_all else group.findings[:_MAX_EXAMPLES]
    lines = []
    for finding in shown:
        detail = finding.message.removeprefix(group.title).removeprefix(": ")
        lines.append(f"  {place(finding.file, finding.line)}  {detail}")
    if more := len(group.findings) - len(shown):
        lines.append(f"  and {more:,} more; --all lists them")
    say("\n".join(lines))
    say(plain(f"  {group.advice}\n" if group.advice else "", "dim"))
