"""How the Python API tells of repairs and losses: through the logger `annot`."""

import logging
from collections.abc import Iterable

from annot.schema.findings import Finding

logger = logging.getLogger("annot")


def log_findings(findings: Iterable[Finding]) -> None:
    for finding in findings:
        level = logging.INFO if finding.severity == "info" else logging.WARNING
        logger.log(level, "%s", finding, extra={"finding": finding})
