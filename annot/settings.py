"""The base of every options class: a frozen dataclass whose fields carry their own help text."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import Field, dataclass, fields
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Self, Union, get_args, get_origin

from annot.errors import UsageError

Names = str | Sequence[str]
"""Several names, as a list or as text with commas. The flag of such a field may be repeated."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Fields are `Annotated[type, help]`. Choices are checked, and paths may be given as text."""

    def __new__(cls, **given: object) -> Self:
        settings = super().__new__(cls)
        vars(settings)["_given"] = given
        return settings

    @property
    def given(self) -> Mapping[str, Any]:
        """The fields that were named when these settings were made, whatever their values."""
        return {name: getattr(self, name) for name in vars(self)["_given"]}

    def __post_init__(self) -> None:
        for field in fields(self):
            value, kinds = getattr(self, field.name), types_of(field)
            if value is None and NoneType in kinds:
                continue
            choices = [c for kind in kinds if get_origin(kind) is Literal for c in get_args(kind)]
            if choices and value not in choices:
                raise UsageError(f"{field.name} must be one of {', '.join(choices)}; got {value!r}")
            if Path in kinds and str not in kinds:
                object.__setattr__(self, field.name, Path(os.fspath(value)))


def types_of(field: Field[Any]) -> tuple[Any, ...]:
    """The alternatives of a field's type."""
    kind = get_args(field.type)[0]
    return get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)


def help_of(field: Field[Any]) -> str:
    return str(get_args(field.type)[1])


def name_list(names: Names | None) -> list[str]:
    parts = names.split(",") if isinstance(names, str) else names or ()
    return [name.strip() for name in parts if name.strip()]


def check_keywords(given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            import difflib

            close = difflib.get_close_matches(name, known, n=1)
            hint = f"Did you mean {close[0]}?" if close else f"Options: {', '.join(sorted(known))}."
            raise UsageError(f"Unknown option {name!r}. {hint}")
