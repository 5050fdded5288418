"""`annot pick` and `annot round`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

import annot
from annot.cli.arguments import Out, Writing
from annot.cli.command import Flags, Given, Result
from annot.converters.options import ReadOptions
from annot.findings import count_text
from annot.labelling.options import DEFAULT_TOOL, PickOptions
from annot.trainers.settings import PredictSettings, TrainSettings

_MAX_ROWS = 20
_TOOLS = "labelme, labelstudio, prodigy or cvat"

Pool = Annotated[str, typer.Argument(help="A folder of images, or a dataset with unlabelled ones.")]
ClassNames = Annotated[
    list[str] | None,
    typer.Option("--class", help="A class for the tasks to offer; may be repeated."),
]
Picking = Annotated[Given, Flags(PickOptions, "Picking")]
Reading = Annotated[Given, Flags(ReadOptions, "Reading", without="reference classes")]


def pick(
    pool: Pool,
    out: Out,
    to: Annotated[str, typer.Option(help=f"The labelling tool: {_TOOLS}.")] = DEFAULT_TOOL,
    labels: Annotated[
        list[str] | None, typer.Option(help="The labels so far; may be repeated.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(help="A run or any model. Default: one trained on the labels.")
    ] = None,
    like: Annotated[
        list[str] | None, typer.Option(help="Pick images like this one; may be repeated.")
    ] = None,
    class_names: ClassNames = None,
    *,
    picking: Picking,
    predicting: Annotated[Given, Flags(PredictSettings, "The model")],
    reading: Reading,
    writing: Writing,
) -> Result:
    """Choose the images to label next, and write them as tasks with the model's boxes filled in.

    Example: annot pick photos --count 20 -o tasks --to labelstudio --class cat --class dog
    """
    picks = annot.pick(
        pool,
        out,
        to=to,
        labels=labels or (),
        model=model,
        like=like or (),
        classes=class_names or (),
        **picking | predicting | reading | writing,
    )
    return Result(picks.to_dict(), lambda: _show_picks(picks))


def round(
    pool: Pool,
    answers: Annotated[
        list[str] | None, typer.Argument(help="What the tool exported. Default: the last tasks.")
    ] = None,
    out: Annotated[Path, typer.Option("--out", "-o", help="The folder of rounds.")] = Path(
        "rounds"
    ),
    to: Annotated[
        str | None, typer.Option(help=f"{_TOOLS}. Default: the last round's, or {DEFAULT_TOOL}.")
    ] = None,
    class_names: ClassNames = None,
    *,
    picking: Picking,
    training: Annotated[Given, Flags(TrainSettings, "Training")],
    reading: Reading,
) -> Result:
    """Take in the answers, train for a minute, say what was gained, and pick the next tasks.

    Example: annot round photos answers.json
    """
    options = picking | training | reading
    result = annot.round(pool, *answers or (), out=out, to=to, classes=class_names or (), **options)

    def show() -> None:
        from annot.cli.terminal import plain, say

        _show_progress(result)
        if not result.picks:
            say(f"No image is left to pick. All labels are in {result.path / 'labels'}.")
            return
        _show_picks(result.picks)
        words = ["annot", "round", pool]
        words += [] if result.history[-1].format == "labelme" else ["EXPORT"]
        words += [] if out == Path("rounds") else ["-o", str(out)]
        say(plain("Then: ", "bold"), shlex.join(words))

    return Result(result.to_dict(), show)


def _show_progress(result: annot.Round) -> None:
    from annot.cli.terminal import plain, say, show_table

    this = result.history[-1]
    if not this.images:
        return
    labelled = f"{count_text(this.images, 'image')} labelled ({this.new_images:,} new)"
    say(plain(f"Round {this.number}: ", "bold"), f"{labelled}, {count_text(this.boxes, 'box')}")
    rows = [
        (str(each.number), f"{each.images:,}", f"{each.boxes:,}", f"{each.ap:.3f}")
        for each in result.history
        if each.ap is not None
    ]
    if result.run:
        show_table(["round", "images", "boxes", f"AP on {this.val_images:,} of val"], rows, left=1)
    if gain := this.gain:
        interval = f"95% interval {gain.low:+.3f} to {gain.high:+.3f}"
        say(f"This round changed AP by {gain.change:+.3f} ({interval}).")
        if gain.new_recall is not None:
            say(
                f"On the new images, the last model found {gain.new_recall:.0%} of the objects, "
                f"and {gain.new_precision:.0%} of its boxes were right."
            )
    if result.run:
        say(f"The model is in {result.run.run}, and the labels in {result.path / 'labels'}.")


def _show_picks(picks: annot.Picks) -> None:
    from annot.cli.terminal import plain, say, show_findings, show_table
    from annot.labelling.tasks import GRID_FILE, REASONS_FILE

    report = picks.report
    assert report is not None
    say(plain(f"Picked {len(picks):,} of {count_text(picks.candidates, 'image')}", "bold"))
    rows = [(each["image"], each["why"], str(each["boxes"])) for each in picks.rows()[:_MAX_ROWS]]
    show_table(["image", "why", "boxes filled in"], rows, left=2)
    if len(picks) > _MAX_ROWS:
        say(f"and {len(picks) - _MAX_ROWS:,} more, in {report.path / REASONS_FILE}")
    show_findings([each for each in report.findings if each.severity == "info"])
    say(f"Wrote {report.format} tasks to {report.path}. {GRID_FILE} there shows them.")
    if not picks.images.class_names:
        say("The tasks offer no class. Name them with --class, or in the tool.")
    if report.next_step:
        say(plain("Next: ", "bold"), report.next_step)
