"""What annot has to say about a dataset: faults, repairs and losses."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

Severity = Literal["error", "warning", "info"]
Place = tuple[str | None, int | None, str | None]
"""File, line and detail."""
EXAMPLES = 3
"""How many cases a finding names."""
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


def count_text(count: int, noun: str) -> str:
    """`counted(2, "box")` is "2 boxes"."""
    if count == 1:
        return f"1 {noun}"
    ending = "es" if noun.endswith(("x", "s")) else "s"
    return f"{count:,} {noun}{ending}"


def list_text(names: Sequence[str], limit: int = EXAMPLES) -> str:
    """The first few names with commas, and dots if there are more."""
    return ", ".join(names[:limit]) + (", ..." if len(names) > limit else "")


def grouped_finding(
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
    places = tuple(places)
    file, line, _ = places[0] if places else (None, None, None)
    return Finding(
        code,
        severity,
        f"{count_text(count, noun)} {message}",
        file=file,
        line=line,
        count=count,
        examples=_examples(places[:EXAMPLES]),
        loss=loss,
        boxes_dropped=boxes_dropped,
        places=places,
        images_dropped=images_dropped,
    )


def _examples(places: Sequence[Place]) -> tuple[str, ...]:
    """The first has its whole path, and the others in the same folder only their names."""
    examples, folder = [], ""
    for index, (file, line, detail) in enumerate(places):
        if index == 0:
            folder = (file or "").rpartition("/")[0] + "/"
        elif file:
            file = file.removeprefix(folder)
        examples.append(" ".join(filter(None, (place(file, line), detail))))
    return tuple(dict.fromkeys(filter(None, examples)))
