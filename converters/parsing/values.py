"""Numbers, flags and names as people write them."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from annot.errors import DataError
from annot.schema import rules
from annot.schema.rules import DECIMALS

_THOUSANDS_OR_DECIMALS = re.compile(r"\s*[+-]?[1-9]\d{0,2},\d{3}\s*")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_TRUE_WORDS = frozenset({"1", "1.0", "true", "yes", "y"})
WHOLE_NUMBER = rules.Rule(
    "a whole number from 0", lambda v: 0 <= v <= rules.MAX_COORDINATE and v % 1 == 0
)
_NAMED_BOXES = (
    ("xmin", "ymin", "xmax", "ymax"),
    ("x0", "y0", "x1", "y1"),
    ("x1", "y1", "x2", "y2"),
    ("left", "top", "right", "bottom"),
    ("left", "top", "width", "height"),
    ("x", "y", "width", "height"),
    ("x", "y", "w", "h"),
)
_JSON_TYPE_NAMES: dict[type, str] = {dict: "an object", list: "a list", str: "text"}


class RecordError(DataError):
    """One record or file cannot be read. Readers collect these, and go on to find the others."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


def float_or_nan(value: Any) -> float:
    """A comma is a decimal mark, unless it could as well mark thousands."""
    try:
        return float(value)
    except TypeError, ValueError, OverflowError:
        if isinstance(value, str) and not _THOUSANDS_OR_DECIMALS.fullmatch(value):
            with suppress(ValueError):
                return float(value.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
        return math.nan


def invalid_value_message(field: str, value: Any, rule: rules.Rule = rules.COORDINATE) -> str:
    """The message for a value that breaks a rule."""
    parts = value if isinstance(value, list | tuple) else [value]
    ambiguous = any(isinstance(v, str) and _THOUSANDS_OR_DECIMALS.fullmatch(v) for v in parts)
    note = ", where the comma could mark thousands or decimals" if ambiguous else ""
    return rule.complaint(field, value) + note


def parse_number(value: Any, field: str, rule: rules.Rule = rules.COORDINATE) -> float:
    result = float_or_nan(value)
    if not rule.holds(result):
        raise RecordError(invalid_value_message(field, value, rule))
    return result


def parse_coordinates(values: Any, field: str) -> list[float]:
    """Flat numbers from a flat list or a list of pairs."""
    values = expect(values, list, field)
    if values and all(isinstance(pair, list) and len(pair) == 2 for pair in values):
        values = [value for pair in values for value in pair]
    flat = list(map(float_or_nan, values))
    if not all(map(rules.COORDINATE.holds, flat)):
        raise RecordError(invalid_value_message(f"each of {field}", values))
    return flat


def parse_points(values: Any, field: str) -> list[float]:
    """`parse_coordinates` that pair up as x and y."""
    flat = parse_coordinates(values, field)
    if len(flat) % 2:
        raise RecordError(f"{field} has an odd number of coordinates")
    return flat


def named_box(box: Mapping[str, Any]) -> list[float]:
    """The corners of a box that is given as an object with named sides."""
    given = {re.sub(r"[\W_]", "", str(key).lower()): value for key, value in box.items()}
    for names in _NAMED_BOXES:
        if all(name in given for name in names):
            x, y, third, fourth = (parse_number(given[name], name) for name in names)
            is_size = names[2] in ("w", "width")
            return [x, y, x + third, y + fourth] if is_size else [x, y, third, fourth]
    raise RecordError(f"the keys of the box name no corners; got {rules.short_repr(box)}")


def parse_whole_numbers(values: Any, field: str) -> list[int]:
    return [
        int(parse_number(each, f"each of {field}", WHOLE_NUMBER))
        for each in expect(values, list, field)
    ]


def xy_pairs(flat: Sequence[float]) -> list[list[float]]:
    return [[x, y] for x, y in zip(flat[0::2], flat[1::2])]


def declared_size(width: Any, height: Any) -> tuple[int, int] | None:
    """None where a label gives no usable size, such as 0x0."""
    width, height = float_or_nan(width), float_or_nan(height)
    if 1 <= width <= rules.MAX_COORDINATE and 1 <= height <= rules.MAX_COORDINATE:
        return round(width), round(height)
    return None


def parse_flag(value: Any) -> bool:
    if isinstance(value, str):
        return value.strip().lower() in _TRUE_WORDS
    return bool(value == 1)


def parse_label(value: Any, field: str = "label") -> str:
    if isinstance(value, int) and not isinstance(value, bool):
        return str(value)
    rules.check_name(field, value)
    return str(value)


def parse_id(value: Any) -> str | None:
    """An id as text, so that 7, 7.0 and "7" are one id."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return None if value is None else str(value)


def is_integer_id(text: str | None) -> bool:
    """Whether an id can be written as a JSON number and come back as the same text."""
    return text is not None and _INTEGER.fullmatch(text) is not None


def fill_missing_ids(given: list[str | None]) -> list[int]:
    """Integer ids stay, and those that are missing follow the highest."""
    taken = [int(key) for key in given if key is not None]
    new_ids = itertools.count(max(taken, default=0) + 1)
    return [next(new_ids) if key is None else int(key) for key in given]


def expect[Kind](value: Any, kind: type[Kind], field: str) -> Kind:
    if not isinstance(value, kind):
        raise RecordError(
            f"{field} must be {_JSON_TYPE_NAMES[kind]}; got {rules.short_repr(value)}"
        )
    return value


def required(record: Mapping[str, Any], field: str) -> Any:
    try:
        return record[field]
    except KeyError:
        raise RecordError(f"the field {field!r} is missing") from None


def as_json(value: Any) -> Any:
    """What YAML or Arrow gave, in the types that JSON has."""
    if isinstance(value, dict):
        return {str(key): as_json(each) for key, each in value.items()}
    if isinstance(value, list | tuple | set):
        return list(map(as_json, value))
    return msgspec.to_builtins(value, enc_hook=str)


def without_keys(record: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    rest = dict(record)
    for key in keys:
        rest.pop(key, None)
    return rest


def number_text(value: float) -> str:
    """The shortest text that keeps the number: 48.0 is "48"."""
    if value % 1:
        value = round(value, DECIMALS)
    return repr(value + 0.0).removesuffix(".0")  # adding 0.0 turns -0.0 into 0.0
