"""Reading text files, which are UTF-8 unless a byte order mark or the user says otherwise.

Each worker process imports this module, which therefore must not load numpy or pyarrow.
"""

import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from contextvars import ContextVar

from annot.converters.parsing.values import RecordError

MAX_LINE = 1_000_000
ENCODING: ContextVar[str | None] = ContextVar("encoding", default=None)
"""That of the source that is being read, if the user has named one."""
NOT_UTF8 = "this is not UTF-8 text; name its code page with --encoding, such as cp1252 or gbk"
_BYTE_ORDER_MARKS = {BOM_UTF8: "utf-8", BOM_UTF16_LE: "utf-16", BOM_UTF16_BE: "utf-16"}


def read_bytes(path: str, max_bytes: int = -1) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read(max_bytes)


def declared_encoding(content: bytes) -> str | None:
    marked = (name for mark, name in _BYTE_ORDER_MARKS.items() if content.startswith(mark))
    return next(marked, ENCODING.get())


def decode(content: bytes) -> str:
    encoding = declared_encoding(content)
    try:
        return content.decode(encoding or "utf-8").removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise RecordError(f"this is not {encoding} text" if encoding else NOT_UTF8, line) from None


def as_utf8(content: bytes) -> bytes:
    """For a parser that takes bytes. It has no byte order mark."""
    return decode(content).encode() if declared_encoding(content) else content


def _normalize_newlines(text: str) -> str:
    return re.sub(r"\r\r\n|\r\n?", "\n", text) if "\r" in text else text


def read_text(path: str) -> str:
    """The text, with every line end as \\n."""
    text = _normalize_newlines(decode(read_bytes(path)))
    if len(text) > MAX_LINE:
        for number, line in enumerate(text.split("\n"), 1):
            if len(line) > MAX_LINE:
                raise RecordError(f"the line is over the limit of {MAX_LINE:,} characters", number)
    return text


def read_texts(paths: list[str], encoding: str | None) -> list[str | Exception]:
    """For a worker process: each file's text, or what is wrong with it."""
    texts: list[str | Exception] = []
    with ENCODING.set(encoding):
        for path in paths:
            try:
                texts.append(read_text(path))
            except (RecordError, OSError) as error:
                texts.append(error)
    return texts


def read_lines(path: str) -> list[tuple[int, str]]:
    """The lines that are not blank, trimmed, with their numbers."""
    lines = enumerate(map(str.strip, read_text(path).split("\n")), 1)
    return [(number, line) for number, line in lines if line]


def read_head(path: str, size: int = 8192) -> str:
    """The start of a file, to tell its kind. Whatever is wrong with it is left to its reader."""
    try:
        content = read_bytes(path, size)
    except OSError:
        return ""
    text = content.decode(declared_encoding(content) or "utf-8", "ignore").removeprefix("\ufeff")
    return _normalize_newlines(text.replace("\0", ""))
