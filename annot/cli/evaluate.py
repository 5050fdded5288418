"""`annot eval`."""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

import annot
from annot.cli.arguments import Predictions, ReadingLabels, Truth
from annot.cli.command import Flags, Given, Result
from annot.converters.options import ReadOptions
from annot.evaluation.options import ThresholdOptions
from annot.findings import counted, listed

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
    *,
    choosing: Annotated[Given, Flags(ThresholdOptions, "Threshold")],
    reading: ReadingLabels,
) -> Result:
    """Score a run, or any predictions, and say what is most worth mending.

    Example: annot eval run --html report.html
    """
    from annot.evaluation.advice import advice
    from annot.evaluation.api import evaluation_of, load_scored_sides

    options = ReadOptions(**reading)
    known, found = load_scored_sides(truth, predictions, options)
    result = evaluation_of(known, found, options.split, ThresholdOptions(**choosing))
    document, comparison = result.to_dict() | {"advice": advice(result)}, None
    if against:
        split: Given = {"split": result.splits[0]} if len(result.splits) == 1 else {}
        comparison = annot.compare(
            result, annot.evaluate(known, against, **(choosing | reading | split))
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
    if result["shape_metrics"]:
        shapes = [[kind, *each.values()] for kind, each in result["shape_metrics"].items()]
        show_table(["also scored", "AP", "AP50", "AP75"], shapes)
    for finding in result["findings"]:
        if finding["severity"] == "info":
            say(plain(finding["message"], "dim"))
    classes = sorted(
        (each for each in result["classes"] if each["AP"] is not None), key=lambda each: each["AP"]
    )
    columns = ["name", "boxes", "AP", "AP50", "AP75", "AR100", "precision", "recall", "F1"]
    show_table(
        ["class", *columns[1:]], [[each[key] for key in columns] for each in classes[:_MOST_ROWS]]
    )
    if len(classes) > _MOST_ROWS:
        say(f"and {len(classes) - _MOST_ROWS:,} with a higher AP; --json and --html have them all")
    mistakes = sorted(
        ((count, name) for name, count in result["errors"].items() if count), reverse=True
    )
    listing = ", ".join(f"{count:,} {name.replace('_', ' ')}" for count, name in mistakes)
    rates = ", ".join(
        f"{name} {result[name]:.3f}"
        for name in ("precision", "recall", "F1")
        if result[name] is not None
    )
    say(
        plain(f"\nFrom score {result['threshold']:.2f} up", "bold"),
        f" ({result['threshold_source']}): {rates}",
    )
    say(plain("Mistakes: ", "bold"), listing or "none")
    for line in result["advice"]:
        say(f"  {line}")
    if arguments[1] and 0.05 < (result["lowest_score"] or 0) < 1:
        say(
            f"No prediction scores under {result['lowest_score']:.2f}. AP usually counts them from 0.001."
        )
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
