"""`annot demo`: the whole path on a dataset that it draws, one printed command at a time."""

import contextlib
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from annot.cli.command import Result
from annot.errors import AnnotError, OutputError, SetupError, require_extra
from annot.trainers.settings import FALLBACK_MODEL

_KIND = "demo"
_FOLDER = "annot-demo"
_MADE = ("voc", "coco", "run", "grid.png", "predictions.png")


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
        return _demo(folder, minutes)


def _claim(out: Path, claims: contextlib.ExitStack) -> Path:
    """An earlier demo's marker lists only what it drew, so anything more in its folder protects it."""
    from annot.files.marker import read_marker
    from annot.output.staging import claimed

    earlier = read_marker(out)
    if earlier and earlier.kind != _KIND:
        raise OutputError(f"{out} holds the output of another command. Choose another with -o.")
    claims.enter_context(claimed(out, force=True))
    return out


def _claim_a_free_folder(claims: contextlib.ExitStack) -> Path:
    folder, number = Path(_FOLDER), 1
    while folder.exists():
        with contextlib.suppress(OutputError):
            return _claim(folder, claims)
        number += 1
        folder = Path(f"{_FOLDER}-{number}")
    return _claim(folder, claims)


def _demo(out: Path, minutes: float) -> Result:
    from annot.cli.demo_data import FAULTS, SPLITS, draw_dataset
    from annot.cli.terminal import say
    from annot.files.marker import Marker
    from annot.output.staging import staged_folder

    with staged_folder(out, Marker(_KIND)) as root:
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
    results = {name: str(out / name) for name in _MADE}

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
