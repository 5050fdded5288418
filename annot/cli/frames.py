"""`annot frames`."""

from typing import TYPE_CHECKING, Annotated

import typer

import annot
from annot.cli.arguments import Force, Out
from annot.cli.command import Result
from annot.findings import count_text

if TYPE_CHECKING:
    from annot.video.sampling import SavedFrames


def frames(
    videos: Annotated[list[str], typer.Argument(help="Videos, or folders of them.")],
    out: Out,
    fps: Annotated[
        float | None,
        typer.Option(help="Frames to look at in a second. Default: 1, or 5 with --scenes."),
    ] = None,
    scenes: Annotated[
        bool, typer.Option("--scenes", help="Take a frame only when the picture has changed.")
    ] = False,
    change: Annotated[
        float | None,
        typer.Option(help="For --scenes, the share of the picture that must change. Default: 0.3."),
    ] = None,
    force: Force = False,
) -> Result:
    """Take frames from videos, as images to label.

    Example: annot frames clip.mp4 -o to-label --fps 2
    """
    from annot.logs import findings_not_logged

    with findings_not_logged():
        saved = annot.frames(videos, out, fps=fps, scenes=scenes, change=change, force=force)
    return Result(saved.to_dict(), lambda: _show_frames(saved))


def _show_frames(saved: SavedFrames) -> None:
    from annot.cli.terminal import plain, say, show_findings

    counts = f"{count_text(saved.frames, 'frame')} of {count_text(len(saved.videos), 'video')}"
    say(plain(f"Wrote {saved.path}: ", "bold"), counts)
    show_findings(saved.findings)
    say("Keep their names: by them, `split` and `train` keep the frames of a video together.")
