"""`annot split`, `merge`, `filter`, `remap` and `tile`."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, get_args

import typer

import annot
from annot.cli.arguments import Out, To, Writing
from annot.cli.command import Flags, Given, Result
from annot.cli.written import claimed_output, reported, write_like
from annot.converters.options import ReadOptions
from annot.errors import UsageError
from annot.logs import unlogged
from annot.prepare.options import FilterOptions, SplitOptions, TileOptions

Several = Annotated[
    list[str], typer.Argument(help="Datasets in any formats. Several are merged first.")
]


class _PerInputFlags(Flags):
    """The reading flags, of which two may be given once for each dataset."""

    def parameters(self) -> Iterator[inspect.Parameter]:
        for parameter in super().parameters():
            if parameter.name in ("image_dir", "classes"):
                option = get_args(parameter.annotation)[1]
                option.metavar = "PATH"
                option.help += " Repeat it to give each dataset its own, with - for none."
                yield parameter.replace(annotation=Annotated[list[str] | None, option])
            else:
                yield parameter


Reading = Annotated[Given, _PerInputFlags(ReadOptions, "Reading")]


def _apply(
    operation: Callable[["annot.Dataset"], "annot.Dataset"],
    data: list[str],
    out: Path,
    to: str | None,
    reading: Given,
    writing: Given,
    update: bool = False,
    accept_from: float | None = None,
) -> Result:
    from annot.converters.writing.api import boxes_read
    from annot.prepare.inputs import OWN, read_inputs

    image_dirs, classes = reading.pop("image_dir", []), reading.pop("classes", [])
    named = (*image_dirs, *classes, reading.get("reference", OWN))
    sources = [*data, *(path for path in named if path != OWN)]
    with claimed_output(out, sources, {}, writing), unlogged():
        dataset, *others = parts = read_inputs(data, ReadOptions(**reading), image_dirs, classes)
        if others or accept_from is not None:
            dataset = annot.merge(*parts, update=update, accept_from=accept_from)
        report = write_like(operation(dataset), sources, out, to, writing)
    return reported(replace(report, boxes_in=sum(map(boxes_read, parts))))


def split(
    data: Several,
    out: Out,
    to: To = None,
    *,
    shares: Annotated[Given, Flags(SplitOptions, "Splitting")],
    reading: Reading,
    writing: Writing,
) -> Result:
    """Split into train, val and test, with classes spread evenly and related images together.

    Example: annot split photos -o dataset --group-by '(.*)_frame' --to yolo
    """
    return _apply(lambda dataset: annot.split(dataset, **shares), data, out, to, reading, writing)


def merge(
    data: Several,
    out: Out,
    to: To = None,
    update: Annotated[
        bool, typer.Option("--update", help="Later labels replace an image's earlier ones.")
    ] = False,
    accept_from: Annotated[
        float | None, typer.Option(help="Take predictions from this score up as labels.")
    ] = None,
    *,
    reading: Reading,
    writing: Writing,
) -> Result:
    """Merge datasets: classes by name, and each image once.

    Example: annot merge coco answers.jsonl --update -o fixed
    """
    return _apply(lambda dataset: dataset, data, out, to, reading, writing, update, accept_from)


def filter(
    data: Several,
    out: Out,
    to: To = None,
    only: Annotated[
        list[str] | None, typer.Option("--class", help="Keep this class; may be repeated.")
    ] = None,
    *,
    limits: Annotated[Given, Flags(FilterOptions, "Filtering")],
    reading: Reading,
    writing: Writing,
) -> Result:
    """Keep some boxes and images.

    Example: annot filter coco --class dog --min-size 16 --min-boxes 1 -o dogs
    """
    chosen = reading.pop("split", None)
    return _apply(
        lambda dataset: annot.filter(dataset, classes=only or (), split=chosen, **limits),
        data,
        out,
        to,
        reading,
        writing,
    )


def _pairs(given: list[str] | None, flag: str) -> dict[str, str]:
    parts = [each.rpartition("=") for each in given or ()]
    if not all(name and value for name, _, value in parts):
        raise UsageError(f"{flag} takes NAME=VALUE.")
    return {name: value for name, _, value in parts}


def remap(
    data: Several,
    out: Out,
    to: To = None,
    rename: Annotated[
        list[str] | None, typer.Option(help="OLD=NEW. Classes that get one name are joined.")
    ] = None,
    drop: Annotated[list[str] | None, typer.Option(help="Remove this class and its boxes.")] = None,
    order: Annotated[str | None, typer.Option(help="New names, with commas, to put first.")] = None,
    ids: Annotated[
        list[str] | None, typer.Option("--id", help="NAME=NUMBER, its COCO category id.")
    ] = None,
    first_id: Annotated[
        int | None, typer.Option(help="Number the categories in order from this.")
    ] = None,
    *,
    reading: Reading,
    writing: Writing,
) -> Result:
    """Rename, join, drop, order and number classes. --rename, --drop and --id may be repeated.

    Example: annot remap voc --rename car=vehicle --rename bus=vehicle --drop sofa -o mine
    """
    numbers = _pairs(ids, "--id")
    if not all(value.isdecimal() for value in numbers.values()):
        raise UsageError("--id takes NAME=NUMBER.")
    changes: Given = {
        "rename": _pairs(rename, "--rename"),
        "drop": drop or (),
        "first_id": first_id,
    }
    changes["ids"] = {name: int(value) for name, value in numbers.items()}
    changes["order"] = [name.strip() for name in (order or "").split(",") if name.strip()]
    return _apply(lambda dataset: annot.remap(dataset, **changes), data, out, to, reading, writing)


def tile(
    data: Several,
    out: Out,
    to: To = None,
    *,
    cutting: Annotated[Given, Flags(TileOptions, "Tiling")],
    reading: Reading,
    writing: Writing,
) -> Result:
    """Cut large images into overlapping tiles, or resize them, with the labels following.

    Example: annot tile aerial --size 1024 -o tiles
    """
    return _apply(lambda dataset: annot.tile(dataset, **cutting), data, out, to, reading, writing)
