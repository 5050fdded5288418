"""Where annot's servers listen: on loopback alone."""

import os
import socket

from annot.errors import SetupError, UsageError

LOOPBACK = "127.0.0.1"
_MAX_PORT = 65535


def free_port(preferred: int = 0) -> int:
    try:
        return _bind(preferred)
    except OSError:
        return _bind(0)


def check_port(port: int | None) -> None:
    """Refuse a port that the user chose, and that a server could not listen on."""
    if not port:
        return
    if not 0 < port <= _MAX_PORT:
        raise UsageError(f"port must be from 1 to {_MAX_PORT}; got {port}")
    try:
        _bind(port)
    except OSError as error:
        raise SetupError(
            f"Port {port} cannot be used: {os.strerror(error.errno or 0)}. Without --port, a free one is chosen."
        ) from None


def _bind(port: int) -> int:
    # As servers do, this takes a port whose last connections are still closing.
    with socket.create_server((LOOPBACK, port)) as probe:
        return int(probe.getsockname()[1])
