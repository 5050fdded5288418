"""Reading text files, which are UTF-8 with or without a byte order mark.

Each worker process imports this module, which therefore must not load numpy or pyarrow.
"""

import re

from annot.converters.parsing.values import RecordError

MAX_LINE = 1_000_000


def read_bytes(path: str, max_bytes: int = -1) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read(max_bytes)


def decode(content: bytes) -> str:
    try:
        return content.decode().removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise RecordError("this is not UTF-8 text; save the file as UTF-8", line) from None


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


def read_texts(paths: list[str]) -> list[str | Exception]:
    """For a worker process: each file's text, or what is wrong with it."""
    texts: list[str | Exception] = []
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
        text = read_bytes(path, size).decode("utf-8-sig", "ignore")
    except OSError:
        return ""
    return _normalize_newlines(text.replace("\0", ""))
