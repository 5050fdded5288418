"""`annot diff`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

import annot
from annot.cli.arguments import Data, Reading
from annot.cli.command import Result
from annot.findings import counted, listed

if TYPE_CHECKING:
    from annot.differences.annotators import Agreement
    from annot.differences.api import Difference

_MOST_CHANGES = 30


def diff(
    first: Data,
    second: Annotated[
        str | None,
        typer.Argument(help="The other dataset. Without it, the first's annotators are compared."),
    ] = None,
    tolerance: Annotated[
        float | None, typer.Option(help="Pixels by which a box may move unreported. Default: 0.02.")
    ] = None,
    *,
    reading: Reading,
) -> Result:
    """List the boxes added, removed, moved and relabelled, and say how well the two agree.

    Example: annot diff before after
    """
    from annot.schema.box_formats import DECIMAL_ROUNDING

    options = {"skip_invalid": True, **reading}
    if second is None:
        compared = annot.agreement(first, **options)
        return Result(asdict(compared), lambda: _show_annotators(compared))
    found = annot.diff(
        first, second, DECIMAL_ROUNDING if tolerance is None else tolerance, **options
    )
    return Result(vars(found) | {"counts": found.counts}, lambda: _show_difference(found))


def _show_difference(found: "Difference") -> None:
    from annot.cli.terminal import plain, say, show_changes

    counts = {"unchanged": found.unchanged, **found.counts}
    say(plain(", ".join(f"{count:,} {word}" for word, count in counts.items()), "bold"))
    if found.agreement is None:
        say("No image is labelled in both")
    else:
        closeness = f", mean IoU {found.mean_iou:.3f}" if found.mean_iou else ""
        images = counted(found.images_compared, "image")
        say(f"Agreement {found.agreement:.3f}{closeness}, on {images} labelled in both")
    for where, paths in (
        ("only in the first", found.images_removed),
        ("only in the second", found.images_added),
        ("labelled only in the first", found.labelled_only_in_first),
        ("labelled only in the second", found.labelled_only_in_second),
    ):
        if paths:
            say(f"{counted(len(paths), 'image')} {where}: {listed(paths)}")
    show_changes(found.changes[:_MOST_CHANGES])
    if len(found.changes) > _MOST_CHANGES:
        say(f"and {len(found.changes) - _MOST_CHANGES:,} more; --json lists them all")


def _show_annotators(compared: "Agreement") -> None:
    from annot.cli.terminal import say, show_table

    counts = [[each.name, each.images, each.boxes] for each in compared.annotators]
    show_table(["annotator", "images", "boxes"], counts)
    if not compared.pairs:
        say("There is no second annotator to compare with")
        return
    rows = [
        [f"{each.first} and {each.second}", each.images, each.agreement, each.mean_iou]
        for each in compared.pairs
    ]
    show_table(["pair", "images of both", "agreement", "mean IoU"], rows)
