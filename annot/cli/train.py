"""`annot train`."""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import annot
from annot.cli.arguments import ReadingLabels
from annot.cli.command import Flags, Given, Result
from annot.errors import INTERRUPTED_STATUS, UsageError
from annot.findings import count_text
from annot.trainers.settings import TrainSettings


def train(
    data: Annotated[str | None, typer.Argument(help="The labelled data, in any format.")] = None,
    out: Annotated[Path, typer.Option("--out", "-o", help="The run folder.")] = Path("run"),
    config: Annotated[
        Path | None, typer.Option(help="Settings from YAML; flags overrule them.")
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Continue the run where it stopped.")
    ] = False,
    find_lr: Annotated[
        bool, typer.Option("--find-lr", help="Only draw the learning-rate range test.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace an earlier run.")] = False,
    *,
    settings: Annotated[Given, Flags(TrainSettings, "Training")],
    reading: ReadingLabels,
) -> Result:
    """Fine-tune a detector.

    Example: annot train coco -o run --max-minutes 10
    """
    from annot.cli.terminal import say

    if find_lr:
        if data is None:
            raise UsageError("Give the data to train on.")
        test = annot.find_learning_rate(
            data, out, config=config, force=force, **settings, **reading
        )
        return Result(
            asdict(test), lambda: say(f"Drew {test.plot}. Try --learning-rate {test.suggested:g}")
        )
    try:
        run = annot.train(
            data, out, config=config, resume=resume, force=force, **settings, **reading
        )
    except KeyboardInterrupt:
        say(f"Stopped. Continue with: annot train -o {shlex.quote(str(out))} --resume", stderr=True)
        raise typer.Exit(INTERRUPTED_STATUS) from None
    return Result(run.to_dict() | {"learned": run.learned}, lambda: _show_run(run))


def _show_run(run: annot.Run) -> None:
    from annot.cli.terminal import plain, say
    from annot.runs import UNUSED_FILE, headline_metrics

    heading = f"Trained {run.model}: " if run.learned else f"{run.model} learned nothing: "
    say(
        plain(heading, "bold"),
        f"{run.epochs:.1f} epochs in {run.minutes:.1f} minutes, {run.images_per_second:.1f} images/s",
    )
    if run.unused_images:
        unused = count_text(sum(run.unused_images.values()), "image")
        say(f"  The run keeps {unused} that it did not use; {run.path / UNUSED_FILE} says why.")
    for split, metrics in run.split_metrics.items():
        names = headline_metrics(metrics, ["AP", "AP50", "AP75"])
        say(f"  {split:<5}", "  ".join(f"{name} {metrics[name]:.3f}" for name in names))
    if run.learned:
        say(plain("Next: ", "bold"), f"annot eval {shlex.quote(run.run)}")
    else:
        say(
            "It finds next to nothing on val. Train for longer, and see that the boxes lie on "
            f"their objects: annot inspect {shlex.quote(run.run)} --augmented"
        )
