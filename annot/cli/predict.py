"""`annot predict`."""

from typing import TYPE_CHECKING, Annotated

import typer

import annot
from annot.cli.arguments import Out, ReadingLabels, To, Writing
from annot.cli.command import Flags, Given, Result
from annot.cli.output import result_of_report
from annot.findings import count_text
from annot.trainers.settings import PredictSettings

if TYPE_CHECKING:
    from annot.trainers.prediction.videos import SavedVideoPredictions


def predict(
    model: Annotated[
        str, typer.Argument(help="A run, an export, a model folder, a preset or a hub name.")
    ],
    data: Annotated[
        str, typer.Argument(help="An image, a video, a folder of either, or a dataset.")
    ],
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
    from annot.cli.terminal import say
    from annot.trainers.prediction.videos import SavedVideoPredictions

    saved = annot.predict_to_folder(
        model, data, out, to=to, draw=draw, **(settings | reading | writing)
    )
    if isinstance(saved, SavedVideoPredictions):
        return Result(saved.to_dict(), lambda: _show_videos(saved))
    if saved.report is None:
        return Result({}, lambda: None)
    written = result_of_report(saved.report)

    def show() -> None:
        say(
            f"Kept the boxes from score {saved.threshold:.3g} up. {saved.images_without_boxes:,} "
            f"of {count_text(len(saved.predictions), 'image')} got none."
        )
        written.show()

    counts = {"threshold": saved.threshold, "images_without_boxes": saved.images_without_boxes}
    return Result({**written.document, **counts}, show)


def _show_videos(saved: SavedVideoPredictions) -> None:
    from annot.cli.terminal import plain, say

    say(
        f"Kept {count_text(saved.boxes, 'box')} from score {saved.threshold:.3g} up. "
        f"{saved.frames_without_boxes:,} of {count_text(saved.frames, 'frame')} got none."
    )
    for file in saved.files:
        say(plain(f"Wrote {saved.path / file}", "bold"))
