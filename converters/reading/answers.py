"""Choosing among several people's answers for one image."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from annot.converters.reading.draft import Draft
from annot.errors import UsageError
from annot.findings import listed
from annot.notes import Note, loss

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
OVERRULED = loss(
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
    """`names` are the ways to name its annotator. `shapes` is compared to tell disagreement.

    `boxes` counts the shapes that have an area. A task that only suggests them is not `submitted`.
    """

    names: tuple[str, ...]
    time: float | str | None
    submitted: bool
    accepted: bool
    shapes: list[Any]
    boxes: Callable[[], int]
    file: str
    line: int
    record: dict[str, Any]


class Referee:
    def __init__(self, draft: Draft) -> None:
        self._draft, self._wanted = draft, draft.options.annotator
        self._matched = False

    def settle(self, answers: Sequence[Answer], image: str) -> Answer | None:
        """The latest accepted answer. Without times, the last in the file is the latest.

        The boxes of all others are counted.
        """
        self._draft.annotators.update(_known_as(answer) for answer in answers if answer.names)
        any_submitted, accepted = any(answer.submitted for answer in answers), []
        for answer in answers:
            if self._wanted is not None and self._wanted not in answer.names:
                self._pass_over(NOT_CHOSEN, answer, image)
                continue
            self._matched = True
            if not answer.accepted:
                self._draft.note(NOT_ACCEPTED, answer.file, answer.line, image)
                self._pass_over(REJECTED, answer, image)
            elif any_submitted and not answer.submitted:
                self._pass_over(SUPERSEDED, answer, image)
            else:
                accepted.append(answer)
        if len(accepted) <= 1:
            return next(iter(accepted), None)
        if len({type(answer.time) for answer in accepted}) == 1 and accepted[0].time is not None:
            accepted.sort(key=attrgetter("time"))
        *earlier, latest = accepted
        last_word = {answer.names: answer for answer in accepted}
        differing = [_drawn(answer) != _drawn(latest) for answer in earlier]
        for answer, differs in zip(earlier, differing):
            overruled = differs and last_word[answer.names] is answer
            self._pass_over(OVERRULED if overruled else SUPERSEDED, answer, image)
        self._draft.note(DISAGREED, latest.file, latest.line, image, count=int(any(differing)))
        return latest

    def _pass_over(self, note: Note, answer: Answer, image: str) -> None:
        self._draft.note(note, answer.file, answer.line, image, count=answer.boxes())

    def finish(self) -> None:
        if self._wanted is not None and not self._matched:
            known = listed(sorted(self._draft.annotators), 20) or "none named"
            raise UsageError(f"No answer is by {self._wanted!r}. The annotators are: {known}.")


def _known_as(answer: Answer) -> str:
    """An email address says more than a user's number."""
    return next((name for name in answer.names if "@" in name), answer.names[0])


def _drawn(answer: Answer) -> list[str]:
    return sorted(map(str, answer.shapes))
