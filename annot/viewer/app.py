"""Starting FiftyOne's App so that it also stops."""

import contextlib
import logging
import sys
from functools import partial
from typing import Any

import psutil
from filelock import FileLock

from annot.errors import SetupError
from annot.runtime.ports import LOOPBACK, check_port, free_port
from annot.viewer.database import home
from annot.viewer.views import FIRST_VIEW

_DEFAULT_PORT = 5151
_STOPPING_SECONDS = 2


def check_app_port(port: int | None) -> None:
    """An App that this process serves can show another dataset."""
    sessions = sys.modules.get("fiftyone.core.session.session")
    if not sessions or port not in sessions._server_services:
        check_port(port)


def launch_app(dataset: Any, port: int | None, browser: bool) -> Any:
    """FiftyOne's session."""
    import fiftyone as fo
    from fiftyone.core.service import ServiceListenTimeout
    from fiftyone.core.session.session import _server_services
    from fiftyone.core.utils import SuppressLogging

    logging.getLogger("fiftyone.core.config").addFilter(_is_news)
    first = dataset.load_saved_view(FIRST_VIEW) if dataset.has_saved_view(FIRST_VIEW) else dataset
    # The server takes seconds to open its port, in which another annot would take it for free.
    with FileLock(home() / "port.lock"), SuppressLogging(), contextlib.redirect_stdout(sys.stderr):
        check_app_port(port)
        port = port or free_port(_DEFAULT_PORT)
        try:
            session = fo.launch_app(first, address=LOOPBACK, port=port, remote=not browser)
        except ServiceListenTimeout:
            raise SetupError(f"FiftyOne's App did not start on port {port}.") from None
    service = _server_services.get(port)
    if service and service.child:  # else another process serves this port
        service.stop = partial(_stop_server, service.child)
    return session


def _is_news(record: logging.LogRecord) -> bool:
    """FiftyOne sends itself options that it has removed, and then warns of each."""
    return "App config option has been removed" not in record.getMessage()


def _stop_server(supervisor: psutil.Popen) -> None:
    """By itself it waits until every browser tab is closed. All that it knows is in the database."""
    supervisor.stdin.close()
    with contextlib.suppress(psutil.NoSuchProcess):
        try:
            supervisor.wait(_STOPPING_SECONDS)
        except psutil.TimeoutExpired:
            for process in supervisor.children(recursive=True):
                process.kill()
            supervisor.wait()
