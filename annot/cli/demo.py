"""`annot demo`: the whole path on a dataset that it draws, one printed command at a time."""

import contextlib
import shlex
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from annot.cli.command import Result
from annot.errors import INTERRUPTED_STATUS, AnnotError, OutputError, SetupError, require_extra
from annot.trainers.settings import CPU_MODEL

_MARKER_KIND = "demo"
_DEFAULT_FOLDER = "annot-demo"
_OUTPUTS = ("voc", "coco", "run", "grid.png", "predictions.png")


def demo(
    out: Annotated[
        Path | None,
        typer.Option(
            "--out", "-o", help="Where to work. Default: annot-demo, numbered if that is taken."
        ),
    ] = None,
    minutes: Annotated[
        float, typer.Option(help="How long to train. With 0, only the data is drawn.")
    ] = 2,
) -> Result:
    """Convert, inspect, train, evaluate and browse a small drawn dataset, in about three minutes.

    Example: annot demo
    """
    if minutes:
        require_extra("train")
    with contextlib.ExitStack() as claims:
        folder = _claim(out, claims) if out else _claim_a_free_folder(claims)
        return _run_demo(folder, minutes)


def _claim(out: Path, claims: contextlib.ExitStack) -> Path:
    """An earlier demo's marker lists only what it drew, so anything more in its folder protects it."""
    from annot.files.marker import read_marker
    from annot.output.destination import reserve_output

    earlier = read_marker(out)
    if earlier and earlier.kind != _MARKER_KIND:
        raise OutputError(f"{out} holds the output of another command. Choose another with -o.")
    claims.enter_context(reserve_output(out, force=True))
    return out


def _claim_a_free_folder(claims: contextlib.ExitStack) -> Path:
    folder = Path(_DEFAULT_FOLDER)
    number = 1
    while folder.exists():
        with contextlib.suppress(OutputError):
            return _claim(folder, claims)
        number += 1
        folder = Path(f"{_DEFAULT_FOLDER}-{number}")
    return _claim(folder, claims)


def _run_demo(out: Path, minutes: float) -> Result:
    from annot.cli.demo_data import FAULTS, SPLITS, draw_dataset
    from annot.cli.terminal import say
    from annot.files.marker import Marker
    from annot.output.staging import staged_folder

    with staged_folder(out, Marker(_MARKER_KIND)) as root:
        draw_dataset(root / "voc")
    count = sum(SPLITS.values())
    say(f"Drew {count} images with VOC labels into {out / 'voc'}, with these faults:")
    say("\n".join(f"  {stem}: {fault}" for stem, fault in FAULTS.items()))
    if not minutes:
        return Result({"voc": str(out / "voc")}, lambda: None)
    _show_command(f"cd {shlex.quote(str(out))}")
    for line in (
        "convert voc coco",
        "inspect coco -o grid.png",
        f"train coco -o run --model {CPU_MODEL} --max-minutes {minutes:g}",
        "eval run",
        "inspect coco --predictions run -o predictions.png",
    ):
        _run_command(line, out)
    results = {name: str(out / name) for name in _OUTPUTS}

    def show() -> None:
        say(f"\nThe results are in {out}: look at grid.png, predictions.png and run/curves.png.")
        run = shlex.quote(results["run"])
        say(f"To browse the mistakes, the planted ones first: annot view {run}")

    is_interactive = sys.stdin.isatty() and sys.stderr.isatty()
    return Result(results, show, partial(_open_viewer, out) if is_interactive else None)


def _open_viewer(out: Path) -> None:
    """Without FiftyOne or its database, the demo still ends well."""
    from annot.cli.terminal import say
    from annot.viewer.database import connect

    try:
        require_extra("view")
        connect()
    except SetupError as error:
        say(error.message, stderr=True)
    else:
        _run_command("view run", out)


def _show_command(line: str) -> None:
    from annot.cli.terminal import plain, say

    say(plain(f"\n$ {line}", "bold cyan"))


def _run_command(line: str, folder: Path) -> None:
    from annot.cli.main import app

    _show_command(f"annot {line}")
    with contextlib.chdir(folder):
        status = app(line.split(), prog_name="annot", standalone_mode=False)
    if status == INTERRUPTED_STATUS:
        raise typer.Exit(status)
    if status:
        raise AnnotError(f"The demo stopped at `annot {line}`.")
