"""Writes `annot/__init__.pyi`, in which editors find every keyword of the public functions.

`make stubs` runs it, and a test fails while the file is out of date.
"""

import ast
import inspect
import subprocess
import sys
import textwrap
from dataclasses import fields

import annot
from annot.keywords import settings_fields, signature_of, with_arguments
from annot.settings import help_of
from tests.support import REPOSITORY

STUB = REPOSITORY / "annot/__init__.pyi"
HEAD = """# Written by `make stubs` from the functions and their settings. Do not edit.
# ruff: noqa: E501
"""
# The options that many functions share are described once.
DESCRIBED_BY = {"ReadOptions": "read", "WriteOptions": "write", "TrainSettings": "train"}


def tree_of(thing):
    return ast.parse(inspect.getsource(sys.modules[thing.__module__]))


def definition(thing):
    return next(n for n in tree_of(thing).body if getattr(n, "name", None) == thing.__name__)


def imports_for(node, thing):
    """The import of each name in an annotation or default, as the module of `thing` has it."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        node = ast.parse(node.value)
    wanted = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
    for statement in ast.walk(tree_of(thing)):
        if isinstance(statement, ast.Import | ast.ImportFrom):
            for alias in statement.names:
                if (name := alias.asname or alias.name) in wanted:
                    wanted.remove(name)
                    yield ast.unparse(type(statement)(**vars(statement) | {"names": [alias]}))
    for name in wanted & vars(sys.modules[thing.__module__]).keys():
        yield f"from {thing.__module__} import {name}"


def bare_type(annotation):
    """Without the help text, unless that is part of an alias."""
    return annotation if isinstance(annotation, ast.Name) else annotation.slice.elts[0]


def declared_fields(settings):
    """Each field's type as it is written, and the class that has it."""
    return {
        node.target.id: (bare_type(node.annotation), kind)
        for kind in type(settings).__mro__[-2::-1]
        for node in definition(kind).body
        if isinstance(node, ast.AnnAssign)
    }


def function_stub(name, imports):
    function = inspect.unwrap(getattr(annot, name))
    signature, groups = signature_of(function), settings_fields(function)
    node = definition(function)
    arguments = node.args
    kept = [
        (a, d) for a, d in zip(arguments.kwonlyargs, arguments.kw_defaults) if a.arg not in groups
    ]
    arguments.kwonlyargs, arguments.kw_defaults = [a for a, _ in kept], [d for _, d in kept]
    for argument in filter(None, (*arguments.args, arguments.vararg, *arguments.kwonlyargs)):
        imports.update(imports_for(argument.annotation, function))
    for default in filter(None, (*arguments.defaults, *arguments.kw_defaults)):
        if not isinstance(default, ast.Constant):
            imports.update(imports_for(default, function))
    imports.update(imports_for(node.returns, function))
    lines = [ast.unparse(arguments) + ("" if kept or arguments.vararg else ", *")]
    described, elsewhere, seen = {}, [], set()
    for group, members in groups.items():
        settings, keywords = signature.parameters[group].default, []
        types = declared_fields(settings)
        for field in members:
            if field.name not in seen:
                seen.add(field.name)
                imports.update(imports_for(*types[field.name]))
                default = getattr(settings, field.name)
                kind = ast.unparse(types[field.name][0]).replace("Path |", "str | Path |")
                keywords.append(f"{field.name}: {kind} = {default!r}")
        lines.append(", ".join(keywords))
        if (home := DESCRIBED_BY.get(type(settings).__name__, name)) == name:
            described |= {each.name: help_of(each) for each in fields(settings)}
        else:
            elsewhere.append(f"`{home}`")
    text = with_arguments(function, described)
    if elsewhere:
        text += f"\n\nIt also takes the options of {' and '.join(elsewhere)}."
    body = "".join(f"    {line},\n" for line in lines)
    docstring = textwrap.indent(f'"""{text}\n"""', "    ")
    return f"def {name}(\n{body}) -> {ast.unparse(node.returns)}:  # fmt: skip\n{docstring}\n"


def stub():
    imports, exports, functions = set(), set(), []
    for name in dir(annot):
        if getattr(annot, name).__module__ == "annot":
            functions.append(function_stub(name, imports))
        else:
            exports.add(f"from {getattr(annot, name).__module__} import {name}")
    lines = [*sorted(imports - exports), *sorted(f"{e} as {e.split()[-1]}" for e in exports)]
    text = "\n".join([HEAD, *lines, "\n__version__: str\n", *functions])
    for command in (["check", "--fix", "--select", "I"], ["format"]):
        ruff = [sys.executable, "-m", "ruff", *command, "--quiet", "--stdin-filename", STUB]
        text = subprocess.check_output(ruff, input=text, encoding="utf-8", cwd=REPOSITORY)
    return text


if __name__ == "__main__":
    STUB.write_text(stub(), encoding="utf-8")
