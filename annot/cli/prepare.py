"""`annot split`, `merge`, `filter`, `remap` and `tile`."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, get_args

import typer

import annot
from annot.cli.arguments import Out, To, Writing
from annot.cli.command import Flags, Given, Result
from annot.cli.output import hold_output, result_of_report, write_output
from annot.converters.options import ReadOptions
from annot.errors import UsageError
from annot.logs import findings_not_logged
from annot.prepare.options import FilterOptions, SplitOptions, TileOptions

_PER_INPUT = ("image_dir", "classes")
_NO_PATH = "-"

Several = Annotated[
    list[str], typer.Argument(help="Datasets in any formats. Several are merged first.")
]


class _PerInputFlags(Flags):
    """The reading flags, of which two may be given once for each dataset."""

    def parameters(self) -> Iterator[inspect.Parameter]:
        for parameter in super().parameters():
            if parameter.name in _PER_INPUT:
                option = get_args(parameter.annotation)[1]
                option.metavar = "PATH"
                option.help += " Repeat it to give each dataset its own, with - for none."
                yield parameter.replace(annotation=Annotated[list[str] | None, option])
            else:
                yield parameter


Reading = Annotated[Given, _PerInputFlags(ReadOptions, "Reading")]


def _as_keywords(reading: Given) -> Given:
    """The reading flags as `annot.merge` takes them, with None in the place of -."""
    keywords = dict(reading)
    for name in _PER_INPUT:
        keywords[name] = [None if path == _NO_PATH else path for path in reading.get(name, ())]
    return keywords


def _input_paths(data: list[str], reading: Given) -> list[str]:
    """Every path that the command reads, none of which its output may replace."""
    keywords = _as_keywords(reading)
    paths = [*data, *keywords["image_dir"], *keywords["classes"], keywords.get("reference")]
    return [path for path in paths if path is not None]


def _read_as_one(data: list[str], reading: Given) -> annot.Dataset:
    from annot.prepare.inputs import read_inputs

    keywords = _as_keywords(reading)
    if len(data) > 1:
        return annot.merge(*data, **keywords)
    per_input = {name: keywords.pop(name) for name in _PER_INPUT}
    return read_inputs(data, ReadOptions(**keywords), **per_input)[0]


def _run_operation(
    operation: Callable[[annot.Dataset], annot.Dataset],
    data: list[str],
    out: Path,
    to: str | None,
    reading: Given,
    writing: Given,
) -> Result:
    from annot.converters.writing.api import count_source_boxes

    inputs = _input_paths(data, reading)
    with hold_output(out, inputs, {}, writing), findings_not_logged():
        dataset = _read_as_one(data, reading)
        report = write_output(operation(dataset), inputs, out, to, writing)
    # Tiles repeat the boxes where they overlap, so the result does not tell how many came in.
    return result_of_report(replace(report, boxes_in=count_source_boxes(dataset)))


def split(
    data: Several,
    out: Out,
    to: To = None,
    *,
    splitting: Annotated[Given, Flags(SplitOptions, "Splitting")],
    reading: Reading,
    writing: Writing,
) -> Result:
    """Split into train, val and test, with classes spread evenly and related images together.

    Example: annot split photos -o dataset --group-by '(.*)_frame' --to yolo
    """
    return _run_operation(partial(annot.split, **splitting), data, out, to, reading, writing)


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
    inputs = _input_paths(data, reading)
    with hold_output(out, inputs, {}, writing), findings_not_logged():
        merged = annot.merge(*data, update=update, accept_from=accept_from, **_as_keywords(reading))
        return result_of_report(write_output(merged, inputs, out, to, writing))


def filter(
    data: Several,
    out: Out,
    to: To = None,
    class_names: Annotated[
        list[str] | None, typer.Option("--class", help="Keep this class; may be repeated.")
    ] = None,
    *,
    filtering: Annotated[Given, Flags(FilterOptions, "Filtering")],
    reading: Reading,
    writing: Writing,
) -> Result:
    """Keep some boxes and images.

    Example: annot filter coco --class dog --min-size 16 --min-boxes 1 -o dogs
    """
    # The filter selects the split, not the reader, so that the report counts what is left out.
    filtering["split"] = reading.pop("split", None)
    operation = partial(annot.filter, classes=class_names or (), **filtering)
    return _run_operation(operation, data, out, to, reading, writing)


def _parse_pairs(given: list[str] | None, flag: str) -> dict[str, str]:
    pairs = {}
    for text in given or ():
        name, _, value = text.rpartition("=")
        if not (name and value):
            raise UsageError(f"{flag} takes NAME=VALUE.")
        pairs[name] = value
    return pairs


def remap(
    data: Several,
    out: Out,
    to: To = None,
    rename: Annotated[
        list[str] | None, typer.Option(help="OLD=NEW. Classes that get one name are joined.")
    ] = None,
    drop: Annotated[list[str] | None, typer.Option(help="Remove this class and its boxes.")] = None,
    order: Annotated[
        list[str] | None, typer.Option(help="New names, with commas, to put first.")
    ] = None,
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
    """Rename, join, drop, order and number classes. All but --first-id may be repeated.

    Example: annot remap voc --rename car=vehicle --rename bus=vehicle --drop sofa -o remapped
    """
    numbers = _parse_pairs(ids, "--id")
    if not all(value.isdecimal() for value in numbers.values()):
        raise UsageError("--id takes NAME=NUMBER.")
    operation = partial(
        annot.remap,
        rename=_parse_pairs(rename, "--rename"),
        drop=drop or (),
        order=",".join(order or ()),
        ids={name: int(value) for name, value in numbers.items()},
        first_id=first_id,
    )
    return _run_operation(operation, data, out, to, reading, writing)


def tile(
    data: Several,
    out: Out,
    to: To = None,
    *,
    tiling: Annotated[Given, Flags(TileOptions, "Tiling")],
    reading: Reading,
    writing: Writing,
) -> Result:
    """Cut large images into overlapping tiles, or resize them, with the labels following.

    Example: annot tile aerial --size 1024 -o tiles
    """
    return _run_operation(partial(annot.tile, **tiling), data, out, to, reading, writing)
