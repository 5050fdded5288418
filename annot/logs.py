"""How the Python API tells of repairs and losses: through the logger `annot`."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from annot.schema.findings import Finding

logger = logging.getLogger("annot")


def log_findings(findings: Iterable[Finding]) -> None:
    for finding in findings:
        level = logging.INFO if finding.severity == "info" else logging.WARNING
        logger.log(level, "%s", finding, extra={"finding": finding})


@contextmanager
def unlogged() -> Iterator[None]:
    """For a caller that shows the findings itself."""

    def is_not_a_finding(record: logging.LogRecord) -> bool:
        return not hasattr(record, "finding")

    logger.addFilter(is_not_a_finding)
    try:
        yield
    finally:
        logger.removeFilter(is_not_a_finding)
