"""A progress bar on standard error, for work that turns out to take more than a second."""

import sys
import time
from collections.abc import Collection, Iterator
from typing import TypeVar

Item = TypeVar("Item")


def track(items: Collection[Item], description: str) -> Iterator[Item]:
    remaining = iter(items)
    if sys.stderr.isatty():
        deadline = time.monotonic() + 1
        for done, item in enumerate(remaining, 1):
            yield item
            if time.monotonic() > deadline:
                from rich import console, progress

                terminal = console.Console(stderr=True)
                yield from progress.track(
                    remaining, description, len(items), done, console=terminal, transient=True
                )
    yield from remaining
