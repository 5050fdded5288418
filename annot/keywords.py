"""The public form of a function: one keyword for each field of the settings that it takes.

Inside annot, settings travel as objects: `split(data, *, reading=ReadOptions(), ...)`. Users call
`annot.split(data, image_dir=..., seed=...)`. A parameter of the function itself hides a field of
the same name.
"""

import inspect
import textwrap
from annotationlib import Format
from collections.abc import Callable
from dataclasses import Field, fields
from functools import wraps
from typing import Any, get_args

from annot.settings import Settings, check_keywords, help_of

Function = Callable[..., Any]


def signature_of(function: Function) -> inspect.Signature:
    """Some annotations name a library that is imported only for type checkers."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF)


def settings_fields(function: Function) -> dict[str, list[Field[Any]]]:
    """For each parameter whose default is a `Settings`, the fields that become keywords."""
    parameters = signature_of(function).parameters
    groups = {n: p.default for n, p in parameters.items() if isinstance(p.default, Settings)}
    own = parameters.keys() - groups.keys()
    return {
        name: [field for field in fields(settings) if field.name not in own]
        for name, settings in groups.items()
    }


def with_keywords(function: Function) -> Function:
    signature, groups = signature_of(function), settings_fields(function)
    if not groups:
        return function
    defaults = {name: signature.parameters[name].default for name in groups}
    parameters = {name: each for name, each in signature.parameters.items() if name not in groups}
    own, described = set(parameters), {}
    for group, members in groups.items():
        for field in members:
            described[field.name] = help_of(field)
            parameters[field.name] = inspect.Parameter(
                field.name,
                inspect.Parameter.KEYWORD_ONLY,
                default=getattr(defaults[group], field.name),
                annotation=get_args(field.type)[0],
            )

    @wraps(function)
    def public(*arguments: object, **keywords: object) -> object:
        check_keywords(keywords, parameters)
        passed = {name: value for name, value in keywords.items() if name in own}
        for group, members in groups.items():
            given = {each.name: keywords[each.name] for each in members if each.name in keywords}
            passed[group] = type(defaults[group])(**defaults[group].given | given)
        return function(*arguments, **passed)

    vars(public)["__signature__"] = signature.replace(parameters=list(parameters.values()))
    public.__doc__ = with_arguments(function, described)
    public.__module__ = "annot"  # where pickle finds it
    return public


def with_arguments(function: Function, described: dict[str, str]) -> str:
    """The function's docstring, and then these parameters in the form that editors show."""
    lines = [inspect.getdoc(function) or ""]
    if described:
        lines.append("\nArgs:")
    for name, text in described.items():
        lines += textwrap.wrap(
            f"{name}: {text}", 96, initial_indent=" " * 4, subsequent_indent=" " * 8
        )
    return "\n".join(lines)
