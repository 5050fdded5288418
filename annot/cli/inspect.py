"""`annot inspect`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

import annot
from annot.cli.arguments import Data, Reading
from annot.cli.command import Flags, Given, Result
from annot.converters.options import ReadOptions
from annot.findings import count_text
from annot.logs import findings_not_logged
from annot.render.options import DEFAULT_SAMPLES, GridOptions
from annot.trainers.settings import TrainSettings

_MAX_CLASSES = 30
# The training settings that do not change the images that the model gets.
_NOT_ABOUT_INPUT = (
    "epochs batch_size learning_rate weight_decay warmup clip freeze average patience "
    "precision device compile tensorboard"
)


def inspect(
    data: Data,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="Draw a grid into this .png or .jpg.")
    ] = None,
    class_names: Annotated[
        list[str] | None, typer.Option("--class", help="Draw only this class; may be repeated.")
    ] = None,
    predictions: Annotated[
        str | None, typer.Option(help="Draw these, or a run's, beside the truth.")
    ] = None,
    augmented: Annotated[
        bool, typer.Option("--augmented", help="Draw training images as the model gets them.")
    ] = False,
    unusual: Annotated[
        bool,
        typer.Option(
            "--unusual", help="Draw crops, with each class's least typical objects first."
        ),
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
    import pyarrow as pa

    from annot.converters.reading.api import ensure_dataset
    from annot.runs import is_run
    from annot.summary import read_data_or_run

    # The data is read once, for the summary, the grid and the report.
    options = ReadOptions(**{"skip_invalid": True, **reading})
    with findings_not_logged():
        all_splits = read_data_or_run(data, replace(options, split=None))
    dataset = ensure_dataset(all_splits, options)
    summary = annot.summarize(dataset)
    only_for_grids = predictions or augmented or unusual
    grid = None
    if out or only_for_grids or (not html and (class_names or drawing)):
        classes = class_names or ()
        if augmented:
            views = annot.augmented(dataset, drawing.get("samples", DEFAULT_SAMPLES), **training)
            grid = annot.grid(views, classes=classes, **drawing)
        elif unusual:
            scores = pa.array(annot.typicality(dataset), from_pandas=True)
            lowest_first: Given = drawing | {"crops": True, "lowest_first": True}
            grid = annot.grid(
                dataset.with_annotations(score=scores), classes=classes, **lowest_first
            )
        else:
            if predictions is None and is_run(data):
                predictions = data
            class_list = reading.pop("classes", None)
            grid = annot.grid(
                all_splits,
                predictions,
                classes=classes,
                class_list=class_list,
                **drawing,
                **reading,
            )
        if out or not html:
            out = out or Path("grid.png")
            replace(grid, source=all_splits).save(out)
            summary |= {"grid": str(out), "shown": grid.paths}
    if html:
        grid = grid if only_for_grids else None
        annot.dataset_report(dataset, classes=class_names or (), grid=grid, **drawing).save(html)
        summary["html"] = str(html)
    return Result(summary, lambda: _show(data, dataset, summary))


def _show(data: str, dataset: annot.Dataset, summary: dict[str, Any]) -> None:
    from annot.cli.terminal import plain, say, show_findings, show_table

    counts = [
        count_text(summary["images"], "image"),
        count_text(summary["boxes"], "box"),
        count_text(len(summary["classes"]), "class"),
    ]
    say(plain(f"{data}: ", "bold"), ", ".join(counts))
    columns = ["images", "boxes", "empty", "unlabelled"]
    rows = [(name, *map(split.get, columns)) for name, split in summary["splits"].items()]
    show_table(["split", *columns], rows)
    _show_classes(summary["classes"], list(summary["splits"]))
    say()
    for title, text in _details(summary).items():
        if text:
            say(plain(f"{title:<14}", "bold"), text)
    show_findings(dataset.findings)


def _show_classes(classes: list[dict[str, Any]], splits: list[str]) -> None:
    from annot.cli.terminal import say, show_table

    split_columns = splits if len(splits) > 1 else []
    rows = []
    for each in sorted(classes, key=lambda each: -each["boxes"])[:_MAX_CLASSES]:
        by_split = [each["splits"][split] for split in split_columns]
        size = _format_size(each["median_size_wh"])
        rows.append((each["name"], each["boxes"], each["images"], *by_split, size))
    show_table(["class", "boxes", "images", *split_columns, "median size"], rows)
    if more := len(classes) - len(rows):
        say(f"and {more:,} more; --json lists them all")


def _details(summary: dict[str, Any]) -> dict[str, str | None]:
    box_sizes = (f"{count:,} {name}" for name, count in summary["box_sizes"].items())
    boxes_with = (f"{name} {count:,}" for name, count in summary["boxes_with"].items())
    return {
        "Box sizes": ", ".join(box_sizes),
        "Boxes with": ", ".join(boxes_with),
        "Median image": _format_size(summary["median_image_size_wh"]),
        "Source": "; ".join(map(_format_source, summary["sources"])),
        "Since then": "; ".join(map(_format_operation, summary["operations"])),
        "Grid": summary.get("grid"),
        "Report": summary.get("html"),
    }


def _format_size(size_wh: list[int] | None) -> str | None:
    return f"{size_wh[0]} x {size_wh[1]}" if size_wh else None


def _format_source(source: dict[str, Any]) -> str:
    facts = [source[key] for key in ("format", "box_format", "convention") if source[key]]
    return f"{source['path']} ({', '.join(facts)})"


def _format_operation(operation: dict[str, Any]) -> str:
    settings = (f"{key}={value}" for key, value in operation["settings"].items())
    return " ".join([operation["name"], *settings])
