"""Printing. Names from the data are always plain text: never markup, never control codes."""

import logging
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rich.console import Console
from rich.text import Text

from annot.errors import AnnotError
from annot.findings import Finding

STYLES = {"error": "bold red", "warning": "yellow", "info": "dim"}
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MOST_SKIPPED = 10


def plain(content: object, style: str = "") -> Text:
    return Text(_CONTROL.sub(lambda found: repr(found[0])[1:-1], str(content)), style)


def say(*parts: str | Text, stderr: bool = False) -> None:
    line = Text.assemble(*(part if isinstance(part, Text) else plain(part) for part in parts))
    Console(file=sys.stderr if stderr else sys.stdout, soft_wrap=True).print(line)


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> None:
    """The first `left` columns are text, and the rest numbers."""
    from rich.cells import cell_len

    cells = [
        list(header),
        *([plain(_cell(value)).plain.replace("\n", " ") for value in row] for row in rows),
    ]
    widths = [max(cell_len(row[column]) for row in cells) for column in range(len(header))]
    lines = []
    for row in cells:
        gaps = (" " * (width - cell_len(cell)) for width, cell in zip(widths, row))
        lines.append(
            "  ".join(
                c + g if i < left else g + c for i, (c, g) in enumerate(zip(row, gaps))
            ).rstrip()
        )
    say(plain(f"\n{lines[0]}\n", "bold"), "\n".join(lines[1:]))


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3f}" if value >= 0 else "-"
    return f"{value:,}" if isinstance(value, int) else "-" if value is None else str(value)


def show_findings(findings: Sequence[Finding]) -> None:
    """Grave ones first. Of the records that were skipped, the first few."""
    skipped = [each for each in findings if each.severity == "error"]
    for finding in skipped[:_MOST_SKIPPED]:
        say(plain("  skipped  ", STYLES["error"]), str(finding))
    if len(skipped) > _MOST_SKIPPED:
        say(f"           and {len(skipped) - _MOST_SKIPPED:,} more; --json lists them all")
    for finding in sorted(findings, key=lambda each: (not each.loss, each.severity == "info")):
        if finding.severity != "error":
            word = "loss" if finding.loss else "note" if finding.severity == "info" else "warning"
            say(plain(f"  {word:<9}", STYLES[finding.severity]), str(finding))


def show_changes(changes: Sequence[dict[str, Any]]) -> None:
    def shown(box: dict[str, Any] | None) -> str | None:
        return (
            "{} {:g},{:g},{:g},{:g}".format(box["label"], *(round(v, 1) for v in box["xyxy"]))
            if box
            else None
        )

    if changes:
        rows = [(c["image"], c["action"], shown(c["before"]), shown(c["after"])) for c in changes]
        show_table(["image", "change", "before", "after"], rows, left=4)


def show_error(error: AnnotError) -> None:
    say(plain("error: ", STYLES["error"]), str(error), stderr=True)


class LogHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(plain("warning: ", STYLES["warning"]), record.getMessage(), stderr=True)
