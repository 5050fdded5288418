"""What training shows on standard error: a bar at a terminal, and a line for each validation."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from annot.runtime.progress import bar

# The loss that is shown is the mean over this many steps.
_RECENT_STEPS = 20
# Without a terminal there is no bar, so a line says this often that training goes on.
_MAX_SILENT_SECONDS = 60


class Display:
    """Without `update_bar`, it shows nothing."""

    def __init__(self, update_bar: Callable[..., None] | None) -> None:
        self._update_bar = update_bar
        self._last_printed = time.monotonic()

    def step(self, progress: float, epoch: float, losses: Sequence[float], speed: float) -> None:
        recent = losses[-_RECENT_STEPS:]
        loss = sum(recent) / max(len(recent), 1)
        text = f"epoch {epoch:.1f}  loss {loss:.2f}  {speed:.1f} images/s"
        if self._update_bar:
            self._update_bar(completed=progress, description=text)
        self.waiting(f"{text}  {progress:.0%} done")

    def waiting(self, line: str) -> None:
        """Shown only if there is no bar, and nothing has been said for a while."""
        if not sys.stderr.isatty() and time.monotonic() - self._last_printed > _MAX_SILENT_SECONDS:
            self.say(line)

    def validated(self, row: Mapping[str, float], metric_names: Sequence[str]) -> None:
        scores = "  ".join(f"{name} {row[name]:.3f}" for name in metric_names)
        minutes, seconds = divmod(round(row["seconds"]), 60)
        self.say(
            f"epoch {row['epoch']:5.1f}  {minutes}:{seconds:02d}  loss {row['loss']:.2f}  val {scores}"
        )

    def say(self, line: str) -> None:
        if self._update_bar:
            print(line, file=sys.stderr, flush=True)
        self._last_printed = time.monotonic()


@contextmanager
def training_display(visible: bool) -> Iterator[Display]:
    if not visible:
        yield Display(None)
        return
    with bar("starting", 1) as update:
        yield Display(update)
