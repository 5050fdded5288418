"""`annot view` and `annot pull`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

import annot
from annot.cli.arguments import Out, Predictions, ReadingLabels, To, Truth, Writing
from annot.cli.command import Result, wait_for_interrupt
from annot.cli.diff import show_changes
from annot.cli.evaluate import Thresholds
from annot.cli.output import result_of_report
from annot.findings import count_text
from annot.logs import findings_not_logged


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
    *,
    thresholds: Thresholds,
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
        **thresholds,
        **reading,
    )

    def show() -> None:
        from annot.cli.terminal import say

        loaded_as = viewer.dataset.name
        say(f"FiftyOne has {count_text(len(viewer.dataset), 'image')} as {loaded_as}")
        say(f"Tag boxes `remove` or `accept`, then: annot pull {shlex.quote(loaded_as)} -o OUT")
        if viewer.url:
            say(f"The App is at {viewer.url} until you press Ctrl-C")

    if viewer.url is None:
        return Result(viewer.to_dict(), show)
    return Result(viewer.to_dict(), show, lambda: wait_for_interrupt(viewer.session.close))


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
    with findings_not_logged():
        review = annot.pull(name, out=out, to=to, image_dir=image_dir, **writing)

    def show() -> None:
        from annot.cli.terminal import plain, say

        say(plain(count_text(len(review.changes), "change"), "bold"))
        show_changes(review.changes)
        if review.report is not None:
            say()
            result_of_report(review.report).show()

    return Result(review.to_dict(), show)
