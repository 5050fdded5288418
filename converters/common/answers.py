"""Choosing among several people's answers for one image."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from annot.converters.common.draft import Draft
from annot.schema.errors import UsageError
from annot.schema.findings import listed
from annot.schema.notes import Note

DISAGREED = Note(
    "annotators-disagree", "image", "with answers that differ read by the latest; --annotator picks"
)
NOT_ACCEPTED = Note("answer-not-accepted", "answer", "rejected, ignored or cancelled, so left out")


class Answer(NamedTuple):
    """`names` are the ways to name its annotator. `boxes` is compared to tell disagreement."""

    names: tuple[str, ...]
    time: Any
    accepted: bool
    boxes: list[Any]
    file: str
    line: int
    record: dict[str, Any]


class Referee:
    def __init__(self, draft: Draft) -> None:
        self._draft, self._wanted = draft, draft.options.annotator
        self._annotators: set[str] = set()
        self._matched = False

    def settle(self, answers: Sequence[Answer], image: str) -> Answer | None:
        """The latest accepted answer. Without times, the last in the file is the latest."""
        self._annotators.update(name for answer in answers for name in answer.names[:1])
        if self._wanted is not None:
            answers = [answer for answer in answers if self._wanted in answer.names]
            self._matched |= bool(answers)
        for answer in answers:
            if not answer.accepted:
                self._draft.note(NOT_ACCEPTED, answer.file, answer.line, image)
        accepted = [answer for answer in answers if answer.accepted]
        if not accepted:
            return None
        if len({type(answer.time) for answer in accepted}) == 1 and accepted[0].time is not None:
            accepted.sort(key=lambda answer: answer.time)
        latest = accepted[-1]
        if any(
            sorted(map(str, each.boxes)) != sorted(map(str, latest.boxes)) for each in accepted[:-1]
        ):
            self._draft.note(DISAGREED, latest.file, latest.line, image)
        return latest

    def finish(self) -> None:
        if self._wanted is not None and not self._matched:
            known = listed(sorted(self._annotators), 20) or "none named"
            raise UsageError(f"No answer is by {self._wanted!r}. The annotators are: {known}.")
