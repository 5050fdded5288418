"""YAML, read without running code from it."""

from typing import Any

import yaml

from annot.converters.parsing.text_files import read_text
from annot.converters.parsing.values import RecordError

MAX_ALIASES = 20
MAX_NESTING = 50


def load_yaml(path: str, *, as_text: bool = False) -> dict[Any, Any]:
    """The mapping in a file. With `as_text`, `no` and `01` stay the text that they are."""
    text = read_text(path)
    try:
        _check_limits(text)
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        raise _malformed(error) from None
    try:
        document = yaml.load(text, yaml.BaseLoader if as_text else yaml.SafeLoader)
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, OverflowError) as error:
        # PyYAML does not check what follows a tag such as !!bool, and so fails in all these ways.
        raise _malformed(error) from None
    return document if isinstance(document, dict) else {}


def _malformed(error: Exception) -> RecordError:
    problem = getattr(error, "problem", error)
    if "escape" in str(problem):
        problem = "a backslash in double quotes is an escape; use single quotes, or / in paths"
    mark = getattr(error, "problem_mark", None)
    return RecordError(f"the YAML is malformed: {problem}", mark.line + 1 if mark else None)


def _check_limits(text: str) -> None:
    depth = aliases = 0
    for event in yaml.parse(text, yaml.BaseLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        elif isinstance(event, yaml.AliasEvent):
            aliases += 1
        if depth > MAX_NESTING or aliases > MAX_ALIASES:
            limits = f"{MAX_NESTING} levels or {MAX_ALIASES} aliases"
            line = event.start_mark.line + 1 if event.start_mark else None
            raise RecordError(f"the YAML is past the limit of {limits}", line)
