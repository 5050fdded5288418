"""A progress bar on standard error, for work that turns out to take more than a second."""

import sys
import time
from collections.abc import Iterator
from typing import Protocol, TypeVar

Item = TypeVar("Item", covariant=True)


class Countable(Protocol[Item]):
    def __iter__(self) -> Iterator[Item]: ...
    def __len__(self) -> int: ...


def track(items: Countable[Item], description: str) -> Iterator[Item]:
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
