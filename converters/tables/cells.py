"""Text in spreadsheet cells, which must not be taken for a formula."""

import re

_NEEDS_GUARD = re.compile(r"'*[=+\-@\t\r]")
_NUMBER = re.compile(r"-\d+(\.\d+)?")


def guarded(text: str) -> str:
    """A leading apostrophe makes a spreadsheet show the rest as text."""
    return f"'{text}" if _NEEDS_GUARD.match(text) and not _NUMBER.fullmatch(text) else text


def unguarded(text: str) -> str:
    return text[1:] if text[:1] == "'" and _NEEDS_GUARD.match(text) else text
