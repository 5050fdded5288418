"""The arguments and flags that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

from annot.cli.command import Flags, Given
from annot.converters.options import ReadOptions, WriteOptions


def format_names(incomplete: str) -> list[str]:
    """For shell completion."""
    from annot.converters import registry

    return [name for name in registry.format_names() if name.startswith(incomplete)]


Data = Annotated[
    str, typer.Argument(help="A folder, file or zip in any format, or hf://owner/name.")
]
Truth = Annotated[
    str, typer.Argument(metavar="RUN|DATA", help="A run, or the ground truth in any format.")
]
Predictions = Annotated[str | None, typer.Argument(help="Predictions in any format.")]
Out = Annotated[Path, typer.Option("--out", "-o", help="The folder to write.")]
To = Annotated[
    str | None,
    typer.Option(
        "--to", help="The format to write. Default: the input's.", autocompletion=format_names
    ),
]
Force = Annotated[bool, typer.Option("--force", help="Replace an earlier output of annot.")]
Reading = Annotated[Given, Flags(ReadOptions, "Reading")]
ReadingLabels = Annotated[Given, Flags(ReadOptions, "Reading", without="reference")]
Writing = Annotated[Given, Flags(WriteOptions, "Writing")]
