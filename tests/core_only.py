"""A pytest plugin for an environment without annot's extras: `pytest -p tests.core_only`.

A test or a test module that turns out to need an extra is skipped. `test_install.py` sees to it
that the core's own commands need none.
"""

import re

import pytest

from annot.errors import EXTRAS

OPTIONAL = {"bson", "playwright", "psutil", "pymongo", "ruff", "safetensors", "supervision"}.union(
    *EXTRAS.values()
)
NEEDS_AN_EXTRA = re.compile(
    rf"(?m)^E .*(No module named '({'|'.join(OPTIONAL)})'|pip install \"annot-toolkit\[)"
)


def skip_if_it_needs_an_extra(report):
    if report.failed and NEEDS_AN_EXTRA.search(str(report.longrepr)):
        report.outcome, report.longrepr = "skipped", (report.nodeid, 0, "needs an extra")
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return skip_if_it_needs_an_extra((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return skip_if_it_needs_an_extra((yield))
