"""A process of `parallel.in_processes`: a function and its batches come in, and results go out."""

import gc
import pickle
import signal
import sys
from contextlib import suppress

if __name__ == "__main__":
    gc.disable()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers
    with suppress(BrokenPipeError, EOFError), open(sys.stdout.fileno(), "wb") as results:
        sys.stdout = sys.stderr
        function, batches = pickle.load(sys.stdin.buffer)
        for batch in batches:
            results.write(pickle.dumps(function(batch)))
            results.flush()
            gc.collect(0)
