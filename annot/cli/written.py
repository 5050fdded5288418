"""Writing a command's dataset, and showing the account of that."""

import shlex
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

import annot
from annot.cli.command import Given, Result
from annot.converters.options import ReadOptions, WriteOptions
from annot.findings import counted

if TYPE_CHECKING:
    from annot.converters.writing.api import Report


def claimed_output(
    out: Path, sources: list[str], reading: Given, writing: Given
) -> AbstractContextManager[None]:
    """Hold a command's output folder from the start, so that a refusal comes before the work."""
    from annot.output.staging import claimed

    return claimed(out, writing.get("force", False), [*sources, *ReadOptions(**reading).paths()])


def write_like(
    dataset: "annot.Dataset", sources: list[str], out: Path, to: str | None, writing: Given
) -> "Report":
    """Write in the format `to`, else in the one that the dataset was read from."""
    from annot.converters.writing.api import write_with

    return write_with(
        dataset, out, to or dataset.format or "coco", WriteOptions(**writing), sources
    )


def reported(report: "Report") -> Result:
    def show() -> None:
        from annot.cli.terminal import plain, say, show_findings

        splits = ", ".join(
            f"{name} {count:,}"
            for name, count in report.splits.items()
            if name != "default" or len(report.splits) > 1
        )
        say(
            plain(f"Wrote {report.format} to {report.path}: ", "bold"),
            counted(report.images, "image"),
            f" ({splits})" if splits else "",
        )
        whole = report.boxes_in == report.boxes_out and not any(
            each.loss or each.images_dropped for each in report.findings
        )
        say(
            f"{counted(report.boxes_in, 'box')} in, {report.boxes_out:,} out",
            plain(", nothing lost" if whole else "", "green"),
        )
        show_findings(report.findings)
        say(
            plain("Next: ", "bold"),
            report.next_step or f"annot inspect {shlex.quote(str(report.path))} -o grid.png",
        )

    return Result(report.to_dict(), show)
