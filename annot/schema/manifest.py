"""Where a dataset came from and what has been done to it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self


@dataclass(frozen=True, slots=True)
class Origin:
    """`convention` adds what the box format leaves open, such as VOC's 1-based pixels."""

    path: str
    format: str
    box_format: str
    convention: str | None = None


@dataclass(frozen=True, slots=True)
class Operation:
    name: str
    settings: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Manifest:
    """`extras` holds dataset-wide fields by format, such as COCO's `info` and `licenses`.

    `inputs` are the files and folders that this process read the data from. They are never stored.
    """

    sources: tuple[Origin, ...] = ()
    operations: tuple[Operation, ...] = ()
    extras: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    inputs: tuple[str, ...] = field(default=(), compare=False, repr=False)

    def after(self, name: str, /, **settings: Any) -> Self:
        return replace(self, operations=(*self.operations, Operation(name, settings)))

    def last(self, name: str) -> Mapping[str, Any]:
        """The settings of the latest operation of this name; none if there was none."""
        return next((each.settings for each in self.operations[::-1] if each.name == name), {})
