"""What training shows on standard error: a bar at a terminal, and a line for each validation."""

import time
from collections.abc import Mapping, Sequence
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

_SHOWN = ("AP", "AP50", "accuracy", "IoU")


class Display:
    def __init__(self, visible: bool) -> None:
        self._console = Console(stderr=True, quiet=not visible, highlight=False, soft_wrap=True)
        columns = (
            BarColumn(),
            TaskProgressColumn(),
            TimeRemainingColumn(),
            TextColumn("{task.description}"),
        )
        self._bar = Progress(*columns, console=self._console, transient=True, refresh_per_second=2)
        self._task = self._bar.add_task("starting", total=1)
        self._spoke = time.monotonic()

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *failure: object) -> None:
        self._bar.stop()

    def step(self, progress: float, epoch: float, losses: Sequence[float], speed: float) -> None:
        recent = losses[-20:]
        text = f"epoch {epoch:.1f}  loss {sum(recent) / len(recent):.2f}  {speed:.1f} images/s"
        self._bar.update(self._task, completed=progress, description=text)
        if not self._console.is_terminal and time.monotonic() - self._spoke > 60:
            self._say(f"{text}  {progress:.0%} done")

    def validated(self, row: Mapping[str, float]) -> None:
        scores = "  ".join(f"{name} {row[name]:.3f}" for name in _SHOWN if name in row)
        minutes, seconds = divmod(round(row["seconds"]), 60)
        self._say(
            f"epoch {row['epoch']:5.1f}  {minutes}:{seconds:02d}  loss {row['loss']:.2f}  val {scores}"
        )

    def _say(self, line: str) -> None:
        self._console.print(line)
        self._spoke = time.monotonic()
