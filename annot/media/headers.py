"""The headers of many images, read ahead on all cores."""

from collections.abc import Generator

from annot.media.images import Header, ImageError, read_header
from annot.media.parallel import batched, in_processes

_BATCH = 500


def _header_or_error(path: str) -> Header | ImageError:
    try:
        return read_header(path)
    except ImageError as error:
        return error


def _read_batch(paths: list[str]) -> dict[str, Header | ImageError]:
    seen: dict[Header | ImageError, Header | ImageError] = {}  # equal ones are pickled once
    return {path: seen.setdefault(found := _header_or_error(path), found) for path in paths}


class Headers:
    def __init__(self) -> None:
        self._awaited: set[str] = set()
        self._ready: dict[str, Header | ImageError] = {}
        self._batches: Generator[dict[str, Header | ImageError], None, None] | None = None

    def expect(self, paths: list[str]) -> None:
        """These will be asked for, roughly in this order."""
        self.close()
        paths = [path for path in paths if path not in self._ready]
        self._awaited = set(paths)
        self._batches = in_processes(_read_batch, list(batched(paths, _BATCH)))

    def read(self, path: str) -> Header | ImageError:
        while self._batches and path in self._awaited:
            self._ready |= (batch := next(self._batches))
            self._awaited.difference_update(batch)
        return self._ready.get(path) or self._ready.setdefault(path, _header_or_error(path))

    def close(self) -> None:
        if self._batches:
            self._batches.close()
        self._batches = None
