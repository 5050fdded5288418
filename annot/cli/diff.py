"""`annot diff`."""

from typing import Annotated

import typer

import annot
from annot.cli.arguments import Data, Reading
from annot.cli.command import Result
from annot.schema.findings import counted, listed

_MOST_CHANGES = 30


def diff(
    first: Data,
    second: Data,
    tolerance: Annotated[
        float | None, typer.Option(help="Pixels by which a box may move unreported. Default: 0.02.")
    ] = None,
    *,
    reading: Reading,
) -> Result:
    """List the boxes added, removed, moved and relabelled, and say how well the two agree.

    Example: annot diff before after
    """
    from annot.analysis.matching import TOLERANCE

    before, after = (
        annot.read(each, **{"skip_invalid": True, **reading}) for each in (first, second)
    )
    found = annot.diff(before, after, TOLERANCE if tolerance is None else tolerance)

    def show() -> None:
        from annot.cli.terminal import plain, say, show_changes

        say(
            plain(
                ", ".join(
                    f"{count:,} {word}"
                    for word, count in {"unchanged": found.unchanged, **found.counts}.items()
                ),
                "bold",
            )
        )
        say(
            f"Agreement {found.agreement:.3f}",
            f", mean IoU {found.mean_iou:.3f}" if found.mean_iou else "",
        )
        for word, paths in (("first", found.images_removed), ("second", found.images_added)):
            if paths:
                say(f"{counted(len(paths), 'image')} only in the {word}: {listed(paths)}")
        show_changes(found.changes[:_MOST_CHANGES])
        if len(found.changes) > _MOST_CHANGES:
            say(f"and {len(found.changes) - _MOST_CHANGES:,} more; --json lists them all")

    return Result(vars(found) | {"counts": found.counts}, show)
