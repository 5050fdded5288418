"""JSON documents whose records keep their line numbers."""

import re
from array import array
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from annot.converters.parsing.text_files import decode, read_bytes
from annot.converters.parsing.values import RecordError
from annot.runtime.parallel import batched

MAX_JSON_LINE = 256 * 1024**2
MAX_NESTING = 500

_NOT_FINITE = re.compile(rb'("(?:[^"\\]++|\\.)*+")|(NaN|-?Infinity)')
_FENCED = re.compile(rb"[^`\[{]*```[A-Za-z]*(.*)```[^`]*", re.DOTALL)
_Top = dict[str, Raw] | list[Raw]


def _without_nan(content: bytes) -> bytes:
    """Python's json module writes NaN, which is no JSON. As text it fails only its own record."""
    if b"NaN" not in content and b"Infinity" not in content:
        return content
    return _NOT_FINITE.sub(lambda found: found[1] or b'"%s"' % found[2], content)


_decoder = cache(msgspec.json.Decoder)


def loads(content: bytes | Raw | str, kind: Any = Any) -> Any:
    """Decode, or raise a `RecordError` that has the line within `content`."""
    try:
        return _decoder(kind).decode(content)
    except RecursionError:
        raise RecordError(f"the JSON is nested past the limit of {MAX_NESTING} levels") from None
    except msgspec.ValidationError as error:
        raise RecordError(f"unexpected JSON: {error}") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        text = content.encode() if isinstance(content, str) else bytes(content)
        decode(text)
        position = re.search(r" \(byte (\d+)\)", str(error))
        line = text.count(b"\n", 0, int(position[1]) if position else len(text.rstrip())) + 1
        reason = str(error).removesuffix(position[0]) if position else "the JSON is cut off"
        raise RecordError(reason, line) from None


class Records(NamedTuple):
    """The undecoded items of a JSON list, and the line on which each starts."""

    raws: Sequence[Raw]
    lines: Sequence[int]

    def each(self) -> Iterator[tuple[Raw, int]]:
        return zip(self.raws, self.lines)


class JsonFile:
    """A document, decoded one level deep. `top` is a dict or list of undecoded parts."""

    def __init__(self, path: str) -> None:
        content = read_bytes(path).removeprefix(BOM_UTF8)
        if b"```" in content[:500] and (fenced := _FENCED.fullmatch(content)):
            content = b"\n" * content.count(b"\n", 0, fenced.start(1)) + fenced[1]
        try:
            self.top: _Top = loads(content, _Top)
        except RecordError:
            self.top = loads(content := _without_nan(content), _Top)
        self._content, self.size = content, len(content)

    def fields(self, *skipped: str) -> dict[str, Any]:
        top = self.top if isinstance(self.top, dict) else {}
        return {key: loads(raw) for key, raw in top.items() if key not in skipped}

    def names(self) -> frozenset[str]:
        """The keys of the document, or of the first records of a list."""
        if isinstance(self.top, dict):
            return frozenset(self.top)
        objects = (raw for raw in self.top[:20] if memoryview(raw)[0] == ord("{"))
        return frozenset(key for raw in objects for key in loads(raw, dict[str, Raw]))

    def records(self, key: str | None = None) -> Records:
        """The list under `key`, or the list that the document is."""
        content, start = self._content, 0
        if isinstance(self.top, list):
            raws = self.top
        elif key is None:
            raws = [Raw(content.strip())]
        else:
            start = max(content.find(self.top.get(key, b"")), 0)
            try:
                raws = loads(self.top.get(key, b"null"), list[Raw] | None) or []
            except RecordError:
                line = content.count(b"\n", 0, start) + 1
                raise RecordError(f"{key} must be a list", line) from None
        line, lines = content.count(b"\n", 0, start) + 1, array("q")
        if content.find(b"\n", start, len(content) - 2) < 0:
            return Records(raws, array("q", [line]) * len(raws))
        cursor, find, count = start, content.find, content.count
        for raw in raws:
            if (found := find(raw, cursor, cursor + len(raw) + 4096)) >= 0:
                line += count(10, start, found)
                start, cursor = found, found + len(raw)
            lines.append(line)
        return Records(raws, lines)


def json_lines(path: str) -> Iterator[tuple[bytes, int]]:
    """The lines of a JSONL file that are not blank, undecoded, with their numbers."""
    with open(path, "rb") as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_JSON_LINE + 1), b""), 1):
            if len(line) > MAX_JSON_LINE:
                raise RecordError(f"the line is over the limit of {MAX_JSON_LINE:,} bytes", number)
            if number == 1 and not line.lstrip().startswith(b"{"):
                line = decode(line).encode()
            if line.strip() == b"[" or (number == 1 and line.startswith(b"[{")):
                raise RecordError(
                    "this is one JSON list, not a record a line; name it .json", number
                )
            if line := line.strip():
                yield _without_nan(line), number


def load_object(content: bytes | Raw) -> dict[str, Any]:
    """One record. Its errors carry no line of their own: the caller knows the record's."""
    try:
        record: dict[str, Any] = loads(content, dict[str, Any])
    except RecordError as error:
        raise RecordError(error.message) from None
    return record


def dumps(value: Any, indent: int = 0) -> bytes:
    content = msgspec.json.encode(value)
    return (msgspec.json.format(content, indent=indent) if indent else content) + b"\n"


def record_lines(records: Iterable[Any]) -> Iterator[bytes]:
    """Batches of records for `json_list`."""
    return (b",\n".join(map(msgspec.json.encode, batch)) for batch in batched(records, 200))


def json_list(batches: Iterable[bytes]) -> Iterator[bytes]:
    """One record a line, so that people and diffs can find their way in it."""
    opening = b"[\n"
    for lines in filter(None, batches):
        yield from (opening, lines)
        opening = b",\n"
    yield b"[]" if opening == b"[\n" else b"\n]"
