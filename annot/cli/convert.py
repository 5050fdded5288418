"""`annot convert`."""

from pathlib import Path
from typing import Annotated

import typer

import annot
from annot.cli.arguments import Writing, format_names
from annot.cli.command import Flags, Given, Result
from annot.cli.output import result_of_report
from annot.converters.options import ReadOptions
from annot.logs import findings_not_logged


def convert(
    source_format: Annotated[
        str, typer.Argument(metavar="FROM", help="A format, or auto.", autocompletion=format_names)
    ],
    to: Annotated[
        str,
        typer.Argument(
            metavar="TO", help="A format; `annot formats` lists them.", autocompletion=format_names
        ),
    ],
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
    if not source:
        source = source_format if Path(source_format).is_dir() else "."
    with findings_not_logged():
        report = annot.convert(source, out or to, to, format=source_format, **(reading | writing))
    return result_of_report(report)
