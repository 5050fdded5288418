"""`annot train` and `annot predict`."""

import os
import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import annot
from annot.cli.command import Flags, Given, Result
from annot.cli.convert import Out, ReadingLabels, To, Writing, reported, write_like
from annot.logs import unlogged
from annot.schema.errors import UsageError
from annot.trainers.settings import PredictSettings, TrainSettings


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
    from annot.cli.terminal import plain, say

    if data is None and (find_lr or not resume):
        raise UsageError("Give the data to train on.")
    if find_lr:
        test = annot.find_learning_rate(
            data or "", out, config=config, force=force, **settings, **reading
        )
        return Result(
            asdict(test), lambda: say(f"Drew {test.plot}. Try --learning-rate {test.suggested:g}")
        )
    try:
        run = annot.train(
            data or "", out, config=config, resume=resume, force=force, **settings, **reading
        )
    except KeyboardInterrupt:
        say(f"Stopped. Continue with: annot train -o {shlex.quote(str(out))} --resume", stderr=True)
        raise typer.Exit(130) from None

    def show() -> None:
        say(
            plain(f"Trained {run.model}: ", "bold"),
            f"{run.epochs:.1f} epochs in {run.minutes:.1f} minutes, {run.images_per_second:.1f} images/s",
        )
        for split, metrics in run.split_metrics.items():
            names = [name for name in ("accuracy", "IoU", "AP", "AP50", "AP75") if name in metrics]
            say(f"  {split:<5}", "  ".join(f"{name} {metrics[name]:.3f}" for name in names))
        say(plain("Next: ", "bold"), f"annot eval {shlex.quote(run.run)}")

    return Result(run.to_dict(), show)


def predict(
    model: Annotated[str, typer.Argument(help="A run, a model folder, a preset or a hub name.")],
    data: Annotated[str, typer.Argument(help="An image, a folder of images, or a dataset.")],
    out: Out,
    to: To = None,
    draw: Annotated[
        bool, typer.Option("--draw", help="Also draw the boxes, into OUT/drawn.")
    ] = False,
    *,
    settings: Annotated[Given, Flags(PredictSettings, "Predicting")],
    reading: ReadingLabels,
    writing: Writing,
) -> Result:
    """Predict boxes, and write them in any format.

    Example: annot predict run photos -o tasks --to prodigy
    """
    from annot.converters.registry import get_format
    from annot.media.marker import adopt_folder
    from annot.media.output import check_destination

    get_format(to or "coco")
    check_destination(out, writing.get("force", False), [data, model])
    predictions = annot.predict(model, data, **settings, **reading)
    if os.environ.get("RANK", "0") != "0":
        return Result({}, lambda: None)
    with unlogged():
        report = write_like(predictions, [data], out, to, writing)
    if draw:
        from annot.render.drawn_images import save_drawn

        adopt_folder(out, "drawn")
        save_drawn(predictions, out / "drawn")
    return reported(report)
