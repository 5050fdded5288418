"""Process-wide settings that make the program quick, and that a library has no right to make."""

import atexit
import gc
import os
import sys


def tune_process() -> None:
    # Imports make many objects and little garbage, and the last collection frees nothing of use.
    gc.set_threshold(200_000)
    atexit.register(_skip_last_collection)
    # OpenBLAS's idle threads would spin on the cores that reading needs.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    # Arrow then reuses the memory that numpy frees.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # which would print each of its objects as a leak
        gc.freeze()


class _NoPandas:
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ImportError(name)


def keep_pandas_out_of_arrow() -> None:
    """pyarrow imports pandas to check its first array, which doubles the time of a small job.

    Finding none that once, it imports pandas only when a DataFrame is asked for.
    """
    if "pandas" not in sys.modules:
        import pyarrow

        sys.meta_path.insert(0, refusal := _NoPandas())
        try:
            pyarrow.array([])
        finally:
            sys.meta_path.remove(refusal)
