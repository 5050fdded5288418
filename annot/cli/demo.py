"""`annot demo`: the whole path on a dataset that it draws, one printed command at a time."""

import contextlib
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from annot.cli.command import Result
from annot.schema.errors import AnnotError, SetupError, require_extra
from annot.trainers.settings import FALLBACK_MODEL

_MADE = ["voc", "coco", "run"], ["grid.png", "predictions.png"]


def demo(
    out: Annotated[Path, typer.Option("--out", "-o", help="Where to work.")] = Path("annot-demo"),
    minutes: Annotated[
        float, typer.Option(help="How long to train. With 0, only the data is drawn.")
    ] = 2,
) -> Result:
    """Convert, inspect, train, evaluate and browse a small drawn dataset, in about three minutes.

    Example: annot demo
    """
    if minutes:
        require_extra("train")
    from annot.cli.demo_data import FAULTS, SPLITS, draw_dataset
    from annot.cli.terminal import say
    from annot.media.marker import Marker, read_marker
    from annot.media.output import check_destination, staged_folder

    earlier = read_marker(out)
    check_destination(out, force=bool(earlier and earlier.kind == "demo"))
    with staged_folder(out, Marker("demo", folders=_MADE[0], files=list(_MADE[1]))) as root:
        draw_dataset(root / "voc")
    say(
        f"Drew {sum(SPLITS.values())} images with VOC labels into {out / 'voc'}, with these faults:"
    )
    say("\n".join(f"  {stem}: {fault}" for stem, fault in FAULTS.items()))
    if not minutes:
        return Result({"voc": str(out / "voc")}, lambda: None)
    _announce(f"cd {shlex.quote(str(out))}")
    for line in (
        "convert voc coco",
        "inspect coco -o grid.png",
        f"train coco -o run --model {FALLBACK_MODEL} --max-minutes {minutes:g}",
        "eval run",
        "inspect coco --predictions run -o predictions.png",
    ):
        _run(line, out)
    results = {name: str(out / name) for name in (*_MADE[0], *_MADE[1])}

    def show() -> None:
        say(f"\nThe results are in {out}: look at grid.png, predictions.png and run/curves.png.")
        say(
            f"To browse the mistakes, the planted ones first: annot view {shlex.quote(results['run'])}"
        )

    def browse() -> None:
        from annot.viewer.database import connect

        try:
            require_extra("view")
            connect()
        except SetupError as error:
            say(error.message, stderr=True)
        else:
            _run("view run", out)

    return Result(results, show, browse if sys.stdin.isatty() and sys.stderr.isatty() else None)


def _announce(line: str) -> None:
    from annot.cli.terminal import plain, say

    say(plain(f"\n$ {line}", "bold cyan"))


def _run(line: str, folder: Path) -> None:
    from annot.cli.main import app

    _announce(f"annot {line}")
    with contextlib.chdir(folder):
        status = app(line.split(), prog_name="annot", standalone_mode=False)
    if status == 130:
        raise typer.Exit(status)
    if status:
        raise AnnotError(f"The demo stopped at `annot {line}`.")
