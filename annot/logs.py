"""How the Python API reports repairs and losses: through the logger `annot`."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from annot.findings import Finding

logger = logging.getLogger("annot")


def log_findings(findings: Iterable[Finding]) -> None:
    for finding in findings:
        level = logging.INFO if finding.severity == "info" else logging.WARNING
        logger.log(level, "%s", finding, extra={"finding": finding})


_shown_by_caller = ContextVar("shown_by_caller", default=False)
_collected: ContextVar[tuple[list[str], ...]] = ContextVar("collected", default=())


def _filter(record: logging.LogRecord) -> bool:
    if record.levelno >= logging.WARNING:
        for messages in _collected.get():
            messages.append(record.getMessage())
    return not (hasattr(record, "finding") and _shown_by_caller.get())


logger.addFilter(_filter)


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """The warnings that this thread logs meanwhile. They are still shown."""
    messages: list[str] = []
    with _collected.set((*_collected.get(), messages)):
        yield messages


@contextmanager
def findings_not_logged() -> Iterator[None]:
    """For a caller that shows the findings itself. Those of other threads are still logged."""
    before = _shown_by_caller.set(True)
    try:
        yield
    finally:
        _shown_by_caller.reset(before)
