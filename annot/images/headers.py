"""The headers of many images, read ahead on all cores.

Each worker process imports this module, which therefore must not load numpy or pyarrow.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import batched

from annot.images.decoding import ImageError, ImageHeader, read_header
from annot.runtime.parallel import in_processes

_FILES_PER_BATCH = 500


def _header_or_error(path: str) -> ImageHeader | ImageError:
    try:
        return read_header(path)
    except ImageError as error:
        return error


def _read_batch(paths: Sequence[str]) -> list[ImageHeader | ImageError]:
    seen: dict[
        ImageHeader | ImageError, ImageHeader | ImageError
    ] = {}  # equal ones are pickled once
    return [seen.setdefault(result, result) for result in map(_header_or_error, paths)]


class HeaderReader:
    def __init__(self) -> None:
        # None stands for a header that is on its way.
        self._known: dict[str, ImageHeader | ImageError | None] = {}
        self._arriving: Iterator[tuple[Sequence[str], list[ImageHeader | ImageError]]] = iter(())
        self._workers = ExitStack()

    def expect(self, paths: list[str]) -> None:
        """These will be asked for, roughly in this order."""
        self.close()
        self._known = dict.fromkeys(paths)
        batches = list(batched(paths, _FILES_PER_BATCH))
        results = self._workers.enter_context(closing(in_processes(_read_batch, batches)))
        self._arriving = zip(batches, results)

    def read(self, path: str) -> ImageHeader | ImageError:
        while path in self._known and self._known[path] is None:
            paths, results = next(self._arriving)
            self._known.update(zip(paths, results))
        return self._known.get(path) or _header_or_error(path)

    def close(self) -> None:
        self._known = {}
        self._workers.close()
