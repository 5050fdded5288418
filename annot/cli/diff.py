"""`annot diff`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

import annot
from annot.cli.arguments import Data, Reading
from annot.cli.command import Result
from annot.findings import count_text, list_text

if TYPE_CHECKING:
    from annot.differences.annotators import Agreement
    from annot.differences.api import Difference
    from annot.differences.changes import Change

_MAX_CHANGES = 30


def diff(
    first: Data,
    second: Annotated[
        str | None,
        typer.Argument(help="The other dataset. Without it, the first's annotators are agreement."),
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
    if second is None:
        agreement = annot.agreement(first, **reading)
        return Result(agreement.to_dict(), lambda: _show_annotators(agreement))
    options = reading if tolerance is None else reading | {"tolerance": tolerance}
    difference = annot.diff(first, second, **options)
    return Result(difference.to_dict(), lambda: _show_difference(difference))


def show_changes(changes: Sequence[Change]) -> None:
    from annot.cli.terminal import show_table
    from annot.differences.changes import format_box

    rows = [
        (each["image"], each["action"], format_box(each["before"]), format_box(each["after"]))
        for each in changes
    ]
    if rows:
        show_table(["image", "change", "before", "after"], rows, left=4)


def _show_difference(difference: Difference) -> None:
    from annot.cli.terminal import plain, say

    counts = {"unchanged": difference.unchanged, **difference.counts}
    say(plain(", ".join(f"{count:,} {word}" for word, count in counts.items()), "bold"))
    if difference.agreement is None:
        say("No image is labelled in both")
    else:
        mean_iou = f", mean IoU {difference.mean_iou:.3f}" if difference.mean_iou else ""
        images = count_text(difference.images_compared, "image")
        say(f"Agreement {difference.agreement:.3f}{mean_iou}, on {images} labelled in both")
    for where, paths in (
        ("only in the first", difference.images_removed),
        ("only in the second", difference.images_added),
        ("labelled only in the first", difference.labelled_only_in_first),
        ("labelled only in the second", difference.labelled_only_in_second),
    ):
        if paths:
            say(f"{count_text(len(paths), 'image')} {where}: {list_text(paths)}")
    show_changes(difference.changes[:_MAX_CHANGES])
    if len(difference.changes) > _MAX_CHANGES:
        say(f"and {len(difference.changes) - _MAX_CHANGES:,} more; --json lists them all")


def _show_annotators(agreement: Agreement) -> None:
    from annot.cli.terminal import say, show_table

    counts = [[each.name, each.images, each.boxes] for each in agreement.annotators]
    show_table(["annotator", "images", "boxes"], counts)
    if not agreement.pairs:
        say("There is no second annotator to compare with")
        return
    rows = [
        [f"{each.first} and {each.second}", each.images, each.agreement, each.mean_iou]
        for each in agreement.pairs
    ]
    show_table(["pair", "images of both", "agreement", "mean IoU"], rows)
