"""`annot eval`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

import annot
from annot.cli.arguments import Predictions, ReadingLabels, Truth
from annot.cli.command import Flags, Given, Result
from annot.evaluation.options import ThresholdOptions
from annot.findings import count_text, list_text

_MAX_CLASSES = 20
_RATES = ("precision", "recall", "F1")

Thresholds = Annotated[Given, Flags(ThresholdOptions, "Threshold")]


def evaluate(
    truth: Truth,
    predictions: Predictions = None,
    against: Annotated[
        str | None, typer.Option(help="Another run, or other predictions, to compare with.")
    ] = None,
    html: Annotated[
        Path | None, typer.Option(help="Write a page to explore the mistakes in.")
    ] = None,
    *,
    thresholds: Thresholds,
    reading: ReadingLabels,
) -> Result:
    """Score a run, or any predictions, and say what is most worth fixing.

    Example: annot eval run --html report.html
    """
    evaluation = annot.evaluate(truth, predictions, against=against, **thresholds, **reading)
    document = evaluation.to_dict()
    if html:
        annot.report(evaluation).save(html)
        document["html"] = str(html)
    return Result(
        document, lambda: _show_evaluation(document, evaluation.inputs.cut_off, truth, predictions)
    )


def _show_evaluation(
    result: dict[str, Any], cut_off: str | None, truth: str, predictions: str | None
) -> None:
    from annot.cli.terminal import plain, say

    _show_metrics(result)
    _show_classes(result["classes"])
    _show_mistakes(result)
    if cut_off:
        say(cut_off)
    if "against" in result:
        _show_comparison(result["against"])
    if "html" in result:
        say(f"Wrote {result['html']}")
    say(plain("Next: ", "bold"), shlex.join(filter(None, ["annot", "view", truth, predictions])))


def _show_metrics(result: dict[str, Any]) -> None:
    from annot.cli.terminal import plain, say, show_table

    heading = f"Scored {count_text(result['images'], 'image')}"
    if splits := [name for name in result["splits"] if name != "default"]:
        heading += f" of {' and '.join(splits)}"
    say(plain(heading, "bold"))
    metrics = result["metrics"] | {"VOC50": result["voc_AP50"]}
    show_table(list(metrics), [list(metrics.values())], left=0)
    if result["shape_metrics"]:
        rows = [[kind, *values.values()] for kind, values in result["shape_metrics"].items()]
        show_table(["also scored", "AP", "AP50", "AP75"], rows)
    for finding in result["findings"]:
        if finding["severity"] == "info":
            say(plain(finding["message"], "dim"))


def _show_classes(classes: list[dict[str, Any]]) -> None:
    from annot.cli.terminal import say, show_table

    scored = [each for each in classes if each["AP"] is not None]
    scored.sort(key=lambda each: each["AP"])
    columns = ["boxes", "AP", "AP50", "AP75", "AR100", *_RATES]
    rows = [
        [each["name"], *(each[key] for key in columns), sum(each["errors"].values())]
        for each in scored[:_MAX_CLASSES]
    ]
    show_table(["class", *columns, "mistakes"], rows)
    if len(scored) > _MAX_CLASSES:
        say(f"and {len(scored) - _MAX_CLASSES:,} with a higher AP; --json and --html have them all")


def _show_mistakes(result: dict[str, Any]) -> None:
    from annot.cli.terminal import plain, say

    rates = ", ".join(f"{name} {result[name]:.3f}" for name in _RATES if result[name] is not None)
    say(
        plain(f"\nFrom score {result['threshold']:.2f} up", "bold"),
        f" ({result['threshold_source']}): {rates}",
    )
    counts = [(count, name.replace("_", " ")) for name, count in result["errors"].items() if count]
    mistakes = ", ".join(f"{count:,} {name}" for count, name in sorted(counts, reverse=True))
    say(plain("Mistakes: ", "bold"), mistakes or "none")
    for line in result["advice"]:
        say(f"  {line}")


def _show_comparison(comparison: dict[str, Any]) -> None:
    from annot.cli.terminal import say, show_table

    rows = [
        (
            name,
            each["other"],
            f"{each['change']:+.3f}",
            f"{each['low']:+.3f} to {each['high']:+.3f}",
        )
        for name, each in comparison["metrics"].items()
    ]
    show_table(["against", "other", "change", "95% interval"], rows)
    say(comparison["conclusion"])
    for direction in ("better", "worse"):
        paths = list(comparison[direction])
        line = f"{count_text(len(paths), 'image')} {direction}"
        say(f"{line}: {list_text(paths)}" if paths else line)
