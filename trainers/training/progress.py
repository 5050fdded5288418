"""What training shows on standard error: a bar at a terminal, and a line for each validation."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from annot.runtime.progress import bar

_SHOWN = ("AP", "AP50", "accuracy", "IoU")


class Display:
    """Without `update`, it says nothing."""

    def __init__(self, update: Callable[..., None] | None) -> None:
        self._update, self._spoke = update, time.monotonic()

    def step(self, progress: float, epoch: float, losses: Sequence[float], speed: float) -> None:
        recent = losses[-20:]
        text = (
            f"epoch {epoch:.1f}  loss {sum(recent) / max(len(recent), 1):.2f}  {speed:.1f} images/s"
        )
        if self._update:
            self._update(completed=progress, description=text)
        if not sys.stderr.isatty() and time.monotonic() - self._spoke > 60:
            self._say(f"{text}  {progress:.0%} done")

    def validated(self, row: Mapping[str, float]) -> None:
        scores = "  ".join(f"{name} {row[name]:.3f}" for name in _SHOWN if name in row)
        minutes, seconds = divmod(round(row["seconds"]), 60)
        self._say(
            f"epoch {row['epoch']:5.1f}  {minutes}:{seconds:02d}  loss {row['loss']:.2f}  val {scores}"
        )

    def _say(self, line: str) -> None:
        if self._update:
            print(line, file=sys.stderr, flush=True)
        self._spoke = time.monotonic()


@contextmanager
def training_display(visible: bool) -> Iterator[Display]:
    if not visible:
        yield Display(None)
        return
    with bar("starting", 1) as update:
        yield Display(update)
