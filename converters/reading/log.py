"""What one reading has to report: the records that it could not read, and its repairs."""

import csv
from collections.abc import Callable, Iterable
from types import TracebackType
from typing import TYPE_CHECKING, Self

import msgspec
import pyarrow as pa

from annot.errors import AmbiguityError, AnnotError, SetupError, UsageError
from annot.files.tree import FileTree
from annot.findings import Finding
from annot.notes import Note, Notes

if TYPE_CHECKING:
    from annot.converters.reading.image_records import ImageRecord

INVALID_RECORD = "invalid-record"
# What the libraries that decode files raise. Anything else is a fault of the reader.
_UNDECODABLE = (UnicodeDecodeError, csv.Error, msgspec.DecodeError, pa.ArrowException)
# These are about the call or the whole source, so leaving out one record would not help.
_FATAL = (AmbiguityError, SetupError, UsageError)


class ReadLog:
    """Files are named relative to the tree, and reported by the path that the user knows."""

    def __init__(self, tree: FileTree, format_name: str) -> None:
        self._display_path = tree.display_path
        self._format_name = format_name
        self._errors: list[Finding] = []
        self._findings: list[Finding] = []
        self._notes = Notes()

    @property
    def errors(self) -> list[Finding]:
        """In the order of files and lines."""
        return sorted(self._errors, key=lambda error: (error.file or "", error.line or 0))

    @property
    def notes(self) -> Notes:
        return self._notes

    def move_to(self, tree: FileTree) -> None:
        self._display_path = tree.display_path

    def error(
        self, file: str, line: int | None, message: str, boxes: int = 0, code: str = INVALID_RECORD
    ) -> None:
        shown = self._display_path(file)
        self._errors.append(
            Finding(code, "error", message, shown, line, loss=True, boxes_dropped=boxes)
        )

    def note(
        self,
        note: Note,
        file: str | None = None,
        line: int | None = None,
        detail: str | None = None,
        count: int = 1,
    ) -> None:
        self._notes.add(
            note, None if file is None else self._display_path(file), line, detail, count
        )

    def add_findings(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            if finding.severity == "error":
                self._errors.append(finding)
            else:
                self._findings.append(finding)

    def findings(self, stored: Iterable[Finding]) -> list[Finding]:
        """Everything, errors first. `stored` are those that a stored dataset came with."""
        return [*self.errors, *self._findings, *stored, *self._notes.findings()]

    def describe(self, error: BaseException) -> str | None:
        """What an exception says about a record, or None if it is not about one."""
        if isinstance(error, _FATAL):
            return None
        if isinstance(error, AnnotError):
            return error.message
        if isinstance(error, OSError):
            return error.strerror or str(error)
        if isinstance(error, RecursionError):
            return "the record is nested too deeply"
        if isinstance(error, _UNDECODABLE):
            return f"the record is not laid out as {self._format_name} has it ({error})"
        return None


class RecordGuard:
    """A `with` block that turns what is wrong with one record into a located error.

    `boxes` is how many boxes are lost with the record, and `image` is the image that they belong
    to. The block may set either once it knows.
    """

    __slots__ = ("_file", "_line", "_log", "boxes", "image")

    def __init__(
        self,
        log: ReadLog,
        file: str,
        line: int | None = None,
        boxes: int | Callable[[], int] = 0,
        image: ImageRecord | None = None,
    ) -> None:
        self._log = log
        self._file = file
        self._line = line
        self.boxes = boxes
        self.image = image

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> bool:
        if error is None or (message := self._log.describe(error)) is None:
            return False
        boxes = self.boxes() if callable(self.boxes) else self.boxes
        self._log.error(self._file, getattr(error, "line", None) or self._line, message, boxes)
        if self.image is not None:
            self.image.lost_boxes = True
        return True
