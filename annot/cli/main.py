"""The `annot` program."""

import io
import signal
import sys
from collections.abc import Callable
from typing import Annotated

import typer

import annot
from annot.cli import (
    audit,
    cache,
    check,
    convert,
    demo,
    diff,
    evaluate,
    export,
    formats,
    frames,
    inspect,
    labelling,
    predict,
    prepare,
    review,
    segment,
    share,
    train,
)
from annot.cli.command import Command, Result, command
from annot.cli.startup import tune_process

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
_PANELS: dict[str, list[Callable[..., Result]]] = {
    "Data": [convert.convert, formats.formats, inspect.inspect, check.check, diff.diff],
    "Prepare": [
        prepare.split,
        prepare.merge,
        prepare.filter,
        prepare.remap,
        prepare.tile,
        frames.frames,
    ],
    "Label": [labelling.pick, labelling.round],
    "Models": [
        train.train,
        predict.predict,
        segment.segment,
        export.export,
        share.serve,
        share.publish,
        cache.cache,
        demo.demo,
    ],
    "Review": [evaluate.evaluate, audit.audit, review.view, review.pull],
}
for panel, functions in _PANELS.items():
    for function in functions:
        name = "eval" if function is evaluate.evaluate else function.__name__
        app.command(name, cls=Command, rich_help_panel=panel)(
            command(function, spinner=function is not demo.demo)
        )


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"annot {annot.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Convert, inspect, train on and review object-detection datasets. Start with `annot demo`."""


def main() -> None:
    # As an interrupt, a polite kill still removes partial output and stops the database.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    tune_process()
    app(prog_name="annot")
