"""Writing a command's dataset, and showing the report of that."""

import shlex
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

import annot
from annot.cli.command import Given, Result
from annot.converters.options import ReadOptions, WriteOptions
from annot.findings import count_text

if TYPE_CHECKING:
    from annot.converters.writing.api import Report


def hold_output(
    out: Path, sources: list[str], reading: Given, writing: Given
) -> AbstractContextManager[None]:
    """Hold a command's output folder from the start, so that a refusal comes before the work."""
    from annot.output.destination import reserve_output

    return reserve_output(
        out, writing.get("force", False), [*sources, *ReadOptions(**reading).paths()]
    )


def write_output(
    dataset: annot.Dataset, sources: list[str], out: Path, to: str | None, writing: Given
) -> Report:
    """Write in the format `to`, else in the one that the dataset was read from."""
    from annot.converters.writing.api import output_format, write_dataset

    return write_dataset(dataset, out, output_format(dataset, to), WriteOptions(**writing), sources)


def result_of_report(report: Report) -> Result:
    return Result(report.to_dict(), lambda: _show_report(report))


def _show_report(report: Report) -> None:
    from annot.cli.terminal import plain, say, show_findings
    from annot.schema.splits import NO_SPLIT

    images = count_text(report.images, "image")
    if report.splits.keys() - {NO_SPLIT}:
        splits = ", ".join(f"{name} {count:,}" for name, count in report.splits.items())
        images += f" ({splits})"
    say(plain(f"Wrote {report.format} to {report.path}: ", "bold"), images)

    boxes = f"{count_text(report.boxes_in, 'box')} in, {report.boxes_out:,} out"
    has_losses = any(each.loss or each.images_dropped for each in report.findings)
    if report.boxes_in == report.boxes_out and not has_losses:
        say(boxes, plain(", nothing lost", "green"))
    else:
        say(boxes)
    show_findings(report.findings)
    next_step = report.next_step or f"annot inspect {shlex.quote(str(report.path))} -o grid.png"
    say(plain("Next: ", "bold"), next_step)
