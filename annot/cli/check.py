"""`annot check`."""

from pathlib import Path
from typing import Annotated

import typer

import annot
from annot.checks.options import CheckOptions
from annot.cli.arguments import Data, Reading, To, Writing
from annot.cli.command import Flags, Given, Result
from annot.cli.written import claimed_output, reported, write_like
from annot.errors import UsageError
from annot.findings import counted, place
from annot.logs import unlogged

_EXAMPLES = 5


def check(
    data: Data,
    fix: Annotated[
        bool, typer.Option("--fix", help="Write a copy with the safe repairs, and check that.")
    ] = False,
    out: Annotated[Path | None, typer.Option("--out", "-o", help="Where --fix writes.")] = None,
    to: To = None,
    everything: Annotated[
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
    written = None
    if out is not None:
        with claimed_output(out, [data], reading, writing), unlogged():
            written = reported(
                write_like(annot.fix(annot.read(data, **reading)), [data], out, to, writing)
            )
    checked = (
        annot.check(data, **checks, **reading)
        if out is None
        else annot.check(out, image_dir=reading.get("image_dir"), **checks)
    )

    def show() -> None:
        from annot.cli.terminal import STYLES, plain, say

        if written:
            written.show()
            say()
        for group in checked.groups:
            heading = plain(f"{group.severity} {group.code}", STYLES[group.severity])
            say(heading, plain(f"  {group.title} ({len(group.findings):,})", "bold"))
            shown = group.findings if everything else group.findings[:_EXAMPLES]
            lines = [
                f"  {place(f.file, f.line)}  {f.message.removeprefix(group.title).removeprefix(': ')}"
                for f in shown
            ]
            more = len(group.findings) - len(shown)
            if more:
                lines.append(f"  and {more:,} more; --all lists them")
            say("\n".join(lines))
            say(plain(f"  {group.advice}\n" if group.advice else "", "dim"))
        totals = f"{counted(checked.count('error'), 'error')}, {counted(checked.count('warning'), 'warning')}"
        say(plain(f"{counted(len(checked.dataset), 'image')} checked: {totals}", "bold"))

    def fail() -> None:
        raise typer.Exit(1)

    document = checked.to_dict() | ({"fixed": written.document} if written else {})
    return Result(document, show, fail if checked.count("error") else None)
