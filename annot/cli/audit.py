"""`annot audit`."""

from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer

import annot
from annot.cli.arguments import Predictions, ReadingLabels, To, Truth, Writing
from annot.cli.command import Flags, Given, Result
from annot.cli.written import claimed_output, reported, write_like
from annot.errors import UsageError
from annot.findings import counted
from annot.logs import unlogged
from annot.runtime.progress import is_first_rank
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
    include_training: Annotated[
        bool,
        typer.Option("--include-training", help="Also audit images that the model trained on."),
    ] = False,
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
    from annot.auditing.api import LIKELY

    if (predictions and folds) or (not folds and (training or save_predictions)):
        raise UsageError("Give either predictions, or --folds with its training flags.")
    if out and save_predictions and _overlap(out.resolve(), save_predictions.resolve()):
        raise UsageError("-o and --save-predictions need separate folders.")
    if not is_first_rank():
        out = save_predictions = None
    sources = list(filter(None, (data, predictions, training.get("model"))))
    least = LIKELY if min_score is None else min_score
    with ExitStack() as claims:
        for folder in filter(None, (out, save_predictions)):
            claims.enter_context(claimed_output(folder, sources, reading, writing))
        if folds:
            dataset = annot.read(data, **reading)
            found = annot.cross_validate(dataset, folds, **training)
            if save_predictions:
                annot.write(found, save_predictions, "annot", images="none")
            result = annot.audit(dataset, found, least_score=least)
        else:
            result = annot.audit(
                data, predictions, least_score=least, include_training=include_training, **reading
            )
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


def _overlap(first: Path, second: Path) -> bool:
    return first.is_relative_to(second) or second.is_relative_to(first)


def _show_suspects(result: dict[str, Any]) -> None:
    from annot.auditing.api import in_words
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
        f": {kinds}" if kinds else "",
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
