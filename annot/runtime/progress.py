"""Progress bars on standard error, for work that turns out to take more than a second."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from operator import length_hint
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress


_SECONDS_BEFORE_SHOWING = 1.0
_SECONDS_BETWEEN_UPDATES = 0.1
_lock = threading.Lock()


def is_first_rank() -> bool:
    """Under `torchrun`, all ranks share one terminal, and only the first reports."""
    return os.environ.get("RANK", "0") == "0"


def _at_a_terminal() -> bool:
    return sys.stderr.isatty() and is_first_rank()


@cache
def _display() -> Progress:
    """One for all work in progress, as a terminal has room for only one that moves."""
    from rich import console, progress

    return progress.Progress(
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.description}", markup=False),
        console=console.Console(stderr=True),
        transient=True,
        refresh_per_second=4,
    )


@contextmanager
def bar(description: str, total: float | None) -> Iterator[Callable[..., None]]:
    """Gives a function that takes `completed` and `description`. It shows only at a terminal."""
    if not _at_a_terminal():
        yield lambda **_: None
        return
    with _lock:
        display = _display()
        task = display.add_task(description, total=total)
        display.start()
    try:
        yield lambda **changes: display.update(task, **changes)
    finally:
        with _lock:
            display.remove_task(task)
            if not display.tasks:
                display.stop()


def hide_bars() -> None:
    """Until the next one starts, so that another process can draw its own on this terminal."""
    if _at_a_terminal():
        _display().stop()


@contextmanager
def spinner_after_delay(description: str) -> Iterator[None]:
    """For work that has no steps to count."""
    with ExitStack() as shown:
        timer = threading.Timer(
            _SECONDS_BEFORE_SHOWING, lambda: shown.enter_context(bar(description, None))
        )
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()


def track[Item](
    items: Iterable[Item], description: str, total: int | None = None
) -> Iterator[Item]:
    if not _at_a_terminal():
        yield from items
        return
    total = total or length_hint(items) or None
    due = time.monotonic() + _SECONDS_BEFORE_SHOWING
    with ExitStack() as shown:
        update = None
        for done, item in enumerate(items, 1):
            yield item
            if time.monotonic() > due:
                if update is None:
                    update = shown.enter_context(bar(description, total))
                update(completed=done)
                due = time.monotonic() + _SECONDS_BETWEEN_UPDATES
