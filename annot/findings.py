"""What annot has to say about a dataset: faults, repairs and losses."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

Severity = Literal["error", "warning", "info"]
Place = tuple[str | None, int | None, str | None]
"""File, line and detail."""
EXAMPLES = 3
MISSING_IMAGE = "missing-image"


@dataclass(frozen=True, slots=True)
class Finding:
    """One fault, or `count` cases of one kind, located at the first of them.

    `loss` marks labels that the output holds in a changed form or not at all, which `strict`
    refuses. `boxes_dropped` and `images_dropped` count those that went missing altogether.
    """

    code: str
    severity: Severity
    message: str
    file: str | None = None
    line: int | None = None
    count: int = 1
    examples: tuple[str, ...] = ()
    loss: bool = False
    boxes_dropped: int = 0
    places: tuple[Place, ...] = field(default=(), repr=False)
    images_dropped: int = 0

    def __str__(self) -> str:
        if self.severity == "error":
            return f"{place(self.file, self.line)}: {self.message}" if self.file else self.message
        more = ", ..." if self.count > len(self.examples) else ""
        return self.message + (f" ({', '.join(self.examples)}{more})" if self.examples else "")

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__slots__ if name != "places"}


def place(file: str | None, line: int | None) -> str:
    return f"{file}:{line}" if line else file or ""


def counted(count: int, noun: str) -> str:
    """`counted(2, "box")` is "2 boxes"."""
    ending = "" if count == 1 else "es" if noun.endswith(("x", "s")) else "s"
    return f"{count:,} {noun}{ending}"


def listed(names: Sequence[str], most: int = EXAMPLES) -> str:
    return ", ".join(names[:most]) + (", ..." if len(names) > most else "")


def grouped(
    code: str,
    severity: Severity,
    noun: str,
    message: str,
    count: int,
    places: Iterable[Place],
    *,
    loss: bool = False,
    boxes_dropped: int = 0,
    images_dropped: int = 0,
) -> Finding:
    """One finding for `count` cases. `places` has at least the first few of them."""
    known = tuple(places)
    first = known[:EXAMPLES]
    file, line, _ = first[0] if first else (None, None, None)
    folder = (file or "").rpartition("/")[0] + "/"
    # The first example has the whole path, and its neighbours only their names.
    names = [file, *(other and other.removeprefix(folder) for other, _, _ in first[1:])]
    shown = (
        " ".join(filter(None, (place(name, at), detail)))
        for name, (_, at, detail) in zip(names, first)
    )
    examples = tuple(dict.fromkeys(filter(None, shown)))
    text = f"{counted(count, noun)} {message}"
    return Finding(
        code,
        severity,
        text,
        file,
        line,
        count,
        examples,
        loss,
        boxes_dropped,
        known,
        images_dropped,
    )
