"""The base of every options class: a frozen dataclass whose fields carry their own help text."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from types import NoneType
from typing import Any, Literal, Self, get_args, get_origin

from annot.errors import UsageError


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Fields are `Annotated[type, help]`. Choices are checked, and paths may be given as text."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value, kinds = getattr(self, field.name), list(_members(get_args(field.type)[0]))
            if value is None and NoneType in kinds:
                continue
            choices = [c for kind in kinds if get_origin(kind) is Literal for c in get_args(kind)]
            if choices and value not in choices:
                raise UsageError(f"{field.name} must be one of {', '.join(choices)}; got {value!r}")
            if Path in kinds:
                object.__setattr__(self, field.name, Path(os.fspath(value)))

    @classmethod
    def pick(cls, given: Mapping[str, Any]) -> Self:
        """These settings from among keyword arguments that are meant for several classes."""
        return cls(
            **{field.name: given[field.name] for field in fields(cls) if field.name in given}
        )


def _members(kind: Any) -> Iterator[Any]:
    yield from (kind,) if get_origin(kind) in (None, Literal) else get_args(kind)


def check_keywords(given: Mapping[str, Any], *classes: type[Settings]) -> None:
    known = {field.name for kind in classes for field in fields(kind)}
    if unknown := set(given) - known:
        raise UsageError(f"Unknown option {min(unknown)!r}. Options: {', '.join(sorted(known))}.")
