"""Spreading work over the cores: threads where it waits or runs in C, processes where it is Python."""

import os
import pickle
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, cast

from annot.errors import SetupError

# Beyond this, the one process that takes the results is the bottleneck.
_MAX_PROCESSES = 8
# Less work than this is done before a process has started.
_MIN_BATCHES = 6


def cores() -> int:
    """Those that this process may use."""
    return os.process_cpu_count() or 1


def in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], most: int | None = None
) -> Iterator[Result]:
    """Like `map`, and only a little ahead of its consumer, so that few results are held."""
    threads = min(cores(), most or cores())
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def worker_environment() -> dict[str, str]:
    """Workers import from where this process does, but not from the current folder."""
    excluded = {os.getcwd()} - {str(Path(__file__).parents[2])}  # unless annot itself is from there
    paths = [path for path in map(os.path.abspath, sys.path) if path not in excluded]
    return os.environ | {
        "PYTHONPATH": os.pathsep.join(paths),
        "PYTHONUTF8": str(sys.flags.utf8_mode),
    }


def in_processes[Item, Result](
    function: Callable[[Item], Result], batches: Sequence[Item]
) -> Generator[Result]:
    """Like `map`. Keep `function` in a module that is quick to import: each process does so.

    `multiprocessing` would need `fork`, or a `__main__` guard in the user's script, and its
    children would import from the current folder, which is often a stranger's dataset.
    """
    count = min(cores(), _MAX_PROCESSES, len(batches) // 2)
    if count < 2 or len(batches) < _MIN_BATCHES:
        yield from map(function, batches)
        return
    environment = worker_environment()
    with ExitStack() as stack:
        workers = []
        for _ in range(count):
            worker = subprocess.Popen(
                [sys.executable, "-P", "-m", "annot.runtime.worker"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=environment,
            )
            workers.append(stack.enter_context(worker))
            stack.callback(worker.kill)
        for index, worker in enumerate(workers):
            with suppress(BrokenPipeError), cast(IO[bytes], worker.stdin) as requests:
                pickle.dump((function, batches[index::count]), requests)
        for index in range(len(batches)):
            worker = workers[index % count]
            try:
                yield pickle.load(cast(IO[bytes], worker.stdout))
            except EOFError, pickle.UnpicklingError:
                cast(IO[bytes], worker.stdout).close()
                raise SetupError(f"A worker process ended with status {worker.wait()}.") from None
