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
logger.addFilter(lambda record: not (hasattr(record, "finding") and _shown_by_caller.get()))


@contextmanager
def findings_not_logged() -> Iterator[None]:
    """For a caller that shows the findings itself. Those of other threads are still logged."""
    before = _shown_by_caller.set(True)
    try:
        yield
    finally:
        _shown_by_caller.reset(before)
