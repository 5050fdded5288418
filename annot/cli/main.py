"""The `annot` program."""

import io
import signal
import sys
from typing import Annotated

import typer

import annot
from annot.cli import (
    audit,
    check,
    convert,
    demo,
    diff,
    evaluate,
    formats,
    inspect,
    predict,
    prepare,
    review,
    share,
    train,
)
from annot.cli.command import command
from annot.cli.startup import tune_process

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
for name, function in {
    "convert": command(convert.convert),
    "formats": command(formats.formats),
    "inspect": command(inspect.inspect),
    "check": command(check.check),
    "split": command(prepare.split),
    "merge": command(prepare.merge),
    "filter": command(prepare.filter),
    "remap": command(prepare.remap),
    "tile": command(prepare.tile),
    "diff": command(diff.diff),
    "train": command(train.train),
    "predict": command(predict.predict),
    "eval": command(evaluate.evaluate),
    "audit": command(audit.audit),
    "view": command(review.view),
    "pull": command(review.pull),
    "serve": command(share.serve),
    "publish": command(share.publish),
    "demo": command(demo.demo, spinner=False),
}.items():
    app.command(name)(function)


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
