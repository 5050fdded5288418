"""The rules that values obey. Each test takes one number or a whole column."""

from collections.abc import Callable
from numbers import Real
from typing import Any, NamedTuple

from annot.errors import SchemaError

_CHUNK_ROWS = 50_000  # few enough for the processor's cache
_FORBIDDEN_PARTS = frozenset({"", ".", ".."})
# Enough to keep every digit that people write, and few enough to undo float error: a width of
# 92.1 comes back from xyxy as 92.1.
DECIMALS = 9
MAX_COORDINATE = 1e9
"""The limit on a coordinate or a side, in pixels."""


class Rule(NamedTuple):
    expected: str
    holds: Callable[[Any], Any]

    def complaint(self, field: str, value: object) -> str:
        return f"{field} must be {self.expected}; got {short_repr(value)}"

    def check(self, field: str, value: Any) -> None:
        if not isinstance(value, (float, int, Real)) or not self.holds(value):
            raise SchemaError(self.complaint(field, value))

    def check_column(self, field: str, values: Any) -> None:
        for start in range(0, len(values), _CHUNK_ROWS):
            if not (valid := self.holds(values[start : start + _CHUNK_ROWS])).all():
                raise SchemaError(self.complaint(field, values[start + valid.argmin()].item()))


COORDINATE = Rule("a finite number within ±1e9", lambda v: abs(v) <= MAX_COORDINATE)
EXTENT = Rule("zero or more", lambda v: (v >= 0) & (v <= MAX_COORDINATE**2))
SCORE = Rule("a number from 0 to 1", lambda v: (v >= 0) & (v <= 1))
SIZE = Rule(
    "a whole number of pixels above 0", lambda v: (v > 0) & (v <= MAX_COORDINATE) & (v % 1 == 0)
)
RING_LENGTH = Rule("an even count of 6 or more", lambda v: (v >= 6) & (v % 2 == 0))
KEYPOINTS_LENGTH = Rule("a multiple of 3 (x, y, visibility)", lambda v: v % 3 == 0)


def check_name(field: str, value: object) -> None:
    if not isinstance(value, str) or not value.strip():
        raise SchemaError(f"{field} must be text that is not blank; got {short_repr(value)}")


def check_relative_path(value: str) -> None:
    """A path in a dataset is joined to output folders, so it may not lead out of them."""
    check_name("path", value)
    if "\\" in value or "\0" in value or not _FORBIDDEN_PARTS.isdisjoint(value.split("/")):
        raise SchemaError(f"path must be relative, with / and without ..; got {short_repr(value)}")


def short_repr(value: object) -> str:
    """A value as a message quotes it, cut short."""
    text = repr(value)
    return text if len(text) <= 80 else text[:77] + "..."
