"""Starting FiftyOne's App so that it also stops."""

import contextlib
import sys
from functools import partial
from typing import Any

import psutil

from annot.runtime.ports import LOOPBACK

_STOPPING_SECONDS = 2


def launch_app(dataset: Any, port: int, browser: bool) -> Any:
    """FiftyOne's session."""
    import fiftyone as fo
    from fiftyone.core.session.session import _server_services
    from fiftyone.core.utils import SuppressLogging

    with SuppressLogging(), contextlib.redirect_stdout(sys.stderr):
        session = fo.launch_app(dataset, address=LOOPBACK, port=port, remote=not browser)
    service = _server_services.get(port)
    if service and service.child:  # else another process serves this port
        service.stop = partial(_stop_server, service.child)
    return session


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
