"""`annot view` and `annot pull`."""

import shlex
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import annot
from annot.auditing.options import AuditOptions
from annot.cli.arguments import Out, Predictions, ReadingLabels, To, Truth, Writing
from annot.cli.command import Flags, Given, Result, wait_for_interrupt
from annot.cli.diff import show_changes
from annot.cli.evaluate import Thresholds
from annot.cli.output import result_of_report
from annot.errors import AnnotError, require_extra
from annot.findings import count_text
from annot.logs import findings_not_logged
from annot.trainers.embeddings.checkpoint import downloaded_embedder

_MAX_EMBEDDED = 5000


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
    embeddings: Annotated[
        bool | None,
        typer.Option(
            help="For the App's scatter plot and its search for similar images and objects. "
            f"Default: once the App is open, for up to {_MAX_EMBEDDED:,} images, if DINOv2 is here."
        ),
    ] = None,
    *,
    auditing: Annotated[
        Given, Flags(AuditOptions, "Proposed fixes", without="folds save_predictions")
    ],
    thresholds: Thresholds,
    reading: ReadingLabels,
) -> Result:
    """Browse labels and mistakes in the FiftyOne App, worst images first.

    Example: annot view run
    """
    if embeddings:
        require_extra("train")
    viewer = annot.view(
        data,
        predictions,
        name=name,
        app=not no_app,
        browser=sys.stdin.isatty(),
        port=port,
        embeddings=bool(embeddings) and no_app,
        **auditing,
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
    meanwhile = None if embeddings is False else partial(_embed, viewer, asked=bool(embeddings))
    return Result(
        viewer.to_dict(), show, partial(wait_for_interrupt, viewer.session.close, meanwhile)
    )


def _embed(viewer: annot.Viewer, asked: bool) -> None:
    """Unasked, it downloads nothing and takes on no long job. The App stays open if it fails."""
    from annot.cli.terminal import say

    embedder = None if asked else downloaded_embedder()
    if not asked and (embedder is None or len(viewer.dataset) > _MAX_EMBEDDED):
        say("--embeddings adds a scatter plot and a search for similar images", stderr=True)
        return
    try:
        viewer.add_embeddings(embedder)
    except AnnotError as error:
        say(f"No embeddings: {error}", stderr=True)
    else:
        say("The scatter plot and the search for similar images are ready", stderr=True)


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
        from annot.cli.terminal import plain, say, show_table
        from annot.differences.changes import format_box

        say(plain(count_text(len(review.changes), "change"), "bold"))
        show_changes(review.changes)
        if review.unapplied:
            say(plain(f"\n{len(review.unapplied):,} not applied", "bold"))
            rows = [
                (each["image"], format_box(each["box"]), each["reason"])
                for each in review.unapplied
            ]
            show_table(["image", "box", "why"], rows, left=3)
        if review.report is not None:
            say()
            result_of_report(review.report).show()

    return Result(review.to_dict(), show)
