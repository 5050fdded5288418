"""`annot export`."""

import shlex
from typing import TYPE_CHECKING, Annotated

import typer

import annot
from annot.cli.arguments import Force, Out, ReadingLabels
from annot.cli.command import Result
from annot.findings import count_text

if TYPE_CHECKING:
    from annot.trainers.export.api import Export


def export(
    model: Annotated[str, typer.Argument(help="A run, a model folder, a preset or a hub name.")],
    out: Out,
    int8: Annotated[
        bool, typer.Option("--int8", help="Use 8-bit weights, if that is faster at a small cost.")
    ] = False,
    data: Annotated[
        str | None, typer.Option(help="The images to check it on. Default: the run's val.")
    ] = None,
    image_size: Annotated[
        int | None, typer.Option(help="The longer side of the input. Default: the model's.")
    ] = None,
    force: Force = False,
    *,
    reading: ReadingLabels,
) -> Result:
    """Write a model as ONNX, which runs without torch, and check that it finds the same.

    Example: annot export run -o exported
    """
    result = annot.export(
        model, out, int8=int8, data=data, image_size=image_size, force=force, **reading
    )
    return Result(result.to_dict(), lambda: _show_export(result))


def _show_export(result: Export) -> None:
    from annot.cli.terminal import plain, say, show_table

    megabytes = result.file.stat().st_size / 1e6
    say(plain(f"Wrote {result.file}: ", "bold"), f"{result.weights}, {megabytes:.1f} MB")
    forms = {"torch, fp32": result.torch, "ONNX, fp32": result.onnx, "ONNX, int8": result.int8}
    show_table(
        [f"On {count_text(result.images, 'image')}", "AP", "same boxes", "ms an image"],
        [
            [name, each.AP, f"{each.same_boxes:.1%}", f"{each.milliseconds:.1f}"]
            for name, each in forms.items()
            if each
        ],
    )
    if result.run_AP is not None:
        say(f"The run recorded an AP of {result.run_AP:.3f} on them.")
    if result.int8_refused:
        say(plain(f"int8 was not used: {result.int8_refused}.", "yellow"))
    say(
        plain("Next: ", "bold"),
        f"annot predict {shlex.quote(str(result.file.parent))} IMAGES -o OUT",
    )
