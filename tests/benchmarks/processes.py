"""Timing whole processes in turn, with their peak memory. It reads /proc, so it needs Linux."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

ANNOT = [str(Path(sys.executable).with_name("annot"))]
OUT = Path("out")


class Figure(NamedTuple):
    seconds: float
    megabytes: float


def python(code, interpreter=sys.executable):
    return [str(interpreter), "-c", code]


def _megabytes(pid, field):
    with suppress(OSError, IndexError):
        status = Path(f"/proc/{pid}/status").read_text(encoding="ascii")
        return int(status.split(f"{field}:")[1].split()[0]) / 1024
    return 0


def _family(pid):
    yield pid
    with suppress(OSError):
        for file in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in file.read_text(encoding="ascii").split():
                yield from _family(child)


def _warm(folder):
    """Into the page cache, so that no one pays for having come after a long run."""
    for above, _, names in os.walk(folder):
        for name in names:
            with open(f"{above}/{name}", "rb", buffering=0) as file:
                file.read(4096 if name.endswith(".jpg") and "yolo" in above else -1)


def measured(command, inputs=None):
    """The figure and what was printed. The memory is that of the process with its children."""
    peak = 0
    shutil.rmtree(OUT, ignore_errors=True)
    os.sync()
    if inputs:
        _warm(inputs)
    with tempfile.TemporaryFile() as printed, tempfile.TemporaryFile() as errors:
        began = time.perf_counter()
        process = subprocess.Popen(command, stdout=printed, stderr=errors, stdin=subprocess.DEVNULL)
        ended = threading.Event()
        threading.Thread(target=lambda: (process.wait(), ended.set())).start()
        while not ended.wait(0.02):
            together = sum(_megabytes(pid, "VmRSS") for pid in _family(process.pid))
            peak = max(peak, together, _megabytes(process.pid, "VmHWM"))
        seconds = time.perf_counter() - began
        printed.seek(0), errors.seek(0)
        if process.wait():
            raise SystemExit(f"{command} failed:\n{errors.read().decode()[-3000:]}")
        return Figure(seconds, peak), printed.read().decode()


def race(title, commands, verify, rounds, inputs=None):
    """Print and return each command's median. `verify(name, printed)` sees its first run.

    A command that takes over 30 s runs once.
    """
    runs = {name: [] for name in commands}
    # Outputs are deleted only afterwards: ext4 is slow to create files where it just freed some.
    with tempfile.TemporaryDirectory(dir=".", prefix=".done-") as done:
        for turn in range(rounds):
            for number, (name, command) in enumerate(commands.items()):
                if turn and runs[name][0].seconds > 30:
                    continue
                figure, printed = measured(command, inputs)
                runs[name].append(figure)
                if not turn and not verify(name, printed):
                    raise SystemExit(f"{title}: the output of {name} is wrong")
                if OUT.exists():
                    OUT.rename(f"{done}/{turn}-{number}")
    medians = {name: Figure(*map(statistics.median, zip(*each))) for name, each in runs.items()}
    cells = (
        f"{name} {each.seconds:.2f} s, {each.megabytes:.0f} MB" for name, each in medians.items()
    )
    print(title, *cells, sep=" | ", flush=True)
    return medians
