"""What every command shares: flags made from settings classes, `--json`, and clean failure."""

import dataclasses
import inspect
import json
import logging
import os
import signal
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout, suppress
from typing import Annotated, Any, NamedTuple, get_args

import typer
from typer.core import TyperCommand

from annot.cli.startup import keep_pandas_out_of_arrow
from annot.errors import AnnotError, UsageError
from annot.findings import Finding
from annot.logs import logger
from annot.runtime.progress import is_first_rank, spinner_after_delay
from annot.settings import Settings, help_of, types_of

Given = dict[str, Any]
"""The flags from a settings class that the user gave, as keyword arguments."""


class Flags:
    """Marks a `Given` parameter, which stands for one flag for each field of a settings class."""

    def __init__(self, settings: type[Settings], panel: str, without: str = "") -> None:
        self.fields = [f for f in dataclasses.fields(settings) if f.name not in without.split()]
        self.panel = panel

    def parameters(self) -> Iterator[inspect.Parameter]:
        for field in self.fields:
            flag = field.name.replace("_", "-")
            names = f"--{flag}/--no-{flag}" if field.default is True else f"--{flag}"
            option = typer.Option(names, help=help_of(field), rich_help_panel=self.panel)
            yield _keyword(field.name, field.default, Annotated[_flag_type(field), option])


def _flag_type(field: dataclasses.Field[Any]) -> Any:
    """Where Python takes text or an object, the command line takes the text."""
    if Sequence[str] in types_of(field):
        return list[str] | None
    return str | None if str in types_of(field) else get_args(field.type)[0]


def _flag_value(field: dataclasses.Field[Any], value: Any) -> Any:
    return ",".join(value) if Sequence[str] in types_of(field) else value


class Command(TyperCommand):
    """Refuses a second value for a flag that takes one. Otherwise the first would be dropped."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing:  # shell completion parses half-typed lines
            in_order = self.make_parser(ctx).parse_args(list(args))[2]
            for flag, count in Counter(in_order).items():
                if count > 1 and not flag.multiple and not getattr(flag, "is_flag", False):
                    ctx.fail(f"{flag.opts[0]} takes one value, and is given {count} times.")
        return super().parse_args(ctx, args)


class Result(NamedTuple):
    """What a command gives back: its JSON document, how to show it, and what to do afterwards."""

    document: Mapping[str, Any]
    show: Callable[[], None]
    then: Callable[[], None] | None = None


def wait_for_interrupt(
    close: Callable[[], None], meanwhile: Callable[[], None] | None = None
) -> None:
    """Until Ctrl-C, the closing of the terminal, or a request to end."""
    for name in ("SIGHUP", "SIGTERM"):
        # Windows has no SIGHUP, and `nohup` has set it to be ignored.
        if (number := getattr(signal, name, None)) and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, _interrupt)
    with suppress(KeyboardInterrupt):
        if meanwhile:
            meanwhile()
        while True:
            time.sleep(3600)
    close()


def _interrupt(number: int, frame: object) -> None:
    """A closed terminal sends its signal twice, and takes no more output."""
    signal.signal(number, signal.SIG_IGN)
    if number != signal.SIGTERM:
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, 1)
        os.dup2(nowhere, 2)
    raise KeyboardInterrupt


def _keyword(name: str, default: Any, annotation: Any) -> inspect.Parameter:
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
    )


def command(function: Callable[..., Result], *, spinner: bool = True) -> Callable[..., None]:
    groups: dict[str, Flags] = {}
    parameters: dict[str, inspect.Parameter] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if isinstance(flags := get_args(parameter.annotation)[-1], Flags):
            groups[name] = flags
            parameters |= {
                each.name: each for each in flags.parameters() if each.name not in parameters
            }
        else:
            parameters[name] = parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
    as_json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]

    def run(context: typer.Context, as_json: bool, **values: Any) -> None:
        def given(name: str) -> bool:
            return getattr(context.get_parameter_source(name), "name", None) != "DEFAULT"

        grouped = {
            name: {f.name: _flag_value(f, values[f.name]) for f in flags.fields if given(f.name)}
            for name, flags in groups.items()
        }
        own = {
            name: values[name]
            for name in inspect.signature(function).parameters
            if name not in groups
        }

        def call() -> Result:
            with spinner_after_delay(f"annot {context.info_name}") if spinner else nullcontext():
                return function(**own, **grouped)

        _execute(call, as_json)

    extra = [
        _keyword("as_json", False, as_json),
        _keyword("context", inspect.Parameter.empty, typer.Context),
    ]
    every = [*parameters.values(), *extra]
    vars(run)["__signature__"] = inspect.Signature(every)
    run.__annotations__ = {each.name: each.annotation for each in every}
    run.__name__, run.__doc__ = function.__name__, function.__doc__
    return run


def _execute(call: Callable[[], Result], as_json: bool) -> None:
    from annot.cli import terminal

    prints = is_first_rank()
    keep_pandas_out_of_arrow()
    try:
        with (
            _stdout_to_stderr(),
            _logging_to(terminal.LogHandler() if prints else logging.NullHandler()),
        ):
            result = call()
    except (AnnotError, OSError) as caught:
        error = caught if isinstance(caught, AnnotError) else AnnotError(str(caught))
        terminal.show_error(error)
        if as_json and prints:
            findings = error.findings or (Finding(error.code, "error", error.message),)
            print(
                json.dumps(
                    {"error": error.message, "findings": [each.to_dict() for each in findings]}
                )
            )
        raise typer.Exit(2 if isinstance(error, UsageError) else 1) from None
    if prints and as_json:
        print(json.dumps(result.document, default=str), flush=True)
    elif prints:
        result.show()
    if result.then:
        result.then()


@contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """Standard output is for the result alone, whatever a library prints from Python or from C."""
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(original, 1)
        os.close(original)


@contextmanager
def _logging_to(handler: logging.Handler) -> Iterator[None]:
    logger.addHandler(handler)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.propagate = True
