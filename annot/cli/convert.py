"""`annot convert` and `annot formats`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import annot
from annot.cli.command import Flags, Given, Result
from annot.converters.options import ReadOptions, WriteOptions
from annot.logs import unlogged
from annot.schema.findings import counted

if TYPE_CHECKING:
    from annot.converters.writing import Report

Out = Annotated[Path, typer.Option("--out", "-o", help="The folder to write.")]
To = Annotated[str | None, typer.Option("--to", help="The format to write. Default: the input's.")]
Reading = Annotated[Given, Flags(ReadOptions, "Reading")]
ReadingLabels = Annotated[Given, Flags(ReadOptions, "Reading", without="reference")]
Writing = Annotated[Given, Flags(WriteOptions, "Writing")]


def convert(
    source_format: Annotated[str, typer.Argument(metavar="FROM", help="A format, or auto.")],
    to: Annotated[str, typer.Argument(metavar="TO", help="A format; `annot formats` lists them.")],
    source: Annotated[
        str | None, typer.Argument(help="Default: the folder named FROM, else the current one.")
    ] = None,
    out: Annotated[Path | None, typer.Option("--out", "-o", help="Default: ./TO.")] = None,
    *,
    reading: Annotated[Given, Flags(ReadOptions, "Reading", without="format")],
    writing: Writing,
) -> Result:
    """Convert a dataset, and account for every box.

    Example: annot convert voc coco
    """
    source = source or (source_format if Path(source_format).is_dir() else ".")
    with unlogged():
        return reported(
            annot.convert(source, out or to, to, format=source_format, **(reading | writing))
        )


def write_like(
    dataset: "annot.Dataset", sources: list[str], out: Path, to: str | None, writing: Given
) -> "Report":
    """Write in the format `to`, else in the one that the dataset was read from."""
    from annot.converters.writing import write_with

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
            each.loss for each in report.findings
        )
        say(
            f"{counted(report.boxes_in, 'box')} in, {report.boxes_out:,} out",
            plain(", nothing lost" * whole, "green"),
        )
        show_findings(report.findings)
        say(
            plain("Next: ", "bold"),
            report.next_step or f"annot inspect {shlex.quote(str(report.path))} -o grid.png",
        )

    return Result(report.to_dict(), show)


def formats() -> Result:
    """List the formats, and what each can hold.

    Example: annot formats
    """
    from annot.cli.terminal import show_table
    from annot.converters.spec import Feature

    described = [
        {
            "name": f.name,
            "summary": f.summary,
            "box_format": f.box_format,
            "holds": [each for each in Feature if each in f.holds],
        }
        for f in annot.formats()
    ]

    def show() -> None:
        show_table(["format", "what it is"], [(f.name, f.summary) for f in annot.formats()], left=2)
        header = ["holds", *(each.split()[0] for each in Feature)]
        rows = [
            (f.name, *("yes" if each in f.holds else "-" for each in Feature))
            for f in annot.formats()
        ]
        show_table(header, rows, left=len(header))

    return Result({"formats": described}, show)
