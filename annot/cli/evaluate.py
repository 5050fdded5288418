"""`annot eval` and `annot audit`."""

import shlex
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

import annot
from annot.cli.command import Flags, Given, Result
from annot.cli.convert import ReadingLabels, To, Writing, reported, write_like
from annot.cli.review import Predictions, Threshold, Truth
from annot.logs import unlogged
from annot.schema.errors import UsageError
from annot.schema.findings import counted, listed
from annot.trainers.settings import TrainSettings

_MOST_ROWS = 20


def evaluate(
    truth: Truth,
    predictions: Predictions = None,
    against: Annotated[
        str | None, typer.Option(help="Another run, or other predictions, to compare with.")
    ] = None,
    html: Annotated[
        Path | None, typer.Option(help="Write a page with plots and the worst mistakes.")
    ] = None,
    threshold: Threshold = None,
    *,
    reading: ReadingLabels,
) -> Result:
    """Score a run, or any predictions, and say what is most worth mending.

    Example: annot eval run --html report.html
    """
    from annot.analysis.advice import advice

    result = annot.evaluate(truth, predictions, threshold=threshold, **reading)
    document, comparison = result.to_dict() | {"advice": advice(result)}, None
    if against:
        split = {"split": result.splits[0]} if len(result.splits) == 1 else {}
        comparison = annot.compare(
            result, annot.evaluate(truth, against, threshold=threshold, **(reading | split))
        )
        document["against"] = asdict(comparison)
    if html:
        annot.report(result, comparison).save(html)
        document["html"] = str(html)
    return Result(document, lambda: _show_evaluation(document, [truth, predictions]))


def _show_evaluation(result: dict[str, Any], arguments: list[str | None]) -> None:
    from annot.cli.terminal import plain, say, show_table

    splits = " and ".join(name for name in result["splits"] if name != "default")
    say(
        plain(
            f"Scored {counted(result['images'], 'image')}" + f" of {splits}" * bool(splits), "bold"
        )
    )
    show_table(
        [*result["metrics"], "VOC50"], [[*result["metrics"].values(), result["voc_AP50"]]], left=0
    )
    classes = sorted(
        (each for each in result["classes"] if each["AP"] is not None), key=lambda each: each["AP"]
    )
    columns = ["name", "boxes", "AP", "AP50", "AP75", "AR100", "F1", "threshold"]
    show_table(
        ["class", *columns[1:]], [[each[key] for key in columns] for each in classes[:_MOST_ROWS]]
    )
    if len(classes) > _MOST_ROWS:
        say(f"and {len(classes) - _MOST_ROWS:,} with a higher AP; --json and --html have them all")
    mistakes = sorted(
        ((count, name) for name, count in result["errors"].items() if count), reverse=True
    )
    listing = ", ".join(f"{count:,} {name.replace('_', ' ')}" for count, name in mistakes)
    say(plain(f"\nMistakes from score {result['threshold']:.2f} up: ", "bold"), listing or "none")
    for line in result["advice"]:
        say(f"  {line}")
    if other := result.get("against"):
        rows = [
            (n, c["other"], f"{c['change']:+.3f}", f"{c['low']:+.3f} to {c['high']:+.3f}")
            for n, c in other["metrics"].items()
        ]
        show_table(["against", "other", "change", "95% interval"], rows)
        for word in ("better", "worse"):
            say(
                f"{counted(len(other[word]), 'image')} {word}",
                f": {listed(list(other[word]))}" * bool(other[word]),
            )
    if "html" in result:
        say(f"Wrote {result['html']}")
    say(plain("Next: ", "bold"), shlex.join(["annot", "view", *filter(None, arguments)]))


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
