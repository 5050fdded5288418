"""A progress bar on standard error, for work that turns out to take more than a second."""

import sys
import time
from collections.abc import Iterable, Iterator
from operator import length_hint
from typing import TypeVar

Item = TypeVar("Item")


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    remaining, total = iter(items), total or length_hint(items) or None
    if sys.stderr.isatty():
        deadline = time.monotonic() + 1
        for done, item in enumerate(remaining, 1):
            yield item
            if time.monotonic() > deadline:
                from rich import console, progress

                terminal = console.Console(stderr=True)
                yield from progress.track(
                    remaining, description, total, done, console=terminal, transient=True
                )
    yield from remaining
