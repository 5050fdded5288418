"""`annot audit`."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer

import annot
from annot.cli.arguments import Predictions, ReadingLabels, To, Truth, Writing
from annot.cli.command import Flags, Given, Result
from annot.cli.written import reported, write_like
from annot.logs import unlogged
from annot.schema.errors import UsageError
from annot.schema.findings import counted
from annot.trainers.settings import TrainSettings

_MOST_ROWS = 20


def audit(
    data: Truth,
    predictions: Predictions = None,
    folds: Annotated[
        int | None,
        typer.Option(help="Make the predictions by cross-validation, with this many models."),
    ] = None,
    min_score: Annotated[
        float | None, typer.Option(help="List suspects from this score up. Default: 0.2.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option("--out", "-o", help="Write the suspect images, to be labelled again."),
    ] = None,
    to: To = None,
    save_predictions: Annotated[
        Path | None, typer.Option(help="Keep the folds' predictions, for `annot view`.")
    ] = None,
    *,
    training: Annotated[
        Given, Flags(TrainSettings, "Training, with --folds", without="tensorboard")
    ],
    reading: ReadingLabels,
    writing: Writing,
) -> Result:
    """Rank likely faults in the labels, each with a proposed fix.

    Example: annot audit coco --folds 3 --max-minutes 5 -o queue --to prodigy
    """
    from annot.analysis.auditing import LIKELY
    from annot.media.output import check_destination

    if (predictions and folds) or (not folds and (training or save_predictions)):
        raise UsageError("Give either predictions, or --folds with its training flags.")
    sources = list(filter(None, (data, predictions)))
    for folder in filter(None, (out, save_predictions)):
        check_destination(folder, writing.get("force", False), sources)
    least = LIKELY if min_score is None else min_score
    if folds:
        dataset = annot.read(data, **reading)
        found = annot.cross_validate(dataset, folds, **training)
        if save_predictions:
            annot.write(
                found, save_predictions, "annot", images="none", force=writing.get("force", False)
            )
        result = annot.audit(dataset, found, least_score=least)
    else:
        result = annot.audit(data, predictions, least_score=least, **reading)
    document, written = result.to_dict(), None
    if out and result.suspects:
        with unlogged():
            written = reported(
                write_like(result.queue(to).with_findings(()), sources, out, to, writing)
            )
        document["queue"] = written.document

    def show() -> None:
        _show_suspects(document)
        if written:
            written.show()

    return Result(document, show)


def _show_suspects(result: dict[str, Any]) -> None:
    from annot.analysis.auditing import in_words
    from annot.cli.terminal import plain, say, show_table

    suspects = result["suspects"]
    kinds = ", ".join(
        f"{count:,} {name}"
        for name, count in Counter(each["fault"] for each in suspects).most_common()
    )
    say(
        plain(
            f"{counted(len(suspects), 'suspect')} in {counted(result['images'], 'image')}", "bold"
        ),
        f": {kinds}" * bool(kinds),
    )
    if suspects:
        rows = [
            (f"{each['score']:.2f}", each["image"], each["fault"], in_words(each))
            for each in suspects[:_MOST_ROWS]
        ]
        show_table(["score", "image", "fault", "proposed fix"], rows, left=4)
    if len(suspects) > _MOST_ROWS:
        say(f"and {len(suspects) - _MOST_ROWS:,} more; --json lists them all")
    elif result["next_score"]:
        say(f"The next scores {result['next_score']:.2f}; a lower --min-score lists it.")
