"""The MongoDB behind FiftyOne: the user's, FiftyOne's own, or a `mongod` that annot runs."""

import atexit
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

from filelock import FileLock

from annot.errors import SetupError
from annot.runtime.parallel import worker_environment
from annot.runtime.ports import LOOPBACK, free_port

URI = "FIFTYONE_DATABASE_URI"
# How long a server may take to start or stop.
_START_SECONDS = 60
# How long to wait for a ping. A configured server may be remote; annot's own is on loopback.
_REMOTE_PING_SECONDS = 5
_LOCAL_PING_SECONDS = 0.3
_ERROR_LINES_SHOWN = 5
_WAIT_AND_RELEASE = """
import pathlib, sys
sys.stdin.read()
folder, pid = pathlib.Path(sys.argv[1]), int(sys.argv[2])
if (folder / "users" / str(pid)).exists():
    from annot.viewer.database import _release_server
    _release_server(folder, pid)
"""


class NoDatabaseError(SetupError):
    """There is no MongoDB to use."""


def home() -> Path:
    """Where annot keeps its database, and images that have no file of their own."""
    return Path(os.environ.get("ANNOT_HOME") or Path.home() / ".annot")


def find_mongod() -> str | None:
    """On the PATH, or beside this Python, where an environment that is not activated has it."""
    return shutil.which("mongod") or shutil.which("mongod", path=os.path.dirname(sys.executable))


def fiftyone_has_mongod() -> bool:
    spec = importlib.util.find_spec("fiftyone")
    folders = spec.submodule_search_locations if spec else None
    return any(any(Path(folder, "db", "bin").glob("mongod*")) for folder in folders or ())


def _configured_uri() -> str | None:
    config = Path(
        os.environ.get("FIFTYONE_CONFIG_PATH") or Path.home() / ".fiftyone" / "config.json"
    )
    stored = json.loads(config.read_bytes()) if config.is_file() else {}
    return os.environ.get(URI) or stored.get("database_uri")


@cache
def connect() -> None:
    """Import FiftyOne with a database, and with tracking off. annot's `mongod` ends with its last user."""
    os.environ["FIFTYONE_DO_NOT_TRACK"] = "true"
    uri = _configured_uri()
    if uri and not _responds(uri, _REMOTE_PING_SECONDS):
        raise SetupError(f"No MongoDB answers at the address in {URI}, or in FiftyOne's config.")
    if not uri and not fiftyone_has_mongod():
        uri = os.environ[URI] = _own_database()
    import fiftyone

    fiftyone.config.do_not_track = True
    fiftyone.config.database_uri = uri


def _responds(uri: str, seconds: float) -> bool:
    import pymongo

    try:
        with pymongo.MongoClient[dict[str, object]](
            uri, serverSelectionTimeoutMS=seconds * 1000
        ) as client:
            return bool(client.admin.command("ping")["ok"])
    except pymongo.errors.PyMongoError, ValueError:
        return False


def _own_database() -> str:
    mongod = find_mongod()
    if mongod is None:
        raise NoDatabaseError(
            "The viewer needs MongoDB 6 or later, and FiftyOne was installed without its own. Put "
            "`mongod` on the PATH (for one: conda install -c conda-forge mongodb), or set "
            f"{URI} to a running server."
        )
    folder = home() / "mongodb"
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    # Each process that uses the server has a file here, named by its id.
    (folder / "users").mkdir(exist_ok=True)
    (folder / "users" / str(os.getpid())).touch()
    atexit.register(_release_server, folder, os.getpid())
    _release_if_killed(folder)
    with FileLock(folder / "starting.lock"):
        return _find_or_start_server(mongod, folder)


def _find_or_start_server(mongod: str, folder: Path) -> str:
    address, log = folder / "address", folder / "mongod.log"
    if address.is_file():
        uri = address.read_text(encoding="utf-8")
        if _responds(uri, _LOCAL_PING_SECONDS):
            return uri  # another annot started it, and a folder has one server
    port = free_port()
    uri = f"mongodb://{LOOPBACK}:{port}"
    command = [mongod, "--dbpath", str(folder), "--bind_ip", LOOPBACK, "--port", str(port)]
    if os.name != "nt":
        command.append("--nounixsocket")
    with open(log, "wb") as output:
        # Its own process group keeps Ctrl-C from stopping it before FiftyOne has finished with it.
        server = subprocess.Popen(
            command, stdout=output, stderr=output, stdin=subprocess.DEVNULL, process_group=0
        )
    address.write_text(uri, encoding="utf-8")
    deadline = time.monotonic() + _START_SECONDS
    while not _responds(uri, _LOCAL_PING_SECONDS):
        if server.poll() is not None or time.monotonic() > deadline:
            raise SetupError("\n".join([f"{mongod} did not start. From {log}:", *_errors_in(log)]))
    return uri


def _errors_in(log: Path) -> list[str]:
    """The last lines of severity error or fatal, else the last lines."""
    lines = log.read_text(encoding="utf-8", errors="replace").splitlines()
    errors = [line for line in lines if '"s":"E"' in line or '"s":"F"' in line]
    return (errors or lines)[-_ERROR_LINES_SHOWN:]


def _release_if_killed(folder: Path) -> None:
    """A killed process runs no `atexit`. But its pipes close, and another process can wait for that."""
    subprocess.Popen(
        [sys.executable, "-P", "-c", _WAIT_AND_RELEASE, str(folder), str(os.getpid())],
        stdin=(pipe := os.pipe())[0],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=worker_environment(),
        start_new_session=True,
    ).returncode = 0  # it is meant to outlive this process, so nothing waits for it
    os.close(pipe[0])


def _release_server(folder: Path, pid: int) -> None:
    """The last process to use the server stops it."""
    import psutil

    for user in (folder / "users").glob("*"):
        if int(user.name) == pid or not psutil.pid_exists(int(user.name)):
            user.unlink(missing_ok=True)
    if not any((folder / "users").glob("*")):
        with suppress(OSError, ValueError, psutil.Error):
            server = psutil.Process(int((folder / "mongod.lock").read_bytes()))
            if str(folder) in server.cmdline():  # a stale lock may name another process by now
                (folder / "address").unlink()
                server.terminate()
                server.wait(_START_SECONDS)
