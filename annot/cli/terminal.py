"""Printing. Names from the data are always plain text: never markup, never control codes."""

import logging
import re
import sys
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.text import Text

from annot.errors import AnnotError
from annot.findings import Finding

STYLES = {"error": "bold red", "warning": "yellow", "info": "dim"}
# Control codes other than the newline, marks that turn the direction of text, and lone surrogates.
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MAX_SKIPPED = 10


def plain(content: object, style: str = "") -> Text:
    return Text(_CONTROL.sub(_escape, str(content)), style)


def _escape(match: re.Match[str]) -> str:
    return repr(match[0]).strip("'")


def say(*parts: str | Text, stderr: bool = False) -> None:
    line = Text.assemble(*(part if isinstance(part, Text) else plain(part) for part in parts))
    Console(file=sys.stderr if stderr else sys.stdout, soft_wrap=True).print(line)


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> None:
    """The first `left` columns are text, and the rest numbers."""
    from rich.cells import cell_len

    table = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(cell_len(row[column]) for row in table) for column in range(len(header))]
    lines = []
    for row in table:
        cells = []
        for column, (cell, width) in enumerate(zip(row, widths)):
            padding = " " * (width - cell_len(cell))
            cells.append(cell + padding if column < left else padding + cell)
        lines.append("  ".join(cells).rstrip())
    say(plain(f"\n{lines[0]}\n", "bold"), "\n".join(lines[1:]))


def _cell(value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.3f}" if value >= 0 else "-"  # a metric that is undefined is -1
    if isinstance(value, int):
        return f"{value:,}"
    return plain(value).plain.replace("\n", " ")


def show_findings(findings: Sequence[Finding]) -> None:
    """The first few records that were skipped, and then all losses, warnings and notes."""
    skipped = [each for each in findings if each.severity == "error"]
    for finding in skipped[:_MAX_SKIPPED]:
        say(plain("  skipped  ", STYLES["error"]), str(finding))
    if len(skipped) > _MAX_SKIPPED:
        say(f"           and {len(skipped) - _MAX_SKIPPED:,} more; --json lists them all")
    others = [each for each in findings if each.severity != "error"]
    for finding in sorted(others, key=lambda each: (not each.loss, each.severity == "info")):
        say(plain(f"  {_heading(finding):<9}", STYLES[finding.severity]), str(finding))


def _heading(finding: Finding) -> str:
    if finding.loss:
        return "loss"
    return "note" if finding.severity == "info" else "warning"


def show_error(error: AnnotError) -> None:
    say(plain("error: ", STYLES["error"]), str(error), stderr=True)


class LogHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(plain("warning: ", STYLES["warning"]), record.getMessage(), stderr=True)
