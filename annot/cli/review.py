"""`annot view` and `annot pull`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

import annot
from annot.cli.arguments import Out, Predictions, ReadingLabels, Threshold, To, Truth, Writing
from annot.cli.command import Result, wait_for_interrupt
from annot.cli.written import claimed_output, reported, write_like
from annot.findings import counted
from annot.logs import unlogged


def view(
    data: Truth,
    predictions: Predictions = None,
    name: Annotated[str | None, typer.Option(help="The dataset's name in FiftyOne.")] = None,
    no_app: Annotated[
        bool, typer.Option("--no-app", help="Only load it into the database.")
    ] = False,
    port: Annotated[
        int | None, typer.Option(help="The App's port. Default: 5151, or a free one.")
    ] = None,
    threshold: Threshold = None,
    *,
    reading: ReadingLabels,
) -> Result:
    """Browse labels and mistakes in the FiftyOne App, worst images first.

    Example: annot view run
    """
    viewer = annot.view(
        data,
        predictions,
        name=name,
        app=not no_app,
        browser=sys.stdin.isatty(),
        port=port,
        threshold=threshold,
        **{"skip_invalid": True, **reading},
    )

    def show() -> None:
        from annot.cli.terminal import say

        say(f"FiftyOne has {counted(len(viewer.dataset), 'image')} as {viewer.dataset.name}")
        say(
            f"Tag boxes `remove` or `accept`, then: annot pull {shlex.quote(viewer.dataset.name)} -o OUT"
        )
        if viewer.url:
            say(f"The App is at {viewer.url} until you press Ctrl-C")

    serve = (lambda: wait_for_interrupt(viewer.session.close)) if viewer.url else None
    return Result(viewer.to_dict(), show, serve)


def pull(
    name: Annotated[
        str, typer.Argument(help="The dataset's name in FiftyOne, as `annot view` printed it.")
    ],
    out: Out,
    to: To = None,
    image_dir: Annotated[
        Path | None, typer.Option(help="Where the images are, if they have been moved since.")
    ] = None,
    *,
    writing: Writing,
) -> Result:
    """Write the dataset as you reviewed it in the App, and list what changed.

    Example: annot pull run-1a2b3c4d -o fixed --to yolo
    """
    sources = [str(image_dir)] if image_dir else []
    with claimed_output(out, sources, {}, writing), unlogged():
        review = annot.pull(name, image_dir=image_dir, skip_invalid="skip_invalid" in writing)
        written = reported(write_like(review.dataset, sources, out, to, writing))

    def show() -> None:
        from annot.cli.terminal import plain, say, show_changes

        say(plain(counted(len(review.changes), "change"), "bold"))
        show_changes(review.changes)
        say()
        written.show()

    return Result({**written.document, "changes": review.changes}, show)
