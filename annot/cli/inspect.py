"""`annot inspect`."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

import annot
from annot.cli.arguments import Data, Reading
from annot.cli.command import Flags, Given, Result
from annot.converters.options import ReadOptions
from annot.errors import OutputError
from annot.findings import counted
from annot.logs import unlogged
from annot.render.options import GridOptions
from annot.trainers.settings import TrainSettings

_MOST_CLASSES = 30
_NOT_ABOUT_INPUT = (
    "epochs max_minutes batch_size learning_rate weight_decay warmup clip freeze average patience "
    "precision device compile tensorboard"
)


def inspect(
    data: Data,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="Draw a grid into this .png or .jpg.")
    ] = None,
    only: Annotated[
        list[str] | None, typer.Option("--class", help="Draw only this class; may be repeated.")
    ] = None,
    predictions: Annotated[
        str | None, typer.Option(help="Draw these, or a run's, beside the truth.")
    ] = None,
    augmented: Annotated[
        bool, typer.Option("--augmented", help="Draw training images as the model gets them.")
    ] = False,
    html: Annotated[
        Path | None, typer.Option(help="Write a report with plots, samples and findings.")
    ] = None,
    *,
    drawing: Annotated[Given, Flags(GridOptions, "Grid")],
    training: Annotated[Given, Flags(TrainSettings, "With --augmented", without=_NOT_ABOUT_INPUT)],
    reading: Reading,
) -> Result:
    """Summarize a dataset or run, and draw a grid of samples.

    Example: annot inspect coco -o grid.png
    """
    from annot.evaluation.inputs import load_sides

    options = ReadOptions(**{"skip_invalid": True, **reading})
    with unlogged():
        dataset, predicted = load_sides(data, predictions, options)
    if options.split:
        dataset = dataset.select_split(options.split)
    summary = annot.summarize(dataset)
    if out or only or predictions or augmented or drawing:
        out = out or Path("grid.png")
        if out.exists() and os.path.abspath(out) in dataset.images["file"].to_pylist():
            raise OutputError(f"{out} is one of the dataset's images. Choose another with -o.")
        shown = (
            annot.augmented(dataset, drawing.get("samples", 12), **training)
            if augmented
            else dataset
        )
        grid = annot.grid(shown, None if augmented else predicted, classes=only or (), **drawing)
        grid.save(out)
        summary |= {"grid": str(out), "shown": grid.paths}
    if html:
        annot.dataset_report(annot.check(dataset)).save(html)
        summary["html"] = str(html)
    return Result(summary, lambda: _show(data, dataset, summary))


def _size(size_wh: list[int] | None) -> str | None:
    return "{} x {}".format(*size_wh) if size_wh else None


def _show(data: str, dataset: "annot.Dataset", summary: dict[str, Any]) -> None:
    from annot.cli.terminal import plain, say, show_findings, show_table

    classes, splits = summary["classes"], summary["splits"]
    counts = [
        counted(summary["images"], "image"),
        counted(summary["boxes"], "box"),
        counted(len(classes), "class"),
    ]
    say(plain(f"{data}: ", "bold"), ", ".join(counts))
    show_table(
        ["split", "images", "boxes", "empty", "unlabelled"],
        [(n, *s.values()) for n, s in splits.items()],
    )
    by_split = list(splits) if len(splits) > 1 else []
    common = sorted(classes, key=lambda each: -each["boxes"])[:_MOST_CLASSES]
    show_table(
        ["class", "boxes", "images", *by_split, "median size"],
        [
            (
                c["name"],
                c["boxes"],
                c["images"],
                *(c["splits"][s] for s in by_split),
                _size(c["median_size_wh"]),
            )
            for c in common
        ],
    )
    if len(classes) > len(common):
        say(f"and {len(classes) - len(common):,} more; --json lists them all")
    lines = {
        "Box sizes": ", ".join(f"{count:,} {name}" for name, count in summary["box_sizes"].items()),
        "Boxes with": ", ".join(
            f"{name} {count:,}" for name, count in summary["boxes_with"].items()
        ),
        "Median image": _size(summary["median_image_size_wh"]),
        "Source": "; ".join(
            f"{s.path} ({', '.join(filter(None, (s.format, s.box_format, s.convention)))})"
            for s in dataset.manifest.sources
        ),
        "Since then": "; ".join(
            " ".join([each.name, *(f"{k}={v}" for k, v in each.settings.items())])
            for each in dataset.manifest.operations
        ),
        "Grid": summary.get("grid"),
        "Report": summary.get("html"),
    }
    say()
    for title, text in lines.items():
        if text:
            say(plain(f"{title:<14}", "bold"), text)
    show_findings(dataset.findings)
