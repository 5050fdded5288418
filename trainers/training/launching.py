"""Running a function in one process for each GPU of this machine, as `torchrun` would.

The processes are plain ones, so a notebook or a script without a `__main__` guard can start them.
Each ends, after a checkpoint, when its standard input is closed. That is how Ctrl-C reaches them,
and it also happens if the process that started them is killed.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, cast

import torch

from annot.errors import INTERRUPTED_STATUS, AnnotError, SetupError
from annot.files.scratch import scratch_path
from annot.runtime.parallel import cores, worker_environment
from annot.runtime.progress import hide_bars

_JOB_FILE = "job"
_POLL_SECONDS = 0.2
_STANDARD_ERROR = 2


def run_on_gpus(job: Callable[[], object], count: int) -> None:
    """`job` must be one that `pickle` takes. An error of annot's in any process is raised here."""
    folder = scratch_path()
    folder.mkdir()
    (folder / _JOB_FILE).write_bytes(pickle.dumps(job))
    hide_bars()
    with ExitStack() as stack:
        workers = []
        for rank in range(count):
            workers.append(stack.enter_context(_start(folder, rank, count)))
            stack.callback(workers[-1].kill)
        try:
            status = _wait(workers)
        except KeyboardInterrupt:
            for worker in workers:
                cast(IO[bytes], worker.stdin).close()
            for worker in workers:
                worker.wait()
            raise
    for file in sorted(folder.glob("error-*")):
        raise pickle.loads(file.read_bytes())
    if status == INTERRUPTED_STATUS:
        raise KeyboardInterrupt
    if status:
        raise SetupError(
            f"A training process ended with status {status}. --device cuda:0 uses one GPU alone."
        )


def _start(folder: Path, rank: int, count: int) -> subprocess.Popen[bytes]:
    defaults = {
        "OMP_NUM_THREADS": str(max(cores() // count, 1)),
        # The processes are on one machine, so they need not listen on its network.
        "NCCL_SOCKET_IFNAME": "lo",
    }
    ranks = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": count, "LOCAL_WORLD_SIZE": count}
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, str(folder)],
        stdin=subprocess.PIPE,
        stdout=_STANDARD_ERROR,
        env=defaults | worker_environment() | {name: str(each) for name, each in ranks.items()},
        start_new_session=True,
    )


def _wait(workers: list[subprocess.Popen[bytes]]) -> int:
    """Until all have ended, or one has failed and the others would wait for it for ever."""
    while True:
        statuses = [worker.poll() for worker in workers]
        failed = [each for each in statuses if each and each != INTERRUPTED_STATUS]
        if failed or None not in statuses:
            return failed[0] if failed else max(each or 0 for each in statuses)
        time.sleep(_POLL_SECONDS)


def _interrupt_at_end_of_input() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGINT)


def _work(folder: Path) -> int:
    rank, count = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    threading.Thread(target=_interrupt_at_end_of_input, daemon=True).start()
    job = pickle.loads((folder / _JOB_FILE).read_bytes())
    if torch.cuda.is_available():
        torch.cuda.set_device(rank)
    backend = "nccl" if torch.cuda.is_available() else "gloo"
    meeting_place = (folder / "ranks").as_uri()
    torch.distributed.init_process_group(backend, meeting_place, rank=rank, world_size=count)
    try:
        job()
    except (AnnotError, OSError) as error:
        (folder / f"partial-{rank}").write_bytes(pickle.dumps(error))
        (folder / f"partial-{rank}").rename(folder / f"error-{rank}")
        return 1
    torch.distributed.destroy_process_group()
    return 0


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        sys.exit(_work(Path(sys.argv[1])))
    sys.exit(INTERRUPTED_STATUS)
