"""JSON documents whose records keep their line numbers."""

import ast
import io
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import batched
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from annot.converters.parsing.text_files import (
    ENCODING,
    as_utf8,
    declared_encoding,
    decode,
    read_bytes,
)
from annot.converters.parsing.values import RecordError

MAX_JSON_LINE = 256 * 1024**2
MAX_NESTING = 500
# A language model's answer may wrap its JSON in a Markdown fence, which opens within this many bytes.
_MAX_BYTES_BEFORE_FENCE = 500
# The keys of this many records are enough to tell a list's format.
_RECORDS_SAMPLED = 20
# How far after one record of a list the next is looked for.
_MAX_BYTES_BETWEEN_RECORDS = 4096
_RECORDS_PER_BATCH = 200
_NEWLINE = ord("\n")

_STRING_OR_NAN = re.compile(rb'("(?:[^"\\]++|\\.)*+")|(NaN|-?Infinity)')
_MARKDOWN_FENCE = re.compile(rb"[^`\[{]*```[A-Za-z]*(.*)```[^`]*", re.DOTALL)
_TopLevel = dict[str, Raw] | list[Raw]


def _quote_nan(content: bytes) -> bytes:
    """Python's json module writes NaN, which is no JSON. As text it fails only its own record."""
    if b"NaN" not in content and b"Infinity" not in content:
        return content
    return _STRING_OR_NAN.sub(lambda match: match[1] or b'"%s"' % match[2], content)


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
        raise _syntax_error(text, str(error)) from None


def _syntax_error(content: bytes, message: str) -> RecordError:
    """msgspec's message, with a line in place of its byte position."""
    with ENCODING.set(None):
        decode(content)  # raises a clearer error for text that is not UTF-8
    if position := re.search(r" \(byte (\d+)\)", message):
        return RecordError(message.removesuffix(position[0]), _line_at(content, int(position[1])))
    return RecordError("the JSON is cut off", _line_at(content, len(content.rstrip())))


def _line_at(content: bytes, position: int) -> int:
    return content.count(b"\n", 0, position) + 1


class JsonRecords(NamedTuple):
    """The undecoded items of a JSON list, and the line on which each starts."""

    raws: Sequence[Raw]
    lines: Sequence[int]

    def each(self) -> Iterator[tuple[Raw, int]]:
        return zip(self.raws, self.lines)


class JsonFile:
    """A document, decoded one level deep. `top` is a dict or list of undecoded parts."""

    def __init__(self, path: str) -> None:
        content = as_utf8(read_bytes(path))
        if b"```" in content[:_MAX_BYTES_BEFORE_FENCE] and (
            fenced := _MARKDOWN_FENCE.fullmatch(content)
        ):
            lines_before = content.count(b"\n", 0, fenced.start(1))
            content = b"\n" * lines_before + fenced[1]
        try:
            self.top: _TopLevel = loads(content, _TopLevel)
        except RecordError:
            content = _quote_nan(content)
            self.top = loads(content, _TopLevel)
        self._content = content
        self.size = len(content)

    def fields(self, *skipped: str) -> dict[str, Any]:
        """The document's decoded values, other than these. A list has none."""
        top = self.top if isinstance(self.top, dict) else {}
        return {key: loads(raw) for key, raw in top.items() if key not in skipped}

    def names(self) -> frozenset[str]:
        """The keys of the document, or of the first records of a list."""
        if isinstance(self.top, dict):
            return frozenset(self.top)
        objects = (raw for raw in self.top[:_RECORDS_SAMPLED] if memoryview(raw)[0] == ord("{"))
        return frozenset(key for raw in objects for key in loads(raw, dict[str, Raw]))

    def records(self, key: str | None = None) -> JsonRecords:
        """The list under `key`, or the list that the document is."""
        content = self._content
        start = 0
        if isinstance(self.top, list):
            raws = self.top
        elif key is None:
            raws = [Raw(content.strip())]
        else:
            start = max(content.find(self.top.get(key, b"")), 0)
            try:
                raws = loads(self.top.get(key, b"null"), list[Raw] | None) or []
            except RecordError:
                raise RecordError(f"{key} must be a list", _line_at(content, start)) from None
        return JsonRecords(raws, _record_start_lines(content, start, raws))


def _record_start_lines(content: bytes, start: int, raws: Sequence[Raw]) -> Sequence[int]:
    """The line of each record of the list that begins at byte `start`."""
    line = _line_at(content, start)
    if content.find(b"\n", start, len(content) - len(b"\r\n")) < 0:  # all on the last line
        return array("q", [line]) * len(raws)
    lines = array("q")
    find, count = content.find, content.count
    end = start
    for raw in raws:
        position = find(raw, end, end + len(raw) + _MAX_BYTES_BETWEEN_RECORDS)
        if position >= 0:
            line += count(_NEWLINE, start, position)
            start, end = position, position + len(raw)
        lines.append(line)
    return lines


def read_json_lines(path: str) -> Iterator[tuple[bytes, int]]:
    """The lines of a JSONL file that are not blank, undecoded, with their numbers."""
    is_plain = not declared_encoding(read_bytes(path, 4))
    with open(path, "rb") if is_plain else io.BytesIO(as_utf8(read_bytes(path))) as file:
        lines = iter(partial(file.readline, MAX_JSON_LINE + 1), b"")
        for number, line in enumerate(lines, 1):
            if len(line) > MAX_JSON_LINE:
                raise RecordError(f"the line is over the limit of {MAX_JSON_LINE:,} bytes", number)
            if line.strip() == b"[" or (number == 1 and line.startswith(b"[{")):
                raise RecordError(
                    "this is one JSON list, not a record a line; name it .json", number
                )
            if line := line.strip():
                yield _quote_nan(line), number


def load_object(content: bytes | Raw) -> dict[str, Any]:
    """One record. Its errors carry no line of their own: the caller knows the record's."""
    try:
        record: dict[str, Any] = loads(content, dict[str, Any])
    except RecordError as error:
        raise RecordError(error.message) from None
    return record


def parse_cell(text: str) -> Any:
    """A CSV holds lists and dicts as JSON, or as Python prints them."""
    if text[:1] not in ("[", "{"):
        return text
    try:
        return ast.literal_eval(text)
    except SyntaxError, ValueError, TypeError:
        return loads(text)


def dumps(value: Any, indent: int = 0) -> bytes:
    content = msgspec.json.encode(value)
    if indent:
        content = msgspec.json.format(content, indent=indent)
    return content + b"\n"


def record_lines(records: Iterable[Any]) -> Iterator[bytes]:
    """Batches of records for `json_list`."""
    return (
        b",\n".join(map(msgspec.json.encode, batch))
        for batch in batched(records, _RECORDS_PER_BATCH)
    )


def json_list(batches: Iterable[bytes]) -> Iterator[bytes]:
    """One record a line, so that people and diffs can find their way in it."""
    is_empty = True
    for lines in filter(None, batches):
        yield b"[\n" if is_empty else b",\n"
        yield lines
        is_empty = False
    yield b"[]" if is_empty else b"\n]"
