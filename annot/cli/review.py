"""`annot eval` and `annot view`."""

import shlex
import sys
from typing import Annotated

import typer

import annot
from annot.cli.command import Flags, Given, Result, wait_for_interrupt
from annot.converters.options import ReadOptions
from annot.schema.findings import counted

Truth = Annotated[
    str, typer.Argument(metavar="RUN|DATA", help="A run, or the ground truth in any format.")
]
Predictions = Annotated[str | None, typer.Argument(help="Predictions in any format.")]
Threshold = Annotated[
    float | None, typer.Option(help="Count mistakes from this score up. Default: the best F1's.")
]
Reading = Annotated[Given, Flags(ReadOptions, "Reading", without="reference")]


def evaluate(
    truth: Truth, predictions: Predictions = None, threshold: Threshold = None, *, reading: Reading
) -> Result:
    """Score a run, or any predictions, with the COCO metrics.

    Example: annot eval run
    """
    result = annot.evaluate(truth, predictions, threshold=threshold, **reading)

    def show() -> None:
        from annot.cli.terminal import plain, say, show_table

        images, splits = (
            counted(len(result.paired.truth), "image"),
            [s for s in result.splits if s != "default"],
        )
        say(plain(f"Scored {images}" + (f" of {' and '.join(splits)}" if splits else ""), "bold"))
        show_table(list(result.metrics), [list(result.metrics.values())], left=0)
        rows = [(c.name, c.boxes, c.AP, c.AP50, c.AP75, c.AR100) for c in result.classes if c.boxes]
        show_table(["class", "boxes", "AP", "AP50", "AP75", "AR100"], rows)
        mistakes = sorted(
            ((count, name) for name, count in result.errors.items() if count), reverse=True
        )
        listing = ", ".join(f"{count:,} {name.replace('_', ' ')}" for count, name in mistakes)
        say(plain(f"\nMistakes from score {result.threshold:.2f} up: ", "bold"), listing or "none")
        say(
            plain("Next: ", "bold"),
            shlex.join(["annot", "view", *filter(None, (truth, predictions))]),
        )

    return Result(result.to_dict(), show)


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
    reading: Reading,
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
        if viewer.url:
            say(f"The App is at {viewer.url} until you press Ctrl-C")

    serve = (lambda: wait_for_interrupt(viewer.session.close)) if viewer.url else None
    return Result(viewer.to_dict(), show, serve)
