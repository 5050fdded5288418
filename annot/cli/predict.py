"""`annot predict`."""

from typing import Annotated

import typer

import annot
from annot.cli.arguments import Out, ReadingLabels, To, Writing
from annot.cli.command import Flags, Given, Result
from annot.cli.written import claimed_output, reported, write_like
from annot.findings import counted
from annot.logs import unlogged
from annot.runtime.progress import is_first_rank
from annot.trainers.settings import PredictSettings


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
    from annot.output.staging import record

    get_format(to or "coco")
    if not is_first_rank():
        annot.predict(model, data, **settings, **reading)
        return Result({}, lambda: None)
    with claimed_output(out, [data, model], reading, writing):
        predictions = annot.predict(model, data, **settings, **reading)
        with unlogged():
            report = write_like(predictions, [data], out, to, writing)
        if draw:
            from annot.render.drawn_images import save_drawn

            save_drawn(predictions, out / "drawn")
            record(out, "drawn")
    threshold = predictions.manifest.last("predict")["threshold"]
    empty = len(predictions) - len(set(predictions.image_ids.tolist()))
    written = reported(report)

    def show() -> None:
        from annot.cli.terminal import say

        images = counted(len(predictions), "image")
        say(f"Kept the boxes from score {threshold:.3g} up. {empty:,} of {images} got none.")
        written.show()

    return Result({**written.document, "threshold": threshold, "images_without_boxes": empty}, show)
