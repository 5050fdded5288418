"""Choosing among several people's answers for one image."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from annot.converters.reading.draft import Draft
from annot.errors import UsageError
from annot.findings import list_text
from annot.notes import Note, loss

_MAX_NAMES_SHOWN = 20
DISAGREED = Note(
    "annotators-disagree", "image", "with answers that differ read by the latest; --annotator picks"
)
NOT_ACCEPTED = Note("answer-not-accepted", "answer", "rejected, ignored or cancelled, so left out")
REJECTED = Note(
    "boxes-not-accepted",
    "box",
    "of answers that were not accepted left out",
    "info",
    drops_boxes=True,
)
SUPERSEDED = Note(
    "boxes-superseded",
    "box",
    "that a later answer replaces or repeats left out",
    "info",
    drops_boxes=True,
)
OF_OTHER_ANNOTATORS = loss(
    "boxes-overruled",
    "box",
    "of other annotators' earlier answers left out; --annotator picks",
    drops_boxes=True,
)
NOT_CHOSEN = Note(
    "boxes-of-others",
    "box",
    "of annotators other than the one named left out",
    "info",
    drops_boxes=True,
)


class Answer(NamedTuple):
    names: tuple[str, ...]
    """The ways to name its annotator."""
    time: float | str | None
    submitted: bool
    """False for a task that only suggests its boxes."""
    accepted: bool
    shapes: list[Any]
    """Compared to tell whether two answers differ."""
    count_boxes: Callable[[], int]
    file: str
    line: int
    record: dict[str, Any]


class AnswerChooser:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._wanted = draft.options.annotator
        self._wanted_has_answered = False
        self._annotators: set[str] = set()

    def choose(self, answers: Sequence[Answer], image: str) -> Answer | None:
        """The latest accepted answer. Without times, the last in the file is the latest.

        The boxes of all others are counted.
        """
        self._annotators.update(_display_name(answer) for answer in answers if answer.names)
        accepted = self._accepted(answers, image)
        if len(accepted) <= 1:
            return next(iter(accepted), None)
        if len({type(answer.time) for answer in accepted}) == 1 and accepted[0].time is not None:
            accepted.sort(key=attrgetter("time"))
        *earlier, latest = accepted
        latest_of = {answer.names: answer for answer in accepted}
        differing = [_comparable_shapes(each) != _comparable_shapes(latest) for each in earlier]
        for answer, differs in zip(earlier, differing):
            if differs and latest_of[answer.names] is answer:
                self._count_left_out(OF_OTHER_ANNOTATORS, answer, image)
            else:
                self._count_left_out(SUPERSEDED, answer, image)
        if any(differing):
            self._draft.note(DISAGREED, latest.file, latest.line, image)
        return latest

    def _accepted(self, answers: Sequence[Answer], image: str) -> list[Answer]:
        any_submitted = any(answer.submitted for answer in answers)
        accepted = []
        for answer in answers:
            if self._wanted is not None and self._wanted not in answer.names:
                self._count_left_out(NOT_CHOSEN, answer, image)
                continue
            self._wanted_has_answered = True
            if not answer.accepted:
                self._draft.note(NOT_ACCEPTED, answer.file, answer.line, image)
                self._count_left_out(REJECTED, answer, image)
            elif any_submitted and not answer.submitted:
                self._count_left_out(SUPERSEDED, answer, image)
            else:
                accepted.append(answer)
        return accepted

    def _count_left_out(self, note: Note, answer: Answer, image: str) -> None:
        self._draft.note(note, answer.file, answer.line, image, count=answer.count_boxes())

    def finish(self) -> None:
        self._draft.add_annotators(self._annotators)
        if self._wanted is not None and not self._wanted_has_answered:
            known = list_text(sorted(self._annotators), _MAX_NAMES_SHOWN) or "none named"
            raise UsageError(f"No answer is by {self._wanted!r}. The annotators are: {known}.")


def _display_name(answer: Answer) -> str:
    """An email address says more than a user's number."""
    return next((name for name in answer.names if "@" in name), answer.names[0])


def _comparable_shapes(answer: Answer) -> list[str]:
    return sorted(map(str, answer.shapes))
